#include "ir/core/op.h"

#include <limits>

namespace tare::ir {

Op combiner_of(Op reduction) {
  switch (reduction) {
    case Op::ReduceSum: return Op::Add;
    case Op::ReduceProd: return Op::Mul;
    case Op::ReduceMin: return Op::Min;
    default: return Op::Max;
  }
}

Scalar identity_of(Op reduction, DataType type) {
  if (reduction == Op::ReduceSum) return {};
  if (reduction == Op::ReduceProd) return convert({.integer = 1}, DataType::Int64, type);
  const bool is_min = reduction == Op::ReduceMin;
  if (type == DataType::Bool) return {.integer = is_min ? 1 : 0};
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  return convert({.real = is_min ? kInfinity : -kInfinity}, DataType::Float64, type);
}

}  // namespace tare::ir
