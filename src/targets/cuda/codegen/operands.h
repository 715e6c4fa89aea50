#pragma once

#include "ir/core/matrices.h"

// The operands of the tensor-core templates.
namespace tare::targets::cuda {

// Columns are packed in groups of this many.
constexpr std::int64_t kColumnGroup = 32;

// The elements in 16 bytes.
inline std::int64_t vector_elements(DataType type) { return 16 / static_cast<std::int64_t>(size_of(type)); }

// Whether the last axis is contiguous, and each run of it starts at a multiple of 16 bytes.
bool has_aligned_rows(const ir::Graph& graph, const ir::View& view);

// How tensor cores get their operands. FP32 is rounded to TF32, or split into two of those (3xTF32).
enum class OperandForm { AsStored, Rounded, Split };

// Where packed weights hold a column: the inverse of ColumnRuns::column() in kernels/gemm/tile_epilogue.cuh.
std::int64_t place_of_column(std::int64_t column, int vector_size);

// Takes (column, window..., depth), and gives (group, column, tap, depth), with zeros that fill a group's
// columns up to a multiple of kColumnGroup, and its depth to `padded_depth`. Within each kColumnGroup,
// columns are ordered so that a thread's sums come out as `vector_size` adjacent ones.
Bytes pack_weights(const ir::Graph& graph, const ir::View& weights, std::int64_t groups,
                   std::int64_t padded_depth, int vector_size, OperandForm form);

// A tactic's text starts with this, as "hopper_gemm tf32".
std::string template_text(std::string_view name, OperandForm form);

}  // namespace tare::targets::cuda
