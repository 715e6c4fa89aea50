#include "ir/routines/host_sizes.h"

#include "ir/eval/evaluate.h"

namespace tare::ir {

std::string CheckSize::text() const {
  constexpr std::string_view kRelations[] = {"=", "= 1 or", ">=", "<=", "<=", "<="};
  return fmt::format("require {} {} {}", check.size.text(), kRelations[static_cast<int>(check.rule)],
                     check.limit.text());
}

std::vector<Bytes> CheckSize::evaluate(const RoutineCall& call) const {
  enforce(check, call.symbols);
  return {};
}

std::string SetSize::text() const { return fmt::format("set {} to {}", symbol.text(), value.text()); }

std::vector<Bytes> SetSize::evaluate(const RoutineCall& call) const {
  call.symbols.at(symbol.as_atom()->id) = evaluate_size(value, call.symbols);
  return {};
}

bool passes(const SizeCheck& check, std::span<const std::int64_t> symbols) {
  return obeys(check.rule, evaluate_size(check.size, symbols), evaluate_size(check.limit, symbols));
}

void enforce(const SizeCheck& check, std::span<const std::int64_t> symbols) {
  enforce(check.rule, evaluate_size(check.size, symbols), evaluate_size(check.limit, symbols), check.node,
          check.reason);
}

}  // namespace tare::ir
