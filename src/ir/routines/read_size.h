#pragma once

#include "ir/core/graph_builder.h"
#include "ir/routines/routine.h"

namespace tare::ir {

// Sets an internal symbol to its operand, which is one Int64, plus `offset`. The host waits for the device to
// get there. A number outside the symbol's range fails the run.
struct ReadSize final : Routine {
  std::string text() const override;
  std::vector<Bytes> evaluate(const RoutineCall& call) const override;
  bool sets_symbols() const override { return true; }

  Dim symbol;
  std::int64_t offset = 0;
  SizeRule rule = SizeRule::AtMost;  // that too large a number breaks
  std::string node;
};

struct ReadLimits {
  std::int64_t low = 0, high = 0;
  std::int64_t usual = 0;  // what kernels are chosen for
  SizeRule rule = SizeRule::AtMost;
  int group = -1;  // as in Atom, where `high` bounds the product
};

// One element of an integer or a Bool, as a size for later nodes.
Dim read_element(GraphBuilder& builder, ValueId value, std::int64_t offset, const ReadLimits& limits);

// The same for a count of one element, which lies in [0, bound]. Kernels are chosen for `usual`, or else for
// the bound.
Dim read_size(GraphBuilder& builder, ValueId count, const Dim& bound, std::int64_t usual = INT64_MAX);

}  // namespace tare::ir
