#include <algorithm>

#include "ir/core/indexing.h"
#include "onnx/import/operator_table.h"
#include "onnx/operators/common/window.h"

namespace tare::onnx {
namespace {

// A window over the spatial axes of one input.
class Pool {
 public:
  Pool(Emitter& g, Call& c, ValueId x) : g_(g), x_(x), input_(part(g.shape(x), 2)) {
    c.require_rank(x, 3);
    c.required<Integers>("kernel_shape");
    if (product(input_) == 0) invalid("it pools an input with no positions");
    window_ = read_window(c, read_list(c, "kernel_shape", input_.size(), 1), input_, c.flag("ceil_mode"));
    for (Dim& size : window_.output) size = g.at_least(size, 0);
    for (const Dim& size : input_) g.at_least(size, 1);
    shape_ = joined(part(g.shape(x), 0, 2), window_.output);
  }

  ValueId combine(Op reduction, DataType type, const Formula& formula) const {
    return g_.combine(reduction, type, shape_, {window_.kernel.begin(), window_.kernel.end()}, formula);
  }

  // These three are for combine()'s formula.
  Dims source(const At& at) const {
    return window_.source(part(at.position(), 2, shape_.size()), part(at.position(), shape_.size()));
  }
  Expr nearest(const At& at) const {
    return at.load(x_, joined({at[0], at[1]}, clamped(source(at), input_)));
  }
  Expr or_outside(const At& at, Expr value, const Operand& padding) const {
    return select(at.inside(source(at), input_), value, padding);
  }

  // Whether the element nearest to any padding lies in the same window.
  bool padding_can_repeat_edge() const {
    for (std::size_t axis = 0; axis < input_.size(); ++axis) {
      const Dim widest = max(window_.pads_before[axis], window_.pads_after[axis]);
      if (window_.dilations[axis] != 1 || !always_less(widest, window_.kernel[axis])) return false;
    }
    return true;
  }

  // How many of a window's elements lie in the input, or in the padded input.
  Dim count(const At& at, bool counts_padding) const {
    const Dims starts = window_.source(part(at.position(), 2), Dims(input_.size(), 0));
    Dim count = 1;
    for (std::size_t axis = 0; axis < input_.size(); ++axis) {
      const Dim end = input_[axis] + (counts_padding ? window_.pads_after[axis] : 0);
      const Dim first = counts_padding ? 0 : max(ceil_div(-starts[axis], window_.dilations[axis]), 0);
      count *= min(ceil_div(end - starts[axis], window_.dilations[axis]), window_.kernel[axis]) - first;
    }
    return count;
  }

  // The offset in the whole input of the element at source().
  Dim offset(const At& at, bool is_column_major) const {
    Dims position = source(at), extents = input_;
    if (is_column_major) {
      std::ranges::reverse(position);
      std::ranges::reverse(extents);
    }
    return ir::flatten(joined({at[0], at[1]}, position), joined(part(shape_, 0, 2), extents));
  }

 private:
  Emitter& g_;
  ValueId x_;
  Dims input_, shape_;
  Window window_;
};

Outputs max_pool(Emitter& g, Call& c) {
  const ValueId x = c.numeric_input(0);
  const DataType type = g.type(x);
  const Pool pool(g, c, x);
  const bool is_column_major = c.flag("storage_order");
  const ValueId y = pool.combine(Op::ReduceMax, type, [&](const At& at) {
    const Expr element = pool.nearest(at);
    if (pool.padding_can_repeat_edge()) return element;
    return pool.or_outside(at, element,
                           at.constant(type, ir::identity_of(Op::ReduceMax, compute_type(type))));
  });
  if (!c.wants_output(1)) return y;
  const ValueId indices = pool.combine(Op::ReduceMin, DataType::Int64, [&](const At& at) {
    const Expr element = pool.nearest(at), none = at.index(product(g.shape(x)));
    const Expr offset = at.index(pool.offset(at, is_column_major));
    const Expr is_largest = equal(element, at.load(y, part(at.position(), 0, g.rank(y))));
    return pool.or_outside(at, select(is_largest | is_nan(element), offset, none), none);
  });
  return {y, indices};
}

Outputs average_pool(Emitter& g, Call& c) {
  const ValueId x = c.float_input(0);
  const Pool pool(g, c, x);
  const bool counts_padding = c.flag("count_include_pad");
  const ValueId sum = pool.combine(Op::ReduceSum, compute_type(g.type(x)),
                                   [&](const At& at) { return pool.or_outside(at, pool.nearest(at), 0.0); });
  return g.compute(g.type(x), g.shape(sum), [&](const At& at) {
    const Expr total = at(sum);
    return total / at.index(max(pool.count(at, counts_padding), 1)).to(total.type());
  });
}

Expr lp_term(Expr x, std::int64_t p) { return power(apply(Op::Abs, x), static_cast<double>(p)); }

ValueId lp_root(Emitter& g, DataType type, ValueId sum, std::int64_t p) {
  return g.each(type, sum, [&](Expr x) { return power(x, 1 / static_cast<double>(p)); });
}

Outputs lp_pool(Emitter& g, Call& c) {
  const ValueId x = c.float_input(0);
  const Pool pool(g, c, x);
  const std::int64_t p = c.positive("p", 2);
  const ValueId sum = pool.combine(Op::ReduceSum, compute_type(g.type(x)), [&](const At& at) {
    return pool.or_outside(at, lp_term(pool.nearest(at), p), 0.0);
  });
  return lp_root(g, g.type(x), sum, p);
}

std::vector<int> spatial_axes(Emitter& g, Call& c) {
  c.require_rank(c.float_input(0), 2);
  return axis_range(2, g.rank(c.input(0)));
}

Outputs global_average_pool(Emitter& g, Call& c) {
  return g.mean(c.input(0), spatial_axes(g, c), g.type(c.input(0)));
}

Outputs global_max_pool(Emitter& g, Call& c) {
  return g.reduce_axes(Op::ReduceMax, g.type(c.input(0)), c.input(0), spatial_axes(g, c));
}

Outputs global_lp_pool(Emitter& g, Call& c) {
  const ValueId x = c.float_input(0);
  const std::int64_t p = c.positive("p", 2);
  const ValueId terms = g.each(compute_type(g.type(x)), x, [&](Expr element) { return lp_term(element, p); });
  return lp_root(g, g.type(x), g.reduce_over(Op::ReduceSum, terms, spatial_axes(g, c)), p);
}

}  // namespace

Operators pool_operators() {
  static constexpr Operator kOperators[] = {
      {"AveragePool", 7, average_pool},
      {"GlobalAveragePool", 1, global_average_pool},
      {"GlobalLpPool", 2, global_lp_pool},
      {"GlobalMaxPool", 1, global_max_pool},
      {"LpPool", 2, lp_pool},
      {"MaxPool", 1, max_pool},
  };
  return kOperators;
}

}  // namespace tare::onnx
