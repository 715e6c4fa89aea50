#include "onnx/import/expr.h"

#include <cmath>

namespace tare::onnx {
namespace {

Expr resolve(const Operand& operand, const Operand& other) {
  if (const Expr* expr = std::get_if<Expr>(&operand)) return *expr;
  return std::get<Expr>(other).like(std::get<double>(operand));
}

}  // namespace

Expr Expr::stored_as(DataType stored) const {
  const Expr converted = to(stored);
  if (compute_type(stored) == stored) return converted;
  return {*body_, body_->narrow(converted.ref(), stored)};
}

Expr apply(Op op, Expr x) { return {x.body(), x.body().apply(op, x.ref())}; }

Expr apply(Op op, const Operand& a, const Operand& b) {
  const Expr left = resolve(a, b), right = resolve(b, a);
  return {left.body(), left.body().apply(op, left.ref(), right.ref())};
}

Expr select(Expr condition, const Operand& yes, const Operand& no) {
  const Expr first = resolve(yes, no), second = resolve(no, yes);
  return {condition.body(), condition.body().select(condition.ref(), first.ref(), second.ref())};
}

Expr fold(Op op, std::span<const Expr> operands) {
  Expr total = operands.front();
  for (const Expr& operand : operands.subspan(1)) total = apply(op, total, operand);
  return total;
}

Expr power(Expr x, double exponent) {
  constexpr double kMostFactors = 8;
  if (exponent != std::floor(exponent) || std::abs(exponent) > kMostFactors)
    return apply(Op::Pow, x, exponent);
  if (exponent < 0) return is_float(x.type()) ? 1 / power(x, -exponent) : apply(Op::Pow, x, exponent);
  if (exponent == 0) return x.like(1);
  Expr result = x;
  for (int factors = 1; factors < exponent; ++factors) result = result * x;
  return result;
}

Dims At::with(std::size_t axis, const Dim& index) const {
  Dims changed = position_;
  changed.at(axis) = index;
  return changed;
}

Expr At::inside(std::span<const Dim> position, std::span<const Dim> extents) const {
  std::optional<Expr> all;
  const auto require_less = [&](const Dim& a, const Dim& b) {
    if (!always_less(a, b)) all = all ? *all & less(a, b) : less(a, b);
  };
  for (std::size_t axis = 0; axis < position.size(); ++axis) {
    require_less(-1, position[axis]);
    require_less(position[axis], extents[axis]);
  }
  return all ? *all : number(DataType::Bool, 1);
}

}  // namespace tare::onnx
