// The reference meaning of scalar operations.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>

#include "base/error.h"
#include "base/float16.h"
#include "base/float8.h"
#include "ir/core/op.h"

namespace tare::ir {
namespace {

double apply_real(Op op, double a, double b) {
  switch (op) {
    case Op::Neg: return -a;
    case Op::Abs: return std::fabs(a);
    case Op::Floor: return std::floor(a);
    case Op::Ceil: return std::ceil(a);
    case Op::Round: return std::nearbyint(a);
    case Op::Sqrt: return std::sqrt(a);
    case Op::Exp: return std::exp(a);
    case Op::Log: return std::log(a);
    case Op::Erf: return std::erf(a);
    case Op::Tanh: return std::tanh(a);
    case Op::Sigmoid: return 1 / (1 + std::exp(-a));
    case Op::Gelu: return 0.5 * a * std::erfc(-a / std::numbers::sqrt2);
    case Op::GeluTanh:
      return 0.5 * a * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (a + 0.044715 * a * a * a)));
    case Op::Sin: return std::sin(a);
    case Op::Cos: return std::cos(a);
    case Op::Tan: return std::tan(a);
    case Op::Asin: return std::asin(a);
    case Op::Acos: return std::acos(a);
    case Op::Atan: return std::atan(a);
    case Op::Sinh: return std::sinh(a);
    case Op::Cosh: return std::cosh(a);
    case Op::Asinh: return std::asinh(a);
    case Op::Acosh: return std::acosh(a);
    case Op::Atanh: return std::atanh(a);
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return a * b;
    case Op::Div: return a / b;
    case Op::Rem: return std::fmod(a, b);
    case Op::Pow: return std::pow(a, b);
    case Op::Min: return a < b || std::isnan(a) ? a : b;
    case Op::Max: return a > b || std::isnan(a) ? a : b;
    default: fail_invariant("the operation is defined on floats");
  }
}

template <class Integer>
std::uint64_t power(Integer base, Integer exponent) {
  if constexpr (std::is_signed_v<Integer>) {
    if (exponent < 0 && base != 1 && base != -1) return 0;
  }
  std::uint64_t result = 1, square = base;
  for (std::uint64_t bits = exponent; bits != 0; bits >>= 1, square *= square) {
    if (bits & 1) result *= square;
  }
  return result;
}

template <class Integer>
std::uint64_t apply_integer(Op op, Integer a, Integer b) {
  const std::uint64_t x = a, y = b;
  // INT64_MIN / -1 traps.
  const bool by_minus_one = std::is_signed_v<Integer> && y == ~std::uint64_t{0};
  switch (op) {
    case Op::Neg: return -x;
    case Op::Abs: return a > 0 ? x : -x;
    case Op::Not: return ~x;
    case Op::Add: return x + y;
    case Op::Sub: return x - y;
    case Op::Mul: return x * y;
    case Op::Div: return b == 0 ? 0 : by_minus_one ? -x : a / b;
    case Op::Rem: return b == 0 || by_minus_one ? 0 : a % b;
    case Op::Pow: return power(a, b);
    case Op::Min: return a < b ? a : b;
    case Op::Max: return a > b ? a : b;
    case Op::And: return x & y;
    case Op::Or: return x | y;
    case Op::Xor: return x ^ y;
    case Op::ShiftLeft: return y < 64 ? x << y : 0;
    case Op::ShiftRight: return y < 64 ? x >> y : 0;
    default: fail_invariant("the operation is defined on integers");
  }
}

template <class Number>
Scalar compare(Op op, Number a, Number b) {
  return {.integer = op == Op::Equal ? a == b : op == Op::Less ? a < b : a <= b};
}

template <class Integer>
Scalar saturate(double value) {
  using Limits = std::numeric_limits<Integer>;
  if (std::isnan(value)) return {};
  if (value <= static_cast<double>(Limits::min()))
    return {.integer = static_cast<std::int64_t>(Limits::min())};
  if (value >= static_cast<double>(Limits::max()))
    return {.integer = static_cast<std::int64_t>(Limits::max())};
  return {.integer = static_cast<std::int64_t>(static_cast<Integer>(value))};
}

template <class Stored>
Stored read(const std::byte* element) {
  Stored value;
  std::memcpy(&value, element, sizeof value);
  return value;
}

template <class Stored, class Number>
void write(std::byte* element, Number value) {
  const auto stored = static_cast<Stored>(value);
  std::memcpy(element, &stored, sizeof stored);
}

}  // namespace

