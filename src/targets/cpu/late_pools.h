#pragma once

#include "ir/core/graph.h"

namespace tare::targets::cpu {

// An average pool that keeps its size and the 1 x 1 convolution that reads it give the same in either order.
// Where the convolution leaves far fewer channels, as in Inception, this puts the pool last.
void pool_after_narrowing(ir::Graph& graph);

}  // namespace tare::targets::cpu
