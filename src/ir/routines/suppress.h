#pragma once

#include "ir/core/graph_builder.h"
#include "ir/routines/routine.h"

namespace tare::ir {

// Greedy non-maximum suppression. Axes (batch, lists, boxes, room). It goes down each list, and keeps a box
// unless its intersection over union with a kept box of the same label is above the threshold.
struct Suppress final : Routine {
  // Two low corners, two high corners and a label.
  static constexpr std::int64_t kBoxNumbers = 5;

  struct Operands {
    ValueId boxes;      // Float32 (batch, boxes, kBoxNumbers)
    ValueId order;      // Int64 (batch, lists, boxes), best first. A number that is no box is passed over
    ValueId threshold;  // one Float32
    ValueId limit;      // one Int64. A list keeps no more than this, or than it has room for
  };
  struct Results {
    ValueId kept;    // Int64 (batch, lists, room), filled up with -1
    ValueId counts;  // Int64 (batch, lists)
  };

  std::string text() const override { return "suppress"; }
  std::vector<Bytes> evaluate(const RoutineCall& call) const override;
};

// No size may be the constant 0.
Suppress::Results suppress(GraphBuilder& builder, const Suppress::Operands& operands, const Dim& room);

}  // namespace tare::ir