Scalar apply(Op op, DataType type, Scalar a, Scalar b) {
  if (is_float(type)) {
    if (is_comparison(op)) return compare(op, a.real, b.real);
    const double result = apply_real(op, a.real, b.real);
    return {.real = type == DataType::Float32 ? static_cast<float>(result) : result};
  }
  if (type == DataType::UInt64) {
    if (is_comparison(op)) return compare<std::uint64_t>(op, a.integer, b.integer);
    return {.integer = static_cast<std::int64_t>(apply_integer<std::uint64_t>(op, a.integer, b.integer))};
  }
  if (is_comparison(op)) return compare(op, a.integer, b.integer);
  const auto result = static_cast<std::int64_t>(apply_integer(op, a.integer, b.integer));
  if (type != DataType::Bool) return {.integer = result};
  return {.integer = op == Op::Not ? a.integer == 0 : result != 0};
}

Scalar convert(Scalar value, DataType from, DataType to) {
  if (to == DataType::Bool) return {.integer = is_float(from) ? value.real != 0 : value.integer != 0};
  if (!is_float(to)) {
    if (!is_float(from)) return value;
    return to == DataType::UInt64 ? saturate<std::uint64_t>(value.real) : saturate<std::int64_t>(value.real);
  }
  const auto round = [to](auto number) -> Scalar {
    return {.real = to == DataType::Float32 ? static_cast<float>(number) : static_cast<double>(number)};
  };
  if (is_float(from)) return round(value.real);
  return from == DataType::UInt64 ? round(static_cast<std::uint64_t>(value.integer)) : round(value.integer);
}

Scalar narrow(Scalar value, DataType stored) {
  std::byte element[8] = {};
  write_scalar(element, stored, value);
  return read_scalar(element, stored);
}

Scalar narrow(Scalar value, DataType from, DataType stored) {
  if (!is_float(from) || is_float(stored)) return narrow(value, stored);
  if (std::isnan(value.real)) return {};
  return {.real =
              std::clamp<double>(std::nearbyint(value.real), lowest_of(stored), highest_of(stored)) + 0.0};
}

Scalar read_scalar(const std::byte* element, DataType stored) {
  if (is_float8(stored)) return {.real = float8_to_float(read<std::uint8_t>(element), stored)};
  switch (stored) {
    case DataType::Float32: return {.real = read<float>(element)};
    case DataType::Float64: return {.real = read<double>(element)};
    case DataType::Float16: return {.real = half_to_float(read<std::uint16_t>(element))};
    case DataType::BFloat16: return {.real = bfloat_to_float(read<std::uint16_t>(element))};
    case DataType::Bool: return {.integer = read<std::uint8_t>(element) != 0};
    case DataType::UInt4:
    case DataType::UInt8: return {.integer = read<std::uint8_t>(element)};
    case DataType::Int4:
    case DataType::Int8: return {.integer = read<std::int8_t>(element)};
    case DataType::UInt16: return {.integer = read<std::uint16_t>(element)};
    case DataType::Int16: return {.integer = read<std::int16_t>(element)};
    case DataType::UInt32: return {.integer = read<std::uint32_t>(element)};
    case DataType::Int32: return {.integer = read<std::int32_t>(element)};
    default: return {.integer = read<std::int64_t>(element)};
  }
}

void write_scalar(std::byte* element, DataType stored, Scalar value) {
  if (is_float8(stored))
    return write<std::uint8_t>(element, float_to_float8(static_cast<float>(value.real), stored));
  switch (stored) {
    case DataType::Float32: return write<float>(element, value.real);
    case DataType::Float64: return write<double>(element, value.real);
    case DataType::Float16:
      return write<std::uint16_t>(element, float_to_half(static_cast<float>(value.real)));
    case DataType::BFloat16:
      return write<std::uint16_t>(element, float_to_bfloat(static_cast<float>(value.real)));
    case DataType::Bool: return write<std::uint8_t>(element, value.integer != 0);
    case DataType::UInt4: return write<std::uint8_t>(element, value.integer & 15);
    case DataType::Int4: return write<std::int8_t>(element, ((value.integer & 15) ^ 8) - 8);
    case DataType::UInt8:
    case DataType::Int8: return write<std::uint8_t>(element, value.integer);
    case DataType::UInt16:
    case DataType::Int16: return write<std::uint16_t>(element, value.integer);
    case DataType::UInt32:
    case DataType::Int32: return write<std::uint32_t>(element, value.integer);
    default: return write<std::int64_t>(element, value.integer);
  }
}

}  // namespace tare::ir
