#pragma once

#include <cmath>
#include <map>

#include "onnx/import/known_values.h"

namespace tare::onnx {

struct ValueRange {
  double low = -INFINITY, high = INFINITY;
};

// Bounds on the elements of a tensor, from the nodes that compute it. They take no account of NaN, so the run
// must still check a size that relies on them.
class ValueRanges {
 public:
  ValueRanges(const ir::Graph& graph, KnownValues& known) : graph_(graph), known_(known) {}

  ValueRange of(ir::ValueId value, int depth = 0);
  // For an input.
  void assume(ir::ValueId value, const ValueRange& range) { ranges_[value] = range; }

 private:
  ValueRange of_node(const ir::Node& node, int depth);

  const ir::Graph& graph_;
  KnownValues& known_;
  std::map<ir::ValueId, ValueRange> ranges_;
};

}  // namespace tare::onnx
