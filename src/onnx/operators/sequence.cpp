// Sequences. One is a list of tensors where that is settled at build time, and otherwise holds runs.
#include <algorithm>

#include "ir/routines/scan.h"
#include "onnx/import/checks.h"
#include "onnx/import/operator_table.h"
#include "onnx/operators/common/runs.h"
#include "onnx/proto/model_limits.h"

namespace tare::onnx {
namespace {

bool has_runs(Emitter& g, const std::vector<ValueId>& members) {
  return std::ranges::any_of(members, [&](ValueId member) { return g.as_run(member) != nullptr; });
}

// Input k, counted from the start of a list of tensors. It lies below `end`.
std::int64_t position(Emitter& g, Call& c, std::size_t k, const std::vector<ValueId>& members,
                      std::int64_t end) {
  if (has_runs(g, members))
    unsupported("a position is not supported here, in a sequence whose length varies");
  const std::int64_t given = c.known_dim(k).constant(), length = std::ssize(members);
  if (given < -length || given >= end) invalid("position {} is out of range for {} tensors", given, length);
  return given < 0 ? given + length : given;
}

Outputs sequence_empty(Emitter& g, Call& c) {
  c.ignore("dtype");
  return g.sequence({});
}

Outputs sequence_construct(Emitter& g, Call& c) { return g.sequence(c.all_inputs()); }

Outputs sequence_length(Emitter& g, Call& c) {
  return g.from_dims(DataType::Int64, {}, {length_of(g, c.sequence_input(0))});
}

Outputs sequence_at(Emitter& g, Call& c) {
  const std::vector<ValueId> members = c.sequence_input(0);
  if (c.is_constant(1) && !has_runs(g, members))
    return members[position(g, c, 1, members, std::ssize(members))];
  return tensor_at(g, c, as_one_run(g, members), g.reshaped(c.integer_input(1), {}));
}

Outputs sequence_insert(Emitter& g, Call& c) {
  std::vector<ValueId> tensors = c.sequence_input(0);
  const std::int64_t length = std::ssize(tensors);
  tensors.insert(tensors.begin() + (c.has_input(2) ? position(g, c, 2, tensors, length + 1) : length),
                 c.input(1));
  return g.sequence(std::move(tensors));
}

Outputs sequence_erase(Emitter& g, Call& c) {
  std::vector<ValueId> tensors = c.sequence_input(0);
  const std::int64_t length = std::ssize(tensors);
  if (length == 0) invalid("its sequence is empty");
  if (g.as_run(tensors.back()) != nullptr)
    unsupported("erasing from a sequence whose length varies is not supported");
  tensors.erase(tensors.begin() + (c.has_input(1) ? position(g, c, 1, tensors, length) : length - 1));
  return g.sequence(std::move(tensors));
}

// Into parts of `share`, of which the last may be smaller.
Run split_by_share(Emitter& g, ValueId x, int axis, const Dim& share) {
  const ValueId rows = g.move_axis(x, axis, 0);
  const Dims shape = g.shape(rows);
  if (const std::optional<Dim> count = exact_div(shape[0], share))
    return {*count, g.move_axis(g.reshaped(rows, joined({*count, share}, part(shape, 1))), 1, axis + 1)};
  const Dim count = ceil_div(shape[0], share);
  const ValueId ends = g.compute(DataType::Int64, {count},
                                 [&](const At& at) { return at.index(min((at[0] + 1) * share, shape[0])); });
  return {count, rows, ends, axis};
}

Run split_by_list(Emitter& g, Call& c, ValueId x, int axis) {
  const ValueId sizes = g.cast(c.integer_input(1), DataType::Int64);
  const Dim count = g.shape(sizes)[0], whole = g.shape(x)[axis];
  const ValueRange range = c.data_sizes().range_of(sizes);
  if (range.low == range.high && range.low >= 1 && range.low <= kMaxInferredBound) {
    const auto share = static_cast<std::int64_t>(range.low);
    if (!g.same_size(count * share, whole))
      invalid("cannot split a size of {} into {} parts of {}", whole.text(), count.text(), share);
    return split_by_share(g, g.slice(x, axis, 0, count * share), axis, share);
  }
  check_elements(g, c, "the size of a part", sizes, 0, whole);
  check_elements(g, c, "the sum of the parts' sizes", g.reduce_over(Op::ReduceSum, sizes, {0}), whole, whole);
  return {count, g.move_axis(x, axis, 0), ir::scan(g, Op::Add, sizes), axis};
}

// Unset unless their number is fixed.
std::optional<Dims> split_sizes(Emitter& g, Call& c, const Dim& whole, const Dim& share) {
  if (c.has_input(1) && g.rank(c.input(1)) > 0) {
    if (!product(g.shape(c.input(1))).is_constant()) return std::nullopt;
    return c.sizes(1, {.high = whole.highest()});
  }
  const Dim count = ceil_div(whole, share);
  if (!count.is_constant()) return std::nullopt;
  if (count.constant() > kMaxSequence)
    fail(ErrorCode::LimitExceeded, "a sequence of {} tensors is past the limit of {}", count.text(),
         kMaxSequence);
  Dims sizes(count.constant(), share);
  if (!sizes.empty()) sizes.back() = whole - share * (count - 1);
  return sizes;
}

Outputs split_to_sequence(Emitter& g, Call& c) {
  const ValueId x = c.input(0);
  const int axis = c.axis(g.rank(x), 0);
  const bool keeps_axis = c.flag("keepdims", true) || c.has_input(1),
             has_list = c.has_input(1) && g.rank(c.input(1)) > 0;
  const Dim whole = g.shape(x)[axis];
  const Dim share =
      c.has_input(1) && !has_list ? g.at_least(c.sizes(1, {.low = 1, .high = kMaxElements})[0], 1) : 1;
  const std::optional<Dims> sizes = split_sizes(g, c, whole, share);
  if (!sizes && !keeps_axis) return g.sequence({g.run({whole, g.move_axis(x, axis, 0)})});
  if (!sizes)
    return g.sequence({g.run(has_list ? split_by_list(g, c, x, axis) : split_by_share(g, x, axis, share))});

  Dim total = 0;
  for (const Dim& size : *sizes) total += size;
  if (!g.same_size(total, whole))
    invalid("cannot split a size of {} into [{}]", whole.text(), shape_text(*sizes));
  std::vector<ValueId> tensors;
  Dim start = 0;
  for (const Dim& size : *sizes) {
    const ValueId slice = g.slice(x, axis, std::exchange(start, start + size), g.at_least(size, 0));
    tensors.push_back(keeps_axis ? slice : g.reshaped(slice, without_axis(g.shape(x), axis)));
  }
  return g.sequence(std::move(tensors));
}

Outputs concat_from_sequence(Emitter& g, Call& c) {
  std::vector<ValueId> members = c.sequence_input(0);
  if (members.empty()) invalid("its sequence is empty");
  const bool stacks = c.flag("new_axis");
  const Run* first = g.as_run(members.front());
  const int rank = first != nullptr ? rank_of(g, *first) : g.rank(members.front());
  const int axis = resolve_axis(c.required<std::int64_t>("axis"), rank + (stacks ? 1 : 0));
  for (ValueId& member : members) {
    const Run* run = g.as_run(member);
    if ((run != nullptr ? rank_of(g, *run) : g.rank(member)) != rank) invalid("its tensors differ in rank");
    if (run != nullptr) {
      member = joined_along(g, *run, axis, stacks);
    } else if (stacks) {
      member = g.reshaped(member, with_axis(g.shape(member), axis, 1));
    }
  }
  return g.concat(members, axis);
}

}  // namespace

Operators sequence_operators() {
  static constexpr Operator kOperators[] = {
      {"ConcatFromSequence", 11, concat_from_sequence},
      {"SequenceAt", 11, sequence_at},
      {"SequenceConstruct", 11, sequence_construct},
      {"SequenceEmpty", 11, sequence_empty},
      {"SequenceErase", 11, sequence_erase, "Known: position"},
      {"SequenceInsert", 11, sequence_insert, "Known: position"},
      {"SequenceLength", 11, sequence_length},
      {"SplitToSequence", 11, split_to_sequence},
  };
  return kOperators;
}

}  // namespace tare::onnx
