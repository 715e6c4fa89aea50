#include "ir/routines/sort.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tare::ir {

std::string Sort::text() const { return is_descending ? "sort descending" : "sort ascending"; }

std::vector<Bytes> Sort::evaluate(const RoutineCall& call) const {
  const DataType type = call.operand_type(0);
  const std::int64_t length = call.axes[1];
  std::vector<std::int64_t> result, places(length);
  for (std::int64_t row = 0; row < call.axes[0]; ++row) {
    std::iota(places.begin(), places.end(), 0);
    std::ranges::stable_sort(places, [&](std::int64_t first, std::int64_t second) {
      const Scalar a = call.element(0, row * length + (is_descending ? second : first));
      const Scalar b = call.element(0, row * length + (is_descending ? first : second));
      return std::isnan(b.real) ? !std::isnan(a.real) : apply(Op::Less, type, a, b).integer != 0;
    });
    result.insert(result.end(), places.begin(), places.begin() + call.axes[2]);
  }
  return {Bytes::copy_of(std::as_bytes(std::span(result)))};
}

void require_sortable(const Dim& length) {
  if (length.highest() > INT32_MAX) {
    fail(ErrorCode::LimitExceeded, "it sorts or scatters up to {} elements, and the limit is 2^31 - 1",
         length.highest());
  }
}

ValueId sort(GraphBuilder& builder, ValueId keys, const Dim& kept, bool is_descending) {
  Dims shape = builder.shape(keys);
  ensure(is_routine_type(builder.type(keys)) && !shape.empty(), "a sort is given rows of a compute type");
  const Dim rows = product(std::span(shape).first(shape.size() - 1));
  const Dim length = std::exchange(shape.back(), kept);
  if (rows * kept == 0 || length.highest() <= 1)
    return builder.map(DataType::Int64, shape,
                       [](BodyBuilder& body, const Dims&) { return body.integer(0); });
  require_sortable(length);
  return builder.invoke(std::make_shared<Sort>(is_descending), {rows, length, kept}, {keys},
                        {{DataType::Int64, shape}})[0];
}

}  // namespace tare::ir
