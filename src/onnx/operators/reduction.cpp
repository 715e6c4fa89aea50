#include <algorithm>
#include <limits>

#include "ir/routines/scan.h"
#include "onnx/import/operator_table.h"

namespace tare::onnx {
namespace {

// Reduces `axes` of `x` to size 1, in the type of `x`.
using Reducer = ValueId (*)(Emitter& g, ValueId x, const std::vector<int>& axes);

ValueId drop_unless_kept(Emitter& g, Call& c, ValueId reduced, const std::vector<int>& axes) {
  if (c.flag("keepdims", true)) return reduced;
  Dims shape;
  for (int axis = 0; axis < g.rank(reduced); ++axis) {
    if (std::ranges::count(axes, axis) == 0) shape.push_back(g.shape(reduced)[axis]);
  }
  return g.reshaped(reduced, shape);
}

template <Reducer reducer, int opset_of_axes_input = 18,
          ValueId (Call::*typed_input)(std::size_t) = &Call::numeric_input>
Outputs reduction(Emitter& g, Call& c) {
  const ValueId x = (c.*typed_input)(0);
  std::vector<int> axes =
      resolve_axes(c.attribute_or_input("axes", 1, opset_of_axes_input).value_or(Dims()), g.rank(x));
  if (!c.flag("noop_with_empty_axes") && axes.empty()) axes = axis_range(0, g.rank(x));
  std::ranges::sort(axes);
  return drop_unless_kept(g, c, reducer(g, x, axes), axes);
}

template <Op op>
ValueId plain(Emitter& g, ValueId x, const std::vector<int>& axes) {
  return g.reduce_axes(op, g.type(x), x, axes);
}

template <Op op>
ValueId extreme(Emitter& g, ValueId x, const std::vector<int>& axes) {
  if (g.type(x) != DataType::Bool) return plain<op>(g, x, axes);
  return g.cast(plain<op>(g, g.cast(x, DataType::UInt8), axes), DataType::Bool);
}

ValueId mean(Emitter& g, ValueId x, const std::vector<int>& axes) { return g.mean(x, axes, g.type(x)); }

Expr same(Expr x) { return x; }
Expr absolute(Expr x) { return apply(Op::Abs, x); }
Expr squared(Expr x) { return x * x; }
Expr real(Expr x) { return is_float(x.type()) ? x : x.to(DataType::Float64); }
Expr root(Expr x) { return apply(Op::Sqrt, real(x)); }
Expr logarithm(Expr x) { return apply(Op::Log, real(x)); }

template <Expr (*before)(Expr), Expr (*after)(Expr)>
ValueId sum_of(Emitter& g, ValueId x, const std::vector<int>& axes) {
  const ValueId terms = g.each(compute_type(g.type(x)), x, before);
  return g.each(g.type(x), g.reduce_over(Op::ReduceSum, terms, axes), after);
}

ValueId log_sum_exp(Emitter& g, ValueId input, const std::vector<int>& axes) {
  const ValueId x = is_float(g.type(input)) ? input : g.cast(input, DataType::Float64);
  const DataType working = compute_type(g.type(x));
  const ValueId shift = g.each(working, g.reduce_over(Op::ReduceMax, x, axes), [](Expr peak) {
    return select(absolute(peak) < std::numeric_limits<double>::infinity(), peak, 0.0);
  });
  const ValueId terms = g.compute(working, g.shape(x), [&](const At& at) {
    const Expr element = at(x);
    return apply(Op::Exp, element - at(shift));
  });
  const ValueId sum = g.reduce_over(Op::ReduceSum, terms, axes);
  return g.compute(g.type(input), g.shape(sum), [&](const At& at) {
    const Expr rest = logarithm(at(sum));
    return rest + at(shift);
  });
}

template <Op op>
Outputs arg_extreme(Emitter& g, Call& c) {
  const ValueId x = c.numeric_input(0);
  const int axis = c.axis(g.rank(x), 0);
  if (g.shape(x)[axis] == 0) invalid("axis {} is empty", axis);
  return drop_unless_kept(g, c, g.arg_extreme(op, x, axis, c.flag("select_last_index")), {axis});
}

template <Op op>
Outputs cumulative(Emitter& g, Call& c) {
  const ValueId x = c.numeric_input(0);
  const Dims shape = g.shape(x);
  const int axis = resolve_axis(c.known_dim(1).constant(), g.rank(x)), last = g.rank(x) - 1;
  const bool reverses = c.flag("reverse");
  const std::int64_t skipped = c.flag("exclusive") ? 1 : 0, length = shape[axis].highest();
  const auto mirrored = [&](const Dim& index) { return reverses ? shape[axis] - 1 - index : index; };
  const auto term = [&](const At& at, const Dim& index) {
    const Dims source = part(at.with(axis, mirrored(index - skipped)), 0, shape.size());
    const Expr is_inside = at.inside(source, shape);
    return select(is_inside, at.load(x, clamped(source, shape)), op == Op::ReduceProd ? 1.0 : 0.0);
  };
  // A short axis is cheaper as a window, which also fuses and takes part in shape arithmetic.
  constexpr std::int64_t kLongestWindow = 16;
  if (length <= kLongestWindow) {
    return g.combine(op, g.type(x), shape, {std::max<std::int64_t>(length, 1)},
                     [&](const At& at) { return term(at, mirrored(at[axis]) - at.position().back()); });
  }
  const ValueId terms =
      g.compute(compute_type(g.type(x)), shape, [&](const At& at) { return term(at, at[axis]); });
  const ValueId totals =
      g.move_axis(ir::scan(g, ir::combiner_of(op), g.move_axis(terms, axis, last)), last, axis);
  return g.cast(g.rearrange(totals, shape, [&](const At& at) { return at.with(axis, mirrored(at[axis])); }),
                g.type(x));
}

constexpr std::string_view kKnownAxes = "Known: axes";

}  // namespace

Operators reduction_operators() {
  static constexpr Operator kOperators[] = {
      {"ArgMax", 1, arg_extreme<Op::ReduceMax>},
      {"ArgMin", 1, arg_extreme<Op::ReduceMin>},
      {"CumProd", 26, cumulative<Op::ReduceProd>, "Known: axis"},
      {"CumSum", 11, cumulative<Op::ReduceSum>, "Known: axis"},
      {"ReduceL1", 1, reduction<sum_of<absolute, same>>, kKnownAxes},
      {"ReduceL2", 1, reduction<sum_of<squared, root>>, kKnownAxes},
      {"ReduceLogSum", 1, reduction<sum_of<same, logarithm>>, kKnownAxes},
      {"ReduceLogSumExp", 1, reduction<log_sum_exp>, kKnownAxes},
      {"ReduceMax", 1, reduction<extreme<Op::ReduceMax>, 18, &Call::input>, kKnownAxes},
      {"ReduceMean", 1, reduction<mean>, kKnownAxes},
      {"ReduceMin", 1, reduction<extreme<Op::ReduceMin>, 18, &Call::input>, kKnownAxes},
      {"ReduceProd", 1, reduction<plain<Op::ReduceProd>>, kKnownAxes},
      {"ReduceSum", 1, reduction<plain<Op::ReduceSum>, 13>, kKnownAxes},
      {"ReduceSumSquare", 1, reduction<sum_of<squared, same>>, kKnownAxes},
  };
  return kOperators;
}

}  // namespace tare::onnx
