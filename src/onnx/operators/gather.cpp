// Loads at indices that come from data. An index that is out of range fails the run, and gives 0.
#include "onnx/import/checks.h"
#include "onnx/import/operator_table.h"
#include "onnx/operators/common/index_formula.h"

namespace tare::onnx {
namespace {

void require_elements(const Dims& data, const Dims& result) {
  if (product(data) == 0 && product(result) != 0)
    invalid("it gathers from an empty tensor of shape {}", shape_text(data));
}

// Where an axis of the data is read, for the index at `position`. A place that is known now makes the gather
// plain data movement. A constant is better gathered once, into a table that lies in its reader's order.
CheckedIndex place_of(Emitter& g, Call& c, const At& at, const Dims& position, const Dim& extent) {
  const ValueId indices = c.input(1);
  std::optional<Dim> known;
  if (product(g.shape(indices)) == 1 && c.is_known(1)) {
    known = proved_place(c.known_dim(1), extent);
  } else if (!c.is_constant(0)) {
    known = place_by_formula(g, c, indices, position, extent);
  }
  if (known) return {*known, at.number(DataType::Bool, 1)};
  return checked_index(c, CheckKind::Gather, at.load(indices, position), extent);
}

Outputs gather(Emitter& g, Call& c) {
  const ValueId data = c.input(0), indices = c.integer_input(1);
  const Dims sizes = g.shape(data);
  const int axis = c.axis(g.rank(data), 0), end = axis + g.rank(indices);
  const Dims shape = joined(joined(part(sizes, 0, axis), g.shape(indices)), part(sizes, axis + 1));
  require_elements(sizes, shape);
  return g.compute(g.type(data), shape, [&](const At& at) {
    const auto [place, is_inside] = place_of(g, c, at, part(at.position(), axis, end), sizes[axis]);
    const Dims source = joined(joined(part(at.position(), 0, axis), {place}), part(at.position(), end));
    return select(is_inside, at.load(data, source), 0.0);
  });
}

Outputs gather_elements(Emitter& g, Call& c) {
  const ValueId data = c.input(0), indices = c.integer_input(1);
  const Dims sizes = g.shape(data), shape = g.shape(indices);
  const int axis = c.axis(g.rank(data), 0);
  c.require_rank(indices, g.rank(data), g.rank(data));
  require_elements(sizes, shape);
  for (int other = 0; other < g.rank(data); ++other) {
    if (other != axis && always_less(sizes[other], shape[other])) {
      invalid("indices of shape {} reach outside data of shape {}", shape_text(shape), shape_text(sizes));
    }
  }
  return g.compute(g.type(data), shape, [&](const At& at) {
    Dims source = clamped(at.position(), sizes);
    auto [place, is_inside] = place_of(g, c, at, at.position(), sizes[axis]);
    source[axis] = place;
    for (int other = 0; other < g.rank(data); ++other) {
      if (other == axis) continue;
      const CheckSite site{CheckKind::Gather, c.place(),
                           fmt::format("an index's place along axis {}", other)};
      is_inside = is_inside & check_range(site, at.index(at[other]), 0, sizes[other] - 1);
    }
    return select(is_inside, at.load(data, source), 0.0);
  });
}

Outputs gather_nd(Emitter& g, Call& c) {
  const ValueId data = c.input(0), indices = c.integer_input(1);
  c.require_rank(indices, 1);
  const Dims sizes = g.shape(data), tuples = part(g.shape(indices), 0, g.rank(indices) - 1);
  const std::int64_t batch = c.integer("batch_dims", 0), depth = g.shape(indices).back().constant();
  if (batch < 0 || batch > std::ssize(tuples) || depth > g.rank(data) - batch ||
      part(sizes, 0, batch) != part(tuples, 0, batch)) {
    invalid("indices of shape {} do not suit data of shape {} with batch_dims={}",
            shape_text(g.shape(indices)), shape_text(sizes), batch);
  }
  const Dims shape = joined(tuples, part(sizes, batch + depth));
  require_elements(sizes, shape);
  return g.compute(g.type(data), shape, [&](const At& at) {
    Dims source = part(at.position(), 0, batch);
    Expr are_inside = at.number(DataType::Bool, 1);
    for (std::int64_t k = 0; k < depth; ++k) {
      const auto [place, is_inside] =
          place_of(g, c, at, joined(part(at.position(), 0, tuples.size()), {k}), sizes[batch + k]);
      source.push_back(place);
      are_inside = are_inside & is_inside;
    }
    return select(are_inside, at.load(data, joined(source, part(at.position(), tuples.size()))), 0.0);
  });
}

Outputs one_hot(Emitter& g, Call& c) {
  const ValueId indices = c.numeric_input(0), values = c.input(2);
  c.require_shape(values, {2});
  const Dim depth = is_float(g.type(c.input(1)))
                        ? ir::convert({.real = c.known_real(1)}, DataType::Float64, DataType::Int64).integer
                        : c.known_dim(1);
  const int axis = c.axis(g.rank(indices) + 1, -1);
  Dims shape = g.shape(indices);
  shape.insert(shape.begin() + axis, depth);
  return g.compute(g.type(values), shape, [&](const At& at) {
    const Expr index = at.load(indices, joined(part(at.position(), 0, axis), part(at.position(), axis + 1)))
                           .to(DataType::Int64);
    Expr is_hot = equal(index, at.index(at[axis]));
    if (c.opset() >= 11) is_hot = is_hot | equal(index, at.index(at[axis] - depth));
    const Expr off = at.load(values, {0}), on = at.load(values, {1});
    return select(is_hot, on, off);
  });
}

Outputs reverse_sequence(Emitter& g, Call& c) {
  const ValueId x = c.input(0), lengths = c.integer_input(1);
  c.require_rank(x, 2);
  const std::vector<int> axes = resolve_axes({c.integer("batch_axis", 1), c.integer("time_axis", 0)}, 2);
  const int batch = axes[0], time = axes[1];
  const Dims shape = g.shape(x);
  c.require_shape(lengths, {shape[batch]});
  check_elements(g, c, "a sequence's length", lengths, 0, shape[time]);
  return g.rearrange(x, shape, [&](const At& at) {
    const Expr step = at.index(at[time]);
    const Expr mirrored = at.load(lengths, {at[batch]}).to(DataType::Int64) - 1 - step;
    return at.with(time, select(mirrored < 0, step, mirrored).as_index(shape[time]));
  });
}

// Each element of the cache works out whether the update covers it, so this is no general scatter.
Outputs tensor_scatter(Emitter& g, Call& c) {
  const ValueId cache = c.input(0), update = c.input_of(1, g.type(cache));
  const Dims shape = g.shape(cache);
  c.require_rank(update, std::max(g.rank(cache), 2), g.rank(cache));
  const int axis = c.axis(g.rank(cache), -2);
  const bool is_circular = c.choice("mode", {"linear", "circular"}) == "circular";
  Dims expected = shape;
  const Dim length = expected[axis] = g.shape(update)[axis];
  c.require_shape(update, expected);
  if (axis == 0 || always_less(shape[axis], length))
    invalid("the update does not fit the cache along axis {}", axis);
  const std::optional<ValueId> starts = c.optional_input(2);
  if (starts) c.require_shape(c.input_of(2, DataType::Int64), {shape[0]});
  if (length == 0) return cache;
  const ValueId firsts =
      starts ? *starts : g.compute(DataType::Int64, {shape[0]}, [](const At& at) { return at.index(0); });
  if (!is_circular) check_elements(g, c, "the write index", firsts, 0, shape[axis] - length);
  const ValueId result = g.compute(g.type(cache), shape, [&](const At& at) {
    Expr step = at.index(at[axis]);
    if (starts) step = step - at.load(*starts, {at[0]});
    if (is_circular) {
      const Expr size = at.index(shape[axis]);
      step = apply(Op::Rem, apply(Op::Rem, step, size) + size, size);
    }
    const Expr is_after = step >= 0, is_before = step < at.index(length), old = at(cache);
    const Expr fresh = at.load(update, at.with(axis, step.as_index(length)));
    return select(is_after & is_before, fresh, old);
  });
  return g.noting(result, {cache, update, axis, firsts, is_circular});
}

}  // namespace

Operators gather_operators() {
  static constexpr Operator kOperators[] = {
      {"Gather", 1, gather},
      {"GatherElements", 11, gather_elements},
      {"GatherND", 11, gather_nd},
      {"OneHot", 9, one_hot, "Known: depth"},
      {"ReverseSequence", 10, reverse_sequence},
      {"TensorScatter", 24, tensor_scatter},
  };
  return kOperators;
}

}  // namespace tare::onnx
