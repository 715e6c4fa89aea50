#pragma once

#include "ir/core/graph.h"
#include "passes/passes.h"

namespace tare::passes {

// Evaluates a Check node with one check, if that reads only constants and sizes. Returns whether it always
// holds. If some size at the end of its range can never pass, it throws InvalidArgument with the nearest that
// would, or else warns, as `foresight` says. `graph` holds the nodes that come before it.
bool foresee_check(const ir::Graph& graph, const ir::Node& check, Foresight foresight, const Logger& logger);

}  // namespace tare::passes
