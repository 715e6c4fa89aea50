#pragma once

#include "ir/core/graph.h"

namespace tare::passes {

// Whether the first axis of every input and output has one size that varies, and each row of the outputs is
// proved to be the same function of that row of the inputs, whatever the other rows and their number. Each
// value must have one writer.
bool has_independent_rows(const ir::Graph& graph);

}  // namespace tare::passes
