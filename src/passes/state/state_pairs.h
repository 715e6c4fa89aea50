#pragma once

#include <map>
#include <string>
#include <vector>

#include "ir/core/graph.h"

namespace tare::passes {

// Places in Graph::inputs and Graph::outputs.
struct StatePair {
  std::size_t input = 0, output = 0;
};

// In the order of the inputs. Throws InvalidArgument.
std::vector<StatePair> match_states(const ir::Graph& graph,
                                    const std::map<std::string, std::string>& patterns);

}  // namespace tare::passes
