#pragma once

#include "ir/routines/routine.h"

namespace tare::ir {

// Ends the run with an error unless two sizes are equal. Later nodes may rely on that. The host does not
// wait.
struct RequireEqual final : Routine {
  RequireEqual(Dim first, Dim second) : a(std::move(first)), b(std::move(second)) {}

  std::string text() const override;
  std::vector<Bytes> evaluate(const RoutineCall& call) const override;
  bool sets_symbols() const override { return true; }

  Dim a, b;
};

}  // namespace tare::ir
