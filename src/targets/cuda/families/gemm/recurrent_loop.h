#pragma once

#include <optional>
#include <span>

#include "ir/core/graph.h"

namespace tare::targets::cuda {

// A loop whose rounds each multiply an operand by constant weights, and otherwise work on each (direction,
// sample, unit) alone, as an RNN's, a GRU's and an LSTM's do. The bodies are those of
// kernels/gemm/recurrence.cuh, over `axes`.
struct RecurrentLoop {
  // `nodes` begin with the loop's RegionStart.
  static std::optional<RecurrentLoop> of(const ir::Graph& graph, std::span<const ir::Node> nodes);

  std::size_t node_count = 0;
  const ir::Node* product = nullptr;
  ir::View weights;  // (direction, gate and unit, depth)
  Dims axes;         // (round, direction, sample, unit)
  int gates = 1, states = 0;
  ir::Body start, step;
};

}  // namespace tare::targets::cuda
