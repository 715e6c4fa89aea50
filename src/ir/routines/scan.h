#pragma once

#include "ir/core/graph_builder.h"
#include "ir/routines/routine.h"

namespace tare::ir {

// Axes (rows, length). Each element of the result combines the operand's row up to and including that place.
struct Scan final : Routine {
  // What one warp holds in registers. scan() builds longer rows from these.
  static constexpr std::int64_t kLongestRow = 512;

  explicit Scan(Op op) : combiner(op) {}

  std::string text() const override;
  std::vector<Bytes> evaluate(const RoutineCall& call) const override;

  Op combiner;  // Add or Mul
};

// The running sums or products along the last axis of a number of a compute type.
ValueId scan(GraphBuilder& builder, Op combiner, ValueId value);

}  // namespace tare::ir
