#pragma once

#include <map>

#include "ir/core/quantization.h"

namespace tare::passes {

// Smaller constants are not worth keeping narrow.
constexpr std::int64_t kLeastNarrowElements = 16384;

// Folds single values, for passes that must run before fold_constants() would widen the weights. The graph
// may gain nodes at its end. It outlives this, and needs remove_dead_code() afterwards.
class LazyConstants {
 public:
  explicit LazyConstants(ir::Graph& graph) : graph_(graph) {}

  // Whether it is a constant, or is computed from constants alone.
  bool can_fold(ir::ValueId value);
  // Makes it a constant, if it can.
  bool fold(ir::ValueId value);
  // A number where that is what it comes to.
  ir::Parameter fold(const ir::Parameter& parameter);
  // A constant parameter's value at each position.
  std::vector<float> elements(const ir::Parameter& parameter, const Dims& axes) const;

 private:
  ir::Graph& graph_;
  std::size_t nodes_seen_ = 0;
  std::map<ir::ValueId, std::size_t> writers_;  // of the values that can be folded
};

}  // namespace tare::passes
