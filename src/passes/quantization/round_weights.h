#pragma once

#include "ir/core/graph_builder.h"

namespace tare::passes {

// Quantises a view of a constant, with a scale for each index of its first axis. Int4 takes a matrix, and has
// a scale for each block of a row. Gives the dense value that dequantises the codes again, or nothing if a
// weight is not finite.
std::optional<ir::ValueId> round_weights(ir::GraphBuilder& builder, const ir::View& weights, DataType type);

}  // namespace tare::passes
