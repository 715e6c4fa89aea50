#include "ir/op.h"

#include <array>
#include <limits>

namespace tare::ir {
namespace {

// In the order of Op.
constexpr std::array kNames{
    "constant", "index", "load",       "result",      "as_index",    "convert",   "narrow", "neg",
    "abs",      "not",   "floor",      "ceil",        "round",       "sqrt",      "exp",    "log",
    "erf",      "tanh",  "sigmoid",    "gelu",        "gelu_tanh",   "sin",       "cos",    "tan",
    "asin",     "acos",  "atan",       "sinh",        "cosh",        "asinh",     "acosh",  "atanh",
    "add",      "sub",   "mul",        "div",         "rem",         "pow",       "min",    "max",
    "and",      "or",    "xor",        "shift_left",  "shift_right", "equal",     "less",   "less_equal",
    "select",   "check", "reduce_sum", "reduce_prod", "reduce_min",  "reduce_max"};
static_assert(kNames.size() == static_cast<std::size_t>(Op::ReduceMax) + 1);

}  // namespace

std::string_view name_of(Op op) { return kNames.at(static_cast<std::size_t>(op)); }

int arity(Op op) {
  if (op <= Op::Result) return 0;
  if (op == Op::Select || op == Op::Check) return 3;
  return op >= Op::Add && op <= Op::LessEqual ? 2 : 1;
}

int cost_of(Op op) {
  if (op <= Op::Result) return 0;
  if (op == Op::Pow || (op >= Op::Exp && op <= Op::Atanh)) return 16;
  return op == Op::Div || op == Op::Rem || op == Op::Sqrt ? 8 : 1;
}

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
