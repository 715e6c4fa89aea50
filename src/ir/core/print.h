#pragma once

#include <string>

#include "ir/core/graph.h"

namespace tare::ir {

std::string_view kind_name(const Node& node);

// For people. The form may change.
std::string to_text(const Graph& graph, const Node& node);
std::string to_text(const Graph& graph);

// What the first node multiplies or reads, and what the last stores: "uint8 x int8 -> float16".
std::string types_text(const Graph& graph, const Node& first, const Node& last);

}  // namespace tare::ir
