// Operators that cut tensors, join them, and pad them.
#include <algorithm>

#include "base/dim_table.h"
#include "ir/core/indexing.h"
#include "onnx/import/operator_table.h"
#include "onnx/proto/model_limits.h"

namespace tare::onnx {
namespace {

// Brings sentinels such as INT64_MAX into a range where arithmetic on them cannot overflow.
Dim tamed(const Dim& value) {
  return value.is_constant() ? std::clamp(value.constant(), -2 * kMaxElements, 2 * kMaxElements) : value;
}

// Counts a negative bound from the end.
Dim from_start(const Dim& given, const Dim& size) {
  Dim bound = tamed(given);
  if (always_at_most(0, bound)) return bound;
  return always_less(bound, 0) ? bound + size : bound + size * min(max(-bound, 0), 1);
}

std::vector<int> axes_or_first(const std::optional<Dims>& listed, std::size_t count, int rank) {
  if (listed ? listed->size() != count : count > rank)
    invalid("it has bounds for {} axes, which is wrong", count);
  return listed ? resolve_axes(*listed, rank) : axis_range(0, static_cast<int>(count));
}

Dims steps_of(Call& c, std::size_t axes) {
  Dims steps = c.has_input(4) ? c.known_dims(4) : Dims(axes, 1);
  if (steps.size() != axes) invalid("its starts and steps differ in length");
  if (std::ranges::count(steps, Dim(0)) != 0) invalid("a step is 0");
  return steps;
}

// One axis of a Slice whose element `k` of `starts` and `ends` comes from data.
ValueId slice_by_data(Emitter& g, Call& c, ValueId x, int axis, ValueId starts, ValueId ends, const Dim& k,
                      std::int64_t step) {
  Dims shape = g.shape(x);
  const Dim size = shape[axis];
  const auto bound = [&](const At& at, ValueId bounds, double least) {
    const Expr given = at.load(bounds, {k}).to(DataType::Int64), whole = at.index(size);
    return clamp(select(given < 0, given + whole, given), least, step > 0 ? whole : whole - 1);
  };
  const ValueId length = g.compute(DataType::Int64, {}, [&](const At& at) {
    const Expr first = bound(at, starts, 0), end = bound(at, ends, step > 0 ? 0 : -1);
    return maximum(((step > 0 ? end - first : first - end) + (std::abs(step) - 1)) / std::abs(step), 0.0);
  });
  shape[axis] = c.data_sizes().read({length}, {.high = ceil_div(size, std::abs(step)).highest()});
  return g.rearrange(x, shape, [&](const At& at) {
    const Expr first = bound(at, starts, 0);
    return at.with(axis, (first + at.index(at[axis] * step)).as_index(size));
  });
}

// How many elements lie from `start` up to `end`, by steps of 1. Where their signs are known, this names the
// size only once, so that a chain of slices stays short.
std::optional<Dim> length_between(const Dim& start, const Dim& end, const Dim& size) {
  if (!start.is_constant() || !end.is_constant()) return std::nullopt;
  if (end.constant() < 0)
    return max(start.constant() < 0 ? min(size + end, end - start) : size + end - start, 0);
  if (start.constant() >= 0) return max(min(size, end) - start, 0);
  return always_at_most(size, end) ? std::optional(min(size, -start)) : std::nullopt;
}

struct Cut {
  Dim first, size;
};

Cut cut_of(const Dim& given_start, const Dim& given_end, std::int64_t step, const Dim& size) {
  const Dim start = from_start(given_start, size), end = from_start(given_end, size);
  const Dim last = step > 0 ? size : size - 1, first = min(max(start, 0), last);
  std::optional<Dim> distance =
      step > 0 ? length_between(tamed(given_start), tamed(given_end), size) : std::nullopt;
  if (!distance) distance = step > 0 ? min(max(end, 0), last) - first : first - min(max(end, -1), last);
  return {first, simplest(max(ceil_div(*distance, std::abs(step)), 0))};
}

// Unset for those that come from data.
std::vector<std::optional<Dim>> bounds_of(Emitter& g, Call& c, std::string_view name, std::size_t k) {
  std::vector<std::optional<Dim>> bounds;
  if (c.opset() < 10 || c.is_known(k)) {
    const std::optional<Dims> known = c.attribute_or_input(name, k, 10);
    if (!known) invalid("its {} are missing", name);
    return {known->begin(), known->end()};
  }
  const ValueId list = c.integer_input(k);
  c.require_rank(list, 1, 1);
  if (g.shape(list)[0].highest() > kMaxRank) invalid("it has bounds for too many axes");
  while (std::ssize(bounds) < g.shape(list)[0].constant()) {
    const std::optional<Symbolic> known = c.known().trace({list, std::ssize(bounds)}).value;
    bounds.push_back(known ? std::optional(to_dim(*known)) : std::nullopt);
  }
  return bounds;
}

Outputs slice(Emitter& g, Call& c) {
  ValueId x = c.input(0);
  const auto starts = bounds_of(g, c, "starts", 1), ends = bounds_of(g, c, "ends", 2);
  const std::vector<int> axes = axes_or_first(c.attribute_or_input("axes", 3, 10), starts.size(), g.rank(x));
  const Dims steps = steps_of(c, axes.size());
  if (ends.size() != axes.size()) invalid("its starts and ends differ in length");
  for (std::int64_t k = 0; k < std::ssize(axes); ++k) {
    if (!starts[k] || !ends[k])
      x = slice_by_data(g, c, x, axes[k], c.input(1), c.input(2), k, tamed(steps[k]).constant());
  }

  Dims shape = g.shape(x), first(shape.size(), 0), stride(shape.size(), 1);
  for (std::size_t k = 0; k < axes.size(); ++k) {
    if (!starts[k] || !ends[k]) continue;
    const std::int64_t step = tamed(steps[k]).constant();
    const Cut cut = cut_of(*starts[k], *ends[k], step, shape[axes[k]]);
    first[axes[k]] = cut.first;
    shape[axes[k]] = cut.size;
    stride[axes[k]] = cut.size == 1 ? 1 : step;
  }
  return g.rearrange(x, shape, [&](const At& at) {
    Dims source;
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
      source.push_back(first[axis] + at[axis] * stride[axis]);
    return source;
  });
}

Outputs split(Emitter& g, Call& c) {
  const ValueId x = c.input(0);
  const int axis = c.axis(g.rank(x), 0);
  const Dim whole = g.shape(x)[axis];
  const auto count = static_cast<std::int64_t>(c.output_count());
  if (count == 0 || c.integer("num_outputs", count) != count)
    invalid("num_outputs differs from its {} outputs", count);
  Dims sizes = c.opset() >= 13 && c.has_input(1) ? c.sizes(1, {.high = whole.highest()})
                                                 : c.attribute_or_input("split", 1, 13).value_or(Dims());
  if (sizes.empty()) {
    const Dim share = ceil_div(whole, count);
    for (std::int64_t k = 0; k < count; ++k)
      sizes.push_back(min(share * (k + 1), whole) - min(share * k, whole));
  }
  Dim total = 0;
  for (const Dim& size : sizes) total += size;
  if (std::ssize(sizes) != count || !g.same_size(total, whole) ||
      std::ranges::any_of(sizes, [](auto& size) { return size.highest() < 0; })) {
    invalid("cannot split a size of {} into [{}] for {} outputs", whole.text(), shape_text(sizes), count);
  }
  Outputs outputs;
  Dim start = 0;
  for (const Dim& size : sizes)
    outputs.push_back(g.slice(x, axis, std::exchange(start, start + size), g.at_least(size, 0)));
  return outputs;
}

// Exporters write a roll as two slices that swap places. As one load, it needs no pass of its own.
std::optional<ValueId> as_roll(Emitter& g, const Call& c, const std::vector<ValueId>& parts, int axis) {
  const ir::Node* writer = parts.size() == 2 ? c.known().writer(parts[0]) : nullptr;
  if (writer == nullptr || writer->body.code.size() != 1 || writer->body.code[0].op != Op::Load)
    return std::nullopt;
  const ValueId whole = writer->body.code[0].source;
  const Dims shape = g.shape(whole);
  if (g.rank(whole) != g.rank(parts[0]) || g.rank(whole) != g.rank(parts[1]) || ir::may_be_empty(shape))
    return std::nullopt;
  const auto is_slice = [&](ValueId value, const Dim& start, const Dim& end) {
    const ir::Node* node = c.known().writer(value);
    Dims sizes = shape;
    sizes[axis] = end - start;
    if (node == nullptr || node->as<ir::Map>() == nullptr || node->axes != sizes ||
        node->body.code.size() != 1 || g.type(value) != g.type(whole))
      return false;
    Dims source = ir::axis_variables(sizes);
    source[axis] += start;
    return node->body.code[0].source == whole && node->body.code[0].index == ir::flatten(source, shape);
  };
  const Dim shift = g.shape(parts[1])[axis];
  if (!is_slice(parts[0], shift, shape[axis]) || !is_slice(parts[1], 0, shift)) return std::nullopt;
  return g.rearrange(whole, shape,
                     [&](const At& at) { return at.with(axis, floor_mod(at[axis] + shift, shape[axis])); });
}

Outputs concat(Emitter& g, Call& c) {
  std::vector<ValueId> parts = c.all_inputs();
  // PyTorch leaves empty tensors of rank 1 among parts of any rank.
  if (std::ranges::any_of(parts, [&](ValueId value) { return g.rank(value) > 1; })) {
    std::erase_if(parts, [&](ValueId value) { return g.shape(value) == Dims{0}; });
  }
  const int axis = resolve_axis(c.required<std::int64_t>("axis"), g.rank(parts.front()));
  const std::optional<ValueId> rolled = as_roll(g, c, parts, axis);
  return rolled ? *rolled : g.concat(parts, axis);
}

// Where a padded tensor's element comes from, in the modes that repeat the input.
Dim repeated_index(std::string_view mode, const Dim& index, const Dim& size) {
  if (mode == "edge" || size == 1) return min(max(index, 0), size - 1);
  if (mode == "wrap") return floor_mod(index, size);
  // One reflection at each end needs no division.
  if (always_less(-size, index) && always_less(index, size * 2 - 1)) {
    return max(min(max(index, -index), size * 2 - 2 - index), 0);
  }
  const Dim period = max(size * 2 - 2, 1), phase = floor_mod(index, period);
  return min(min(phase, period - phase), size - 1);
}

Outputs pad(Emitter& g, Call& c) {
  ValueId x = c.input(0);
  const DataType type = g.type(x);
  const std::string_view mode = c.choice("mode", {"constant", "reflect", "edge", "wrap"});
  std::int64_t longest = kMaxInferredBound;  // that a negative pad may crop
  for (const Dim& size : g.shape(x)) longest = std::max(longest, size.highest());
  const bool has_data = c.opset() >= 11 && c.has_input(1) && !c.is_known(1);
  const Dims pads =
      has_data ? c.sizes(1, {.low = -longest}) : c.attribute_or_input("pads", 1, 11).value_or(Dims());
  const std::vector<int> axes =
      c.has_input(3) ? resolve_axes(c.known_dims(3), g.rank(x)) : axis_range(0, g.rank(x));
  if (pads.size() != 2 * axes.size()) invalid("it has {} pads for {} axes", pads.size(), axes.size());
  const ValueId fill = c.has_input(2) && product(g.shape(c.input(2))) != 0
                           ? g.reshaped(c.input_of(2, type), {})
                           : g.from_reals(type, {}, std::vector{c.opset() < 11 ? c.real("value", 0) : 0});
  Dims shape = g.shape(x), before(shape.size(), 0);
  for (std::size_t k = 0; k < axes.size(); ++k) {
    const Dim &front = pads[k], &back = pads[k + axes.size()], size = shape[axes[k]];
    before[axes[k]] = front;
    shape[axes[k]] = g.at_least(simplest(size + front + back), 0);
    if (has_data && ir::uses_internal_symbol(g.graph(), front + back))
      shape[axes[k]] = c.data_sizes().within_bound(shape[axes[k]]);
    if (mode == "constant") continue;
    // Negative pads crop first, and only what is left is repeated.
    x = g.slice(x, axes[k], max(-front, 0), g.at_least(size + min(front, 0) + min(back, 0), 0));
    before[axes[k]] = max(front, 0);
  }
  if (mode == "constant") return g.pad(x, before, shape, fill);
  const Dims from = g.shape(x);
  if (!g.require(SizeRule::AtLeast, product(from), min(product(shape), 1)))
    invalid("mode '{}' cannot pad an empty tensor", mode);
  return g.rearrange(x, shape, [&](const At& at) {
    Dims source;
    for (std::size_t axis = 0; axis < from.size(); ++axis) {
      source.push_back(repeated_index(mode, at[axis] - before[axis], from[axis]));
    }
    return source;
  });
}

Outputs center_crop_pad(Emitter& g, Call& c) {
  const ValueId x = c.input(0);
  const Dims sizes = c.sizes(1);
  const std::vector<int> axes = c.axes(g.rank(x)).value_or(axis_range(0, g.rank(x)));
  if (sizes.size() != axes.size()) invalid("it has {} sizes for {} axes", sizes.size(), axes.size());
  Dims shape = g.shape(x), before(shape.size(), 0);
  for (std::size_t k = 0; k < axes.size(); ++k) {
    const Dim growth = sizes[k] - std::exchange(shape[axes[k]], sizes[k]);
    before[axes[k]] = floor_div(max(growth, 0), 2) - floor_div(max(-growth, 0), 2);
  }
  return g.pad(x, before, shape, g.from_dims(g.type(x), {}, {0}));
}

Outputs trilu(Emitter& g, Call& c) {
  const ValueId x = c.input(0);
  c.require_rank(x, 2);
  const bool keeps_upper = c.flag("upper", true);
  const ValueId diagonal =
      c.has_input(1) ? g.reshaped(c.input_of(1, DataType::Int64), {}) : g.from_dims(DataType::Int64, {}, {0});
  const int rank = g.rank(x);
  return g.compute(g.type(x), g.shape(x), [&](const At& at) {
    const Expr here = at.index(at[rank - 1] - at[rank - 2]), edge = at(diagonal), element = at(x);
    return select(keeps_upper ? here >= edge : here <= edge, element, 0.0);
  });
}

}  // namespace

Operators slice_operators() {
  static constexpr Operator kOperators[] = {
      {"CenterCropPad", 18, center_crop_pad},    {"Concat", 4, concat}, {"Pad", 2, pad, "Known: axes"},
      {"Slice", 1, slice, "Known: axes, steps"}, {"Split", 2, split},   {"Trilu", 14, trilu},
  };
  return kOperators;
}

}  // namespace tare::onnx
