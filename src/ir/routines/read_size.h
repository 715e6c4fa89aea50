#pragma once

#include "ir/core/graph_builder.h"
#include "ir/routines/routine.h"

namespace tare::ir {

// Sets an internal symbol to its operand, which is one Int64. The host waits for the device to get there.
struct ReadSize final : Routine {
  explicit ReadSize(int number) : symbol(number) {}

  std::string text() const override;
  std::vector<Bytes> evaluate(const RoutineCall& call) const override;
  bool sets_symbols() const override { return true; }

  int symbol;
};

// The integer in `count`, as a size for later nodes. It must lie in [0, bound].
// Kernels are chosen for `usual`, or else for the bound.
Dim read_size(GraphBuilder& builder, ValueId count, const Dim& bound, std::int64_t usual = INT64_MAX);
// Gives a size from read_size() another value.
void read_size_again(GraphBuilder& builder, ValueId count, const Dim& size);

}  // namespace tare::ir
