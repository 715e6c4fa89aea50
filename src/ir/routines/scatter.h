#pragma once

#include <optional>

#include "ir/core/graph_builder.h"
#include "ir/routines/routine.h"

namespace tare::ir {

// Axes (slots, width, count). The operands are data (slots, width), Int64 targets (count) and updates
// (count, width). The result is the data after each update, in order, has gone to the slot that its target
// names. One whose target is no slot is dropped.
struct Scatter final : Routine {
  explicit Scatter(std::optional<Op> op) : combiner(op) {}

  std::string text() const override;
  std::vector<Bytes> evaluate(const RoutineCall& call) const override;

  std::optional<Op> combiner;  // Add, Mul, Min or Max; without one an update replaces what is there
};

// The first `slot_axes` of the data count its slots. It and the updates are numbers of one compute type.
ValueId scatter(GraphBuilder& builder, std::optional<Op> combiner, ValueId data, std::size_t slot_axes,
                ValueId targets, ValueId updates);

}  // namespace tare::ir
