#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "base/data_type.h"

namespace tare::ir {

// Scalar operations. Operands and results have compute types (see compute_type()), and the operands of
// arithmetic share one type. Integers wrap.
enum class Op : std::uint8_t {
  // Leaves.
  Constant,
  Index,   // Instr::index, as an Int64
  Load,    // element Instr::index of Instr::source, always in bounds
  Result,  // what the node's Matmul, Conv or Attention gives at this position

  AsIndex,  // an Int64 clamped to [0, Instr::index), for later indices to use as a computed variable
  Convert,  // to Instr::type. Floats truncate and saturate to integers, NaN gives 0; to Bool is "not zero"
  Narrow,   // rounds or wraps as if stored as Instr::narrow and loaded again

  Neg,
  Abs,
  Not,  // logical for Bool, bitwise for integers, as are And, Or and Xor

  // Floats only.
  Floor,
  Ceil,
  Round,  // ties to even
  Sqrt,
  Exp,
  Log,
  Erf,
  Tanh,
  Sigmoid,
  Gelu,
  GeluTanh,
  Sin,
  Cos,
  Tan,
  Asin,
  Acos,
  Atan,
  Sinh,
  Cosh,
  Asinh,
  Acosh,
  Atanh,

  Add,
  Sub,
  Mul,
  Div,  // integers truncate, and x / 0 is 0
  Rem,  // has the dividend's sign; for integers x % 0 is 0
  Pow,  // for integers a negative exponent gives 0, unless the base is 1 or -1
  Min,  // NaN wins, as in Max, ReduceMin and ReduceMax
  Max,
  And,
  Or,
  Xor,
  ShiftLeft,  // logical; by a count outside [0, 64) both shifts give 0
  ShiftRight,

  Equal,
  Less,
  LessEqual,

  Select,  // operand 0 ? operand 1 : operand 2

  // Whether Int64 operand 0 lies in [operand 1, operand 2]. If not, the run fails at Instr::site. It is never
  // dead code. isolate_checks() moves each into a Check node before anything is fused.
  Check,

  // Over the reduced axes of a Reduce node.
  ReduceSum,
  ReduceProd,
  ReduceMin,
  ReduceMax,
};

std::string_view name_of(Op op);
int arity(Op op);
// Roughly, in additions.
int cost_of(Op op);

constexpr bool is_reduction(Op op) { return op >= Op::ReduceSum; }
constexpr bool is_comparison(Op op) { return op >= Op::Equal && op <= Op::LessEqual; }
constexpr bool needs_float(Op op) { return op >= Op::Floor && op <= Op::Atanh; }

// A value of a compute type: floats use `real`; integers and Bool use `integer`. The other member is 0.
struct Scalar {
  double real = 0;
  std::int64_t integer = 0;
};

// The operation with which a reduction combines two values, and the value that it starts from.
Op combiner_of(Op reduction);
Scalar identity_of(Op reduction, DataType type);

// The reference meaning of Neg to LessEqual, on operands of `type`. Unary operations ignore `b`.
Scalar apply(Op op, DataType type, Scalar a, Scalar b = {});
Scalar convert(Scalar value, DataType from, DataType to);
Scalar narrow(Scalar value, DataType stored);

// One stored element, at any alignment, to and from its compute type.
Scalar read_scalar(const std::byte* element, DataType stored);
void write_scalar(std::byte* element, DataType stored, Scalar value);

}  // namespace tare::ir
