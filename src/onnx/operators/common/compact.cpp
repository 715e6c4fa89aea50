#include "onnx/operators/common/compact.h"

#include <bit>

#include "ir/routines/scan.h"
#include "onnx/shapes/shared_size.h"

namespace tare::onnx {

// A binary search. A probe beyond the last group reads that one, which ends after every place.
Dim Groups::group_of(const At& at, const Dim& place) const {
  Expr passed = at.index(0);
  const std::int64_t last = std::max<std::int64_t>(count.highest() - 1, 0);
  for (auto step = static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(last)); step > 0; step /= 2) {
    const Expr probe = passed + at.index(step - 1);
    const Expr end = at.load_flat(ends, probe.as_index(count)), beyond = probe + 1;
    passed = select(end <= at.index(place), beyond, passed);
  }
  return passed.as_index(count);
}

Groups join_groups(Emitter& g, ValueId sizes, const Dim& bound, std::optional<Dim> sum) {
  const Dim count = g.shape(sizes).front();
  if (count == 0) return {sizes, 0, 0};
  const ValueId ends = ir::scan(g, Op::Add, sizes);
  if (sum) return {ends, count, *sum};
  const ValueId total = g.compute(DataType::Int64, {}, [&](const At& at) {
    const Expr last = at.load_flat(ends, max(count - 1, 0));
    return select(at.less(0, count), last, 0.0);
  });
  return {ends, count, read_shared_size(g, total, bound)};
}

ValueId list_groups(Emitter& g, const Groups& groups) {
  return g.compute(DataType::Int64, {groups.size},
                   [&](const At& at) { return at.index(groups.group_of(at, at[0])); });
}

}  // namespace tare::onnx
