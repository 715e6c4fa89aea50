// Operators that choose elements by their values.
#include <algorithm>

#include "ir/core/indexing.h"
#include "ir/routines/scan.h"
#include "ir/routines/sort.h"
#include "onnx/import/checks.h"
#include "onnx/import/operator_table.h"
#include "onnx/operators/common/compact.h"
#include "onnx/proto/model_limits.h"
#include "onnx/shapes/shared_size.h"

namespace tare::onnx {
namespace {

using enum DataType;

// How many elements TopK keeps. It is never more than there are, even in a run that fails for asking so.
Dim kept_count(Emitter& g, Call& c, const Dim& length) {
  if (c.opset() >= 10 && !c.is_known(1)) {
    const ValueId k = c.input_of(1, Int64);
    if (product(g.shape(k)) != 1)
      invalid("K has shape {}, but must have one element", shape_text(g.shape(k)));
    check_elements(g, c, "K", k, 0, length);
    const ValueId bounded = g.compute(Int64, {}, [&](const At& at) {
      const Expr given = at.load_flat(k, 0);
      return clamp(given, 0.0, at.index(length));
    });
    return read_shared_size(g, bounded, length);
  }
  const Dim k = c.opset() >= 10 ? c.known_dim(1) : c.required<std::int64_t>("k");
  if (k.highest() < 0 || always_less(length, k))
    invalid("K is {}, but the axis has {} elements", k.text(), length.text());
  check_elements(g, c, "K", g.from_dims(Int64, {}, {k}), 0, length);
  return min(k, length);
}

Outputs top_k(Emitter& g, Call& c) {
  const ValueId x = c.numeric_input(0);
  const int axis = c.axis(g.rank(x), -1);
  c.ignore("sorted");
  Dims shape = g.shape(x);
  const Dim length = shape[axis];
  shape[axis] = kept_count(g, c, length);
  const ValueId keys = g.cast(g.move_axis(x, axis, g.rank(x) - 1), compute_type(g.type(x)));
  const ValueId places =
      g.move_axis(ir::sort(g, keys, shape[axis], c.flag("largest", true)), g.rank(x) - 1, axis);
  return {g.rearrange(x, shape, [&](const At& at) { return at.with(axis, at(places).as_index(length)); }),
          places};
}

// The flat offsets, among the first `count`, at which input k is not zero.
ValueId nonzero_places(Emitter& g, Call& c, std::size_t k, const Dim& count) {
  const ValueId x = c.input(k);
  std::optional<Dim> known;
  if (c.is_constant(k) && count.is_constant() && product(g.shape(x)).constant() <= kMaxNodes) {
    const std::vector<double> elements = c.known_reals(k);
    known = count - std::count(elements.begin(), elements.begin() + count.constant(), 0.0);
  }
  const ValueId flags =
      g.compute(Int64, {count}, [&](const At& at) { return at.load_flat(x, at[0]).to(Bool); });
  return list_groups(g, join_groups(g, flags, count, known));
}

Outputs non_zero(Emitter& g, Call& c) {
  // NumPy and onnxruntime give a scalar one axis, though the specification gives it none.
  const Dims shape = g.rank(c.input(0)) == 0 ? Dims{1} : g.shape(c.input(0));
  const ValueId places = nonzero_places(g, c, 0, product(shape));
  return g.compute(Int64, {std::ssize(shape), g.shape(places)[0]}, [&](const At& at) {
    const Dims position = ir::unflatten(at.load(places, {at[1]}).as_index(product(shape)), shape);
    Expr index = at.index(position.back());
    for (auto axis = std::ssize(shape) - 1; axis-- > 0;) {
      const Expr here = at.index(position[axis]);
      index = select(at.less(at[0], axis + 1), here, index);
    }
    return index;
  });
}

// Compress and Unique work on the flattened input unless they are given an axis.
std::pair<ValueId, int> input_and_axis(Emitter& g, Call& c) {
  const ValueId x = c.input(0);
  if (const auto axis = c.attribute<std::int64_t>("axis")) return {x, resolve_axis(*axis, g.rank(x))};
  return {g.reshaped(x, {product(g.shape(x))}), 0};
}

ValueId take(Emitter& g, ValueId x, ValueId places, int axis = 0) {
  Dims shape = g.shape(x);
  const Dim length = std::exchange(shape[axis], g.shape(places)[0]);
  return g.rearrange(
      x, shape, [&](const At& at) { return at.with(axis, at.load(places, {at[axis]}).as_index(length)); });
}

Outputs compress(Emitter& g, Call& c) {
  const auto [x, axis] = input_and_axis(g, c);
  c.require_rank(c.input_of(1, Bool), 1, 1);
  return take(g, x, nonzero_places(g, c, 1, min(g.shape(c.input(1))[0], g.shape(x)[axis])), axis);
}

// Of each row of keys. All three have the keys' shape.
struct Ranking {
  ValueId order;   // the keys' places, sorted
  ValueId starts;  // along `order`, 1 where a key differs from the one before it, and else 0
  ValueId ranks;   // for each key, how many distinct ones are smaller
};

Ranking rank_keys(Emitter& g, ValueId keys) {
  const Dims shape = g.shape(keys);
  const Dim& length = shape[1];
  const ValueId order = ir::sort(g, keys, length);
  const ValueId starts = g.compute(Int64, shape, [&](const At& at) {
    const auto sorted_key = [&](const Dim& place) {
      return at.load(keys, {at[0], at.load(order, {at[0], place}).as_index(length)});
    };
    const Expr key = sorted_key(at[1]), before = sorted_key(max(at[1] - 1, 0));
    const Expr repeats = is_float(key.type()) ? equal(key, before) | is_nan(before) : equal(key, before);
    const Expr is_first = at.less(at[1], 1);
    return is_first | !repeats;
  });
  const ValueId seen = ir::scan(g, Op::Add, starts), inverse = ir::sort(g, order, length);
  return {order, starts, g.compute(Int64, shape, [&](const At& at) {
            return at.load(seen, {at[0], at(inverse).as_index(length)}) - 1;
          })};
}

// Ranks the slices along `axis` in lexicographic order. Each round makes one key of the ranks of two.
Ranking rank_slices(Emitter& g, ValueId x, int axis) {
  const Dim length = g.shape(x)[axis];
  Dim width = product(joined(part(g.shape(x), 0, axis), part(g.shape(x), axis + 1)));
  if (width == 0) unsupported("slices with no elements are not supported");
  const DataType type = g.type(x) == Bool ? Int64 : compute_type(g.type(x));
  // Keys must be equal where the elements that are given back are, so both are rounded alike.
  g.graph().values[x].is_pinned |= g.type(x) == Float32;
  const ValueId columns = g.reshaped(g.move_axis(x, axis, g.rank(x) - 1), {width, length});
  Ranking ranking = rank_keys(g, g.each(type, columns, [&](Expr key) { return key.stored_as(g.type(x)); }));
  for (std::int64_t most = width.highest(); most > 1; most = ceil_div(most, 2)) {
    const Dim pairs = ceil_div(width, 2);
    ranking = rank_keys(g, g.compute(Int64, {pairs, length}, [&](const At& at) {
      const Expr major = at.load(ranking.ranks, {2 * at[0], at[1]}) * at.index(length);
      return major + at.load(ranking.ranks, {min(2 * at[0] + 1, width - 1), at[1]});
    }));
    width = pairs;
  }
  for (ValueId* value : {&ranking.order, &ranking.starts, &ranking.ranks}) {
    *value = g.compute(Int64, {length}, [&](const At& at) { return at.load_flat(*value, at[0]); });
  }
  return ranking;
}

Outputs unique(Emitter& g, Call& c) {
  const auto [x, axis] = input_and_axis(g, c);
  const Dim length = g.shape(x)[axis];
  const Ranking ranking = rank_slices(g, x, axis);
  const ValueId starts = list_groups(g, join_groups(g, ranking.starts, length));
  const Dim count = g.shape(starts)[0];
  ValueId firsts = take(g, ranking.order, starts), inverse = ranking.ranks;
  ValueId counts = g.compute(Int64, {count}, [&](const At& at) {
    const Expr next = at.load(starts, {min(at[0] + 1, count - 1)}), last = at.index(length);
    const Expr end = select(at.less(at[0] + 1, count), next, last);
    return end - at(starts);
  });
  if (!c.flag("sorted", true)) {
    const ValueId order = ir::sort(g, firsts, count);
    firsts = take(g, firsts, order);
    counts = take(g, counts, order);
    inverse = take(g, ir::sort(g, order, count), inverse);
  }
  return {take(g, x, firsts, axis), firsts, inverse, counts};
}

}  // namespace

Operators selection_operators() {
  static constexpr Operator kOperators[] = {
      {"Compress", 9, compress, "Sized by data"},
      {"NonZero", 9, non_zero, "Sized by data"},
      {"TopK", 1, top_k, "Sized by data unless K is known"},
      {"Unique", 11, unique, "Sized by data"},
  };
  return kOperators;
}

}  // namespace tare::onnx
