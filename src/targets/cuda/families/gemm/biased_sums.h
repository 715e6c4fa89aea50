// The sums of a 16-bit product can start from its bias, which then costs its epilogue nothing.
#pragma once

#include <optional>

#include "ir/core/graph.h"

namespace tare::targets::cuda {

struct BiasedSums {
  // A layer's part starts at a column that is known only at run time, so its bias is not static.
  BiasedSums(const ir::Graph& graph, const ir::Node& node, bool must_be_static = true);

  std::optional<ir::View> bias;  // by column, if the epilogue starts by adding a constant one
  ir::Body rest;                 // of the epilogue
};

}  // namespace tare::targets::cuda
