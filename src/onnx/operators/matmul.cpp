#include "onnx/import/operator_table.h"

namespace tare::onnx {
namespace {

Outputs matmul(Emitter& g, Call& c) {
  const ValueId a = c.numeric_input(0), b = c.input_of(1, g.type(a));
  return g.numpy_matmul(a, b);
}

Outputs gemm(Emitter& g, Call& c) {
  const DataType type = g.type(c.numeric_input(0));
  const auto operand = [&](std::size_t k, std::string_view transposes) {
    const ValueId matrix = c.input_of(k, type);
    c.require_rank(matrix, 2, 2);
    return c.flag(transposes) ? g.transpose(matrix, {1, 0}) : matrix;
  };
  const ValueId a = operand(0, "transA"), b = operand(1, "transB");
  const ValueId y = g.matrix_product(a, b);
  const double alpha = c.real("alpha", 1), beta = c.real("beta", 1);
  if (c.has_input(2)) c.require_broadcast(c.input_of(2, type), g.shape(y));
  const bool adds = c.has_input(2) && beta != 0;
  if (alpha == 1 && !adds) return y;
  const DataType working = is_float(type) || (alpha == 1 && beta == 1) ? type : DataType::Float64;
  return g.compute(type, g.shape(y), [&](const At& at) {
    const Expr scaled = at(y).to(working) * alpha;
    return adds ? scaled + at(c.input(2)).to(working) * beta : scaled;
  });
}

// By Gaussian elimination with partial pivoting. Each round leaves a matrix that is one smaller.
Outputs determinant(Emitter& g, Call& c) {
  constexpr std::int64_t kLargest = 64;
  const ValueId x = c.float_input(0);
  c.require_rank(x, 2);
  const Dims batch = part(g.shape(x), 0, g.rank(x) - 2);
  const Dim side = g.shape(x).back(), count = product(batch);
  c.require_shape(x, joined(batch, {side, side}));
  if (!side.is_constant() || side.constant() > kLargest)
    unsupported("a side of {} is not supported; it must be fixed, and at most {}", side.text(), kLargest);

  // Float64 keeps the factors in range, and out of reach of --precision.
  constexpr DataType kWorking = DataType::Float64;
  ValueId matrix = g.reshaped(g.cast(x, kWorking), {count, side, side});
  ValueId result = g.compute(kWorking, {count}, [](const At& at) { return at.number(kWorking, 1); });
  for (std::int64_t size = side.constant(); size > 0; --size) {
    const ValueId heights = g.compute(kWorking, {count, size}, [&](const At& at) {
      return apply(Op::Abs, at.load(matrix, {at[0], at[1], 0}));
    });
    const ValueId pivot_rows = g.arg_extreme(Op::ReduceMax, heights, 1, false);
    result = g.compute(kWorking, {count}, [&](const At& at) {
      const Expr row = at.load_flat(pivot_rows, at[0]),
                 pivot = at.load(matrix, {at[0], row.as_index(size), 0});
      const Expr negated = -pivot, factor = select(equal(row, 0.0), pivot, negated);
      return factor * at(result);
    });
    matrix = g.compute(kWorking, {count, size - 1, size - 1}, [&](const At& at) {
      const Expr pivot_row = at.load_flat(pivot_rows, at[0]), own = at.index(at[1] + 1);
      const Dim top = pivot_row.as_index(size), row = select(equal(own, pivot_row), 0.0, own).as_index(size);
      const Expr pivot = at.load(matrix, {at[0], top, 0}), ratio = at.load(matrix, {at[0], row, 0}) / pivot;
      const Expr multiple = select(equal(pivot, 0.0), 0.0, ratio);
      const Expr removed = multiple * at.load(matrix, {at[0], top, at[2] + 1});
      return at.load(matrix, {at[0], row, at[2] + 1}) - removed;
    });
  }
  return g.reshaped(g.cast(result, g.type(x)), batch);
}

}  // namespace

Operators matmul_operators() {
  static constexpr Operator kOperators[] = {
      {"Det", 11, determinant, "Up to 64 x 64"},
      {"Gemm", 7, gemm},
      {"MatMul", 1, matmul},
  };
  return kOperators;
}

}  // namespace tare::onnx
