#pragma once

#include <functional>

#include "ir/core/graph.h"

namespace tare::checker {

// Rewrites a graph that the passes have finished for a GPU so that the CPU target can lower it. Every value
// keeps its number, type and layout, and so is rounded as before. No pass may run afterwards.
ir::Graph adapt_to_cpu(ir::Graph graph,
                       const std::function<bool(const ir::Graph&, const ir::Node&)>& rounds_to_tf32 = {});

}  // namespace tare::checker
