#include "onnx/shapes/real_size.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/dim_table.h"

namespace tare::onnx {
namespace {

Dim on_host(FloatOp op, const Dim& a, const Dim& b, std::int64_t low = INT64_MIN,
            std::int64_t high = INT64_MAX) {
  if (a.is_constant() && b.is_constant()) return apply(op, a.constant(), b.constant());
  return Dim::of(Atom{Atom::Kind::Float, static_cast<int>(op), a, b, low, high});
}

// Each operation is monotonic in either operand, so its extremes lie at the corners.
RealSize computed(FloatOp op, const RealSize& a, const RealSize& b = RealSize::of(0.0)) {
  RealSize result{on_host(op, a.bits, b.bits), INFINITY, -INFINITY};
  for (const double x : {a.low, a.high}) {
    for (const double y : {b.low, b.high}) {
      const auto corner =
          std::bit_cast<double>(apply(op, std::bit_cast<std::int64_t>(x), std::bit_cast<std::int64_t>(y)));
      result.low = std::min(result.low, corner);
      result.high = std::max(result.high, corner);
    }
  }
  return result;
}

RealSize negated(const RealSize& value) { return computed(FloatOp::Mul, value, RealSize::of(-1.0)); }

// With the bounds that it really reaches, where those can be found.
Dim integer_of(FloatOp op, const Dim& a, const Dim& b, std::int64_t low, std::int64_t high) {
  const Dim loose = on_host(op, a, b, low, high);
  std::swap(low, high);
  const bool saw_all = for_all_values(loose, [&](std::span<const std::int64_t> values) {
    low = std::min(low, std::ranges::min(values));
    high = std::max(high, std::ranges::max(values));
    return true;
  });
  return saw_all ? on_host(op, a, b, low, high) : loose;
}

}  // namespace

RealSize RealSize::of(double constant) { return {std::bit_cast<std::int64_t>(constant), constant, constant}; }

RealSize RealSize::of(const Dim& integer) {
  return {on_host(FloatOp::FromInteger, integer, 0), static_cast<double>(integer.lowest()),
          static_cast<double>(integer.highest())};
}

std::optional<RealSize> rounded_to(DataType type, const RealSize& value) {
  const RealSize result = type == DataType::Float32 ? computed(FloatOp::ToSingle, value) : value;
  return std::isfinite(result.low) && std::isfinite(result.high) ? std::optional(result) : std::nullopt;
}

std::optional<RealSize> apply(ir::Op op, DataType type, const RealSize& a, const RealSize& b) {
  switch (op) {
    case ir::Op::Neg: return negated(a);
    case ir::Op::Abs: return computed(FloatOp::Max, a, negated(a));
    case ir::Op::Floor: return computed(FloatOp::Floor, a);
    case ir::Op::Ceil: return negated(computed(FloatOp::Floor, negated(a)));
    case ir::Op::Round: return computed(FloatOp::Round, a);
    case ir::Op::Min: return computed(FloatOp::Min, a, b);
    case ir::Op::Max: return computed(FloatOp::Max, a, b);
    case ir::Op::Add: return rounded_to(type, computed(FloatOp::Add, a, b));
    case ir::Op::Sub: return rounded_to(type, computed(FloatOp::Add, a, negated(b)));
    case ir::Op::Mul: return rounded_to(type, computed(FloatOp::Mul, a, b));
    case ir::Op::Div:
      return b.low > 0 || b.high < 0 ? rounded_to(type, computed(FloatOp::Div, a, b)) : std::nullopt;
    case ir::Op::Sqrt: return a.low >= 0 ? rounded_to(type, computed(FloatOp::Sqrt, a)) : std::nullopt;
    default: return std::nullopt;
  }
}

Dim is_less(const RealSize& a, const RealSize& b) { return integer_of(FloatOp::Less, a.bits, b.bits, 0, 1); }

std::optional<Dim> truncated(const RealSize& value) {
  if (!(value.low > -0x1p60 && value.high < 0x1p60)) return std::nullopt;
  return integer_of(FloatOp::ToInteger, value.bits, 0, static_cast<std::int64_t>(value.low),
                    static_cast<std::int64_t>(value.high));
}

}  // namespace tare::onnx
