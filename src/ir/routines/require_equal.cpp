#include "ir/routines/require_equal.h"

#include "ir/eval/evaluate.h"

namespace tare::ir {

std::string RequireEqual::text() const { return fmt::format("require {} = {}", a.text(), b.text()); }

std::vector<Bytes> RequireEqual::evaluate(const RoutineCall& call) const {
  const std::int64_t first = evaluate_size(a, call.symbols), second = evaluate_size(b, call.symbols);
  if (first != second)
    fail(ErrorCode::InvalidArgument, "the data gives the sizes {} and {}, which must be equal", first,
         second);
  return {};
}

}  // namespace tare::ir
