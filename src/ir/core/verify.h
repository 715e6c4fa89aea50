#pragma once

#include "ir/core/graph.h"

namespace tare::ir {

// Throws Internal, naming the node, if the graph breaks a rule stated in graph.h or body.h that can be
// checked without running it.
void verify(const Graph& graph);

}  // namespace tare::ir
