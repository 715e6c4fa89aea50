#pragma once

#include "ir/core/graph.h"

namespace tare::targets::cpu {

// A Reduce that computes a Matmul or Conv of any type and geometry, and its epilogue.
ir::Node as_reduction(const ir::Graph& graph, const ir::Node& node);

}  // namespace tare::targets::cpu
