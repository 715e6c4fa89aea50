#pragma once

#include <string>

#include "ir/core/graph.h"

namespace tare::ir {

std::string_view kind_name(const Node& node);

// For people. The form may change.
std::string to_text(const Graph& graph, const Node& node);
std::string to_text(const Graph& graph);

}  // namespace tare::ir
