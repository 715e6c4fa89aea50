#pragma once

#include <map>
#include <span>
#include <string>

#include "ir/core/graph.h"
#include "tare/logger.h"

// The passes that turn pairs of inputs and outputs into an ir::State.
namespace tare::passes {

// Takes the graphs of all profiles, as they were imported, since they share each state's memory. `patterns`
// is BuildOptions::states. It also lets an output that is an input with some rows replaced share its memory.
void keep_states(std::span<ir::Graph> graphs, const std::map<std::string, std::string>& patterns,
                 const Logger& logger = {});

// Makes a Map of each ir::Append. Of the passes that may follow, only fusion heeds that it stores to a part.
void lower_appends(ir::Graph& graph);

// Gives each state that is updated whole its memory. The steps must be in their final order.
void store_states(ir::Graph& graph);

}  // namespace tare::passes
