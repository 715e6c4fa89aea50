#pragma once

#include "ir/routines/routine.h"

// What the host does with sizes between two steps, with no wait for the device.
namespace tare::ir {

// Ends the run with an error unless the check holds. Later nodes may rely on it.
struct CheckSize final : Routine {
  explicit CheckSize(SizeCheck wanted) : check(std::move(wanted)) {}
  std::string text() const override;
  std::vector<Bytes> evaluate(const RoutineCall& call) const override;
  bool sets_symbols() const override { return true; }

  SizeCheck check;
};

// Sets an internal symbol to a size within its range.
struct SetSize final : Routine {
  SetSize(Dim target, Dim given) : symbol(std::move(target)), value(std::move(given)) {}
  std::string text() const override;
  std::vector<Bytes> evaluate(const RoutineCall& call) const override;
  bool sets_symbols() const override { return true; }

  Dim symbol, value;
};

bool passes(const SizeCheck& check, std::span<const std::int64_t> symbols);
void enforce(const SizeCheck& check, std::span<const std::int64_t> symbols);

}  // namespace tare::ir
