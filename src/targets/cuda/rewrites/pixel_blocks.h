// A convolution with few output channels fills little of a tile, and spends its time loading each pixel once
// for every tap. It is quicker with a block of neighbouring pixels as its channels: their windows overlap,
// and zero weights fill the rest.
#pragma once

#include <optional>

#include "base/architecture.h"
#include "ir/core/graph_builder.h"

namespace tare::targets::cuda {

// The pixels along each spatial axis.
using PixelBlock = std::vector<std::int64_t>;

// Null unless the Conv would take less than half as long.
std::optional<PixelBlock> choose_pixel_block(const ir::Graph& graph, const ir::Node& node,
                                             const Architecture& gpu);

// The Conv must have one group, strides and dilations of 1, and a result that the block divides.
void join_pixels(ir::GraphBuilder& builder, ir::Node& node, const PixelBlock& block);

}  // namespace tare::targets::cuda
