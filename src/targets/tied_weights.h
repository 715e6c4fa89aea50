#pragma once

#include "ir/core/graph.h"

namespace tare::targets {

// Where a product's weights are also a table that bodies load, as a decoder's embedding is, stores them once.
// Exporters may have written them twice, and one of those transposed.
void tie_weights(ir::Graph& graph);

// As ir::weight_matrix(), unless the weights must stay as they lie.
std::optional<ir::View> weights_to_pack(const ir::Graph& graph, const ir::Matmul& matmul);

}  // namespace tare::targets
