// Sequences, whose lengths and positions are settled when the engine is built.
#include <algorithm>

#include "onnx/import/operator_table.h"
#include "onnx/proto/model_limits.h"

namespace tare::onnx {
namespace {

std::int64_t fixed(const Dim& size, std::string_view what) {
  if (size.is_constant()) return size.constant();
  unsupported("{} changes with the sizes of the model's inputs, which is not supported; give fixed shapes",
              what);
}

// Input k, counted from the start. It lies below `end`.
std::int64_t position(Call& c, std::size_t k, std::int64_t length, std::int64_t end) {
  const std::int64_t given = fixed(c.known_dim(k), "its position");
  if (given < -length || given >= end) invalid("position {} is out of range for {} tensors", given, length);
  return given < 0 ? given + length : given;
}

Outputs sequence_empty(Emitter& g, Call& c) {
  c.ignore("dtype");
  return g.sequence({});
}

Outputs sequence_construct(Emitter& g, Call& c) { return g.sequence(c.all_inputs()); }

Outputs sequence_length(Emitter& g, Call& c) {
  return g.from_dims(DataType::Int64, {}, {std::ssize(c.sequence_input(0))});
}

Outputs sequence_at(Emitter& /*g*/, Call& c) {
  const std::vector<ValueId> tensors = c.sequence_input(0);
  return tensors[position(c, 1, std::ssize(tensors), std::ssize(tensors))];
}

Outputs sequence_insert(Emitter& g, Call& c) {
  std::vector<ValueId> tensors = c.sequence_input(0);
  const std::int64_t length = std::ssize(tensors);
  tensors.insert(tensors.begin() + (c.has_input(2) ? position(c, 2, length, length + 1) : length),
                 c.input(1));
  return g.sequence(std::move(tensors));
}

Outputs sequence_erase(Emitter& g, Call& c) {
  std::vector<ValueId> tensors = c.sequence_input(0);
  const std::int64_t length = std::ssize(tensors);
  if (length == 0) invalid("its sequence is empty");
  tensors.erase(tensors.begin() + (c.has_input(1) ? position(c, 1, length, length) : length - 1));
  return g.sequence(std::move(tensors));
}

Dims split_sizes(Emitter& g, Call& c, const Dim& whole) {
  if (c.has_input(1) && g.rank(c.input(1)) > 0) return c.known_dims(1);
  const Dim share = c.has_input(1) ? c.known_dim(1) : 1;
  if (share.highest() < 1) invalid("cannot split into parts of {}", share.text());
  const std::int64_t count = fixed(ceil_div(whole, share), "the length of its sequence");
  if (count > kMaxSequence)
    fail(ErrorCode::LimitExceeded, "a sequence of {} tensors is past the limit of {}", count, kMaxSequence);
  Dims sizes(count, share);
  if (count > 0) sizes.back() = whole - share * (count - 1);
  return sizes;
}

Outputs split_to_sequence(Emitter& g, Call& c) {
  const ValueId x = c.input(0);
  const int axis = c.axis(g.rank(x), 0);
  const bool keeps_axis = c.flag("keepdims", true) || c.has_input(1);
  const Dim whole = g.shape(x)[axis];
  const Dims sizes = split_sizes(g, c, whole);
  Dim total = 0;
  for (const Dim& size : sizes) total += size;
  if (total != whole || std::ranges::any_of(sizes, [](const Dim& size) { return size.highest() < 0; }))
    invalid("cannot split a size of {} into [{}]", whole.text(), shape_text(sizes));

  const Dims squeezed = joined(part(g.shape(x), 0, axis), part(g.shape(x), axis + 1));
  std::vector<ValueId> tensors;
  Dim start = 0;
  for (const Dim& size : sizes) {
    const ValueId slice = g.slice(x, axis, std::exchange(start, start + size), size);
    tensors.push_back(keeps_axis ? slice : g.reshaped(slice, squeezed));
  }
  return g.sequence(std::move(tensors));
}

Outputs concat_from_sequence(Emitter& g, Call& c) {
  std::vector<ValueId> tensors = c.sequence_input(0);
  if (tensors.empty()) invalid("its sequence is empty");
  const bool stacks = c.flag("new_axis");
  const int axis = resolve_axis(c.required<std::int64_t>("axis"), g.rank(tensors.front()) + (stacks ? 1 : 0));
  for (ValueId& tensor : tensors) {
    const Dims shape = g.shape(tensor);
    if (stacks) tensor = g.reshaped(tensor, joined(joined(part(shape, 0, axis), {1}), part(shape, axis)));
  }
  return g.concat(tensors, axis);
}

}  // namespace

Operators sequence_operators() {
  static constexpr Operator kOperators[] = {
      {"ConcatFromSequence", 11, concat_from_sequence},
      {"SequenceAt", 11, sequence_at, "Known: position"},
      {"SequenceConstruct", 11, sequence_construct},
      {"SequenceEmpty", 11, sequence_empty},
      {"SequenceErase", 11, sequence_erase, "Known: position"},
      {"SequenceInsert", 11, sequence_insert, "Known: position"},
      {"SequenceLength", 11, sequence_length},
      {"SplitToSequence", 11, split_to_sequence, "Known: split"},
  };
  return kOperators;
}

}  // namespace tare::onnx
