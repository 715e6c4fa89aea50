#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "base/data_type.h"
#include "base/scalar_ops.h"

namespace tare::ir {

// What the passes and the targets need to know of an operation.
enum OpTrait : unsigned {
  kFloatOnly = 1,
  kCompares = 2,    // the result is a Bool
  kReduces = 4,     // over the reduced axes of a Reduce node
  kSteps = 8,       // an error in an operand's last place may change the result wholly
  kKeepsSize = 16,  // the result fits a 16-bit float about where the operand does
  kGrows = 32,      // the result may overflow one, whatever the operand
  kQuick = 64,      // a GPU has a quicker form, good to 16 bits
  kClose = 128,     // and one between the two, for the result of a TF32 product
};

#define TARE_ENUMERATOR(name, ...) name,
enum class Op : std::uint8_t { TARE_IR_ONLY_OPS(TARE_ENUMERATOR) TARE_SCALAR_OPS(TARE_ENUMERATOR) };
#undef TARE_ENUMERATOR

struct OpInfo {
  std::string_view name;
  int arity, cost;
  unsigned traits;
};

#define TARE_ROW(name, ...) {__VA_ARGS__},
inline constexpr OpInfo kOps[] = {TARE_IR_ONLY_OPS(TARE_ROW) TARE_SCALAR_OPS(TARE_ROW)};
#undef TARE_ROW

constexpr const OpInfo& info_of(Op op) { return kOps[static_cast<int>(op)]; }
constexpr std::string_view name_of(Op op) { return info_of(op).name; }
constexpr int arity(Op op) { return info_of(op).arity; }
constexpr int cost_of(Op op) { return info_of(op).cost; }
constexpr bool has(Op op, OpTrait trait) { return (info_of(op).traits & trait) != 0; }
constexpr bool is_reduction(Op op) { return has(op, kReduces); }
constexpr bool is_comparison(Op op) { return has(op, kCompares); }
constexpr bool needs_float(Op op) { return has(op, kFloatOnly); }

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
// Floats truncate and saturate to integers, and NaN gives 0. To Bool is "not zero".
Scalar convert(Scalar value, DataType from, DataType to);
Scalar narrow(Scalar value, DataType stored);
// The meaning of Narrow, on an operand of type `from`.
Scalar narrow(Scalar value, DataType from, DataType stored);

// One stored element, at any alignment, to and from its compute type.
Scalar read_scalar(const std::byte* element, DataType stored);
void write_scalar(std::byte* element, DataType stored, Scalar value);

}  // namespace tare::ir
