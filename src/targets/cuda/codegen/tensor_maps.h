#pragma once

#include "targets/cuda/codegen/kernel_writer.h"
#include "targets/cuda/codegen/operands.h"
#include "targets/cuda/families/planar_conv.h"

// TMA's views of tensors.
namespace tare::targets::cuda {

// Whether the last axis is contiguous, all else is aligned to 16 bytes, and there are few enough axes.
bool tma_can_read(const ir::Graph& graph, const ir::View& view);

// The same with its last two axes swapped, if wgmma can then take it, which needs 16 bits.
bool tma_can_read_transposed(const ir::Graph& graph, const ir::View& view);

// For tiles of `rows` by `columns` of a view of (batch..., rows, columns). It also adds the Config's
// matrix_`name`(batch), which finds a batch's matrix in the map.
Argument tile_map(KernelWriter& writer, std::string_view name, const ir::View& view, int rows, int columns);

// For gathering `pixels` windows by `channels`. Null if TMA cannot walk these windows.
std::optional<Argument> window_map(const ir::Graph& graph, const ir::Conv& conv, const Dims& outputs,
                                   int pixels, int channels);

// For patches of `height` by `width` pixels by `channels`, where window_map() has one.
Argument patch_map(const ir::Graph& graph, const PlanarConv& conv, std::int64_t height, std::int64_t width,
                   int channels);

// A tile_map() of weights as pack_weights() lays them out, with each tap's depth in whole tiles.
Argument packed_weights_map(KernelWriter& writer, std::string_view name, const ir::View& weights,
                            std::int64_t groups, int rows, int tile_k, int vector_size, OperandForm form);

constexpr std::string_view kTensorMapParameter = "const __grid_constant__ TensorMap";

}  // namespace tare::targets::cuda
