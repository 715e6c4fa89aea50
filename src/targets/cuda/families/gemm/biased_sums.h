// The sums of a 16-bit product can start from its bias, which then costs its epilogue nothing.
#pragma once

#include <optional>

#include "ir/core/graph.h"

namespace tare::targets::cuda {

struct BiasedSums {
  BiasedSums(const ir::Graph& graph, const ir::Node& node);

  std::optional<ir::View> bias;  // by column, if the epilogue starts by adding a constant one
  ir::Body rest;                 // of the epilogue
};

}  // namespace tare::targets::cuda
