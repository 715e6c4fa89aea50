#pragma once

#include "ir/core/graph.h"

namespace tare::ir {

// The elements of a view of a constant, dense in the order of the view's axes. `type` is the constant's own,
// or a float of 16 bits or more for a float or a code. Far quicker than evaluate(): targets lay out weights
// with it.
Bytes repack(const Graph& graph, const View& view, DataType type);

}  // namespace tare::ir
