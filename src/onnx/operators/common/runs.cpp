#include "onnx/operators/common/runs.h"

#include <algorithm>

#include "onnx/import/checks.h"

namespace tare::onnx {
namespace {

Run run_of(Emitter& g, ValueId member) {
  if (const Run* run = g.as_run(member)) return *run;
  return {1, g.reshaped(member, with_axis(g.shape(member), 0, 1))};
}

// Of the first, if they differ.
Dims tensor_shape(Emitter& g, const Run& run) {
  const Dims shape = g.shape(run.elements);
  return run.ends ? with_axis(part(shape, 1), run.axis, shape[0]) : part(shape, 1);
}

Run made_uneven(Emitter& g, const Run& run, int axis) {
  if (run.ends && run.axis != axis)
    unsupported("a sequence whose tensors differ along axis {} is not supported where axis {} joins them",
                run.axis, axis);
  if (run.ends) return run;
  const Dims each = tensor_shape(g, run);
  const ValueId ends = g.compute(DataType::Int64, {run.count},
                                 [&](const At& at) { return at.index((at[0] + 1) * each[axis]); });
  const ValueId moved = g.move_axis(run.elements, axis + 1, 1);
  return {run.count, g.reshaped(moved, with_axis(without_axis(each, axis), 0, run.count * each[axis])), ends,
          axis};
}

}  // namespace

int rank_of(Emitter& g, const Run& run) { return g.rank(run.elements) - (run.ends ? 0 : 1); }

Dim length_of(Emitter& g, const std::vector<ValueId>& members) {
  Dim length = 0;
  for (const ValueId member : members) length += g.as_run(member) != nullptr ? g.as_run(member)->count : 1;
  return length;
}

Run as_one_run(Emitter& g, const std::vector<ValueId>& members, std::optional<int> uneven_axis) {
  if (members.empty()) invalid("its sequence is empty");
  std::vector<Run> runs;
  runs.reserve(members.size());
  for (const ValueId member : members) runs.push_back(run_of(g, member));
  const Dims first = tensor_shape(g, runs.front());
  for (const Run& run : runs) {
    const Dims own = tensor_shape(g, run);
    if (own.size() != first.size())
      unsupported(
          "a sequence of tensors of different ranks is not supported where its length or position varies");
    const auto other = std::ranges::mismatch(own, first).in1;
    if (!uneven_axis && (run.ends || other != own.end()))
      uneven_axis = run.ends ? run.axis : other - own.begin();
  }
  std::vector<ValueId> elements, ends;
  Dim filled = 0;
  for (Run& run : runs) {
    if (uneven_axis) run = made_uneven(g, run, *uneven_axis);
    elements.push_back(run.elements);
    if (!run.ends) continue;
    ends.push_back(g.compute(DataType::Int64, {run.count}, [&](const At& at) {
      const Expr own = at(*run.ends);
      return own + at.index(filled);
    }));
    filled += g.shape(run.elements)[0];
  }
  return {length_of(g, members), g.concat(elements, 0),
          uneven_axis ? std::optional(g.concat(ends, 0)) : std::nullopt, uneven_axis.value_or(0)};
}

ValueId tensor_at(Emitter& g, Call& c, const Run& run, ValueId position) {
  const auto place = [&](const At& at) {
    return checked_index(c, CheckKind::Range, at.load_flat(position, 0), run.count).place;
  };
  const Dims shape = g.shape(run.elements);
  if (!run.ends)
    return g.rearrange(run.elements, part(shape, 1),
                       [&](const At& at) { return with_axis(at.position(), 0, place(at)); });
  const auto start = [&](const At& at, const Dim& number) {
    const Expr before = at.load(*run.ends, {max(number - 1, 0)});
    return select(at.less(0, number), before, 0.0);
  };
  const ValueId length = g.compute(DataType::Int64, {}, [&](const At& at) {
    const Dim number = place(at);
    const Expr end = at.load(*run.ends, {number});
    return end - start(at, number);
  });
  const Dim size = c.data_sizes().read({length}, {.high = shape[0].highest()});
  const ValueId rows = g.rearrange(run.elements, with_axis(part(shape, 1), 0, size), [&](const At& at) {
    const Expr first = start(at, place(at));
    return at.with(0, (first + at.index(at[0])).as_index(shape[0]));
  });
  return g.move_axis(rows, 0, run.axis);
}

ValueId joined_along(Emitter& g, const Run& run, int axis, bool is_new) {
  if (!is_new) return g.move_axis(made_uneven(g, run, axis).elements, 0, axis);
  if (!run.ends) return g.move_axis(run.elements, 0, axis);
  // Tensors that are stacked have one size after all.
  const Dims shape = g.shape(run.elements);
  const ValueId even =
      g.reshaped(run.elements, joined({run.count, g.divide_evenly(shape[0], run.count)}, part(shape, 1)));
  const Dim each = g.shape(even)[1];
  g.check({run.count}, [&](ir::BodyBuilder& body, const Dims& position) {
    const At at(body, position);
    const Expr end = at(*run.ends);
    const CheckSite site{CheckKind::Range, fmt::format("node '{}'", g.origin()),
                         "the size of a tensor that is stacked"};
    return check_range(site, end - at.index(at[0] * each), each, each).ref();
  });
  return g.move_axis(g.move_axis(even, 1, run.axis + 1), 0, axis);
}

}  // namespace tare::onnx
