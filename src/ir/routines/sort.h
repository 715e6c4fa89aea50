#pragma once

#include "ir/core/graph_builder.h"
#include "ir/routines/routine.h"

namespace tare::ir {

// Axes (rows, length, kept). For each row of keys, the Int64 places of the first `kept` in sorted order.
// Equal keys keep their order, the two zeros are equal, and NaN is above every number.
struct Sort final : Routine {
  explicit Sort(bool descends) : is_descending(descends) {}

  std::string text() const override;
  std::vector<Bytes> evaluate(const RoutineCall& call) const override;

  bool is_descending;
};

// Along the last axis of a number of a compute type. `kept` must never exceed that axis.
ValueId sort(GraphBuilder& builder, ValueId keys, const Dim& kept, bool is_descending = false);

// Throws LimitExceeded unless a place among that many fits the 32 bits that sorting gives it.
void require_sortable(const Dim& length);

}  // namespace tare::ir
