#pragma once

#include "tare/types.h"

namespace tare {

using detail::kElementTypes, detail::traits_of, detail::TypeKind, detail::TypeTraits;

constexpr bool is_float(DataType type) { return traits_of(type).kind == TypeKind::Float; }
constexpr bool is_half(DataType type) { return is_float(type) && traits_of(type).bits == 16; }
constexpr bool is_float8(DataType type) { return is_float(type) && traits_of(type).bits == 8; }
constexpr bool is_signed_integer(DataType type) { return traits_of(type).kind == TypeKind::Signed; }
constexpr bool is_integer(DataType type) {
  return is_signed_integer(type) || traits_of(type).kind == TypeKind::Unsigned;
}

// The types of a quantised tensor's codes.
constexpr bool is_narrow(DataType type) { return size_of(type) == 1 && type != DataType::Bool; }

// A byte holds each element, until the last passes pack constants two to a byte.
constexpr bool is_4_bit(DataType type) { return traits_of(type).bits == 4; }

// Of an integer type of up to 32 bits.
constexpr std::int64_t highest_of(DataType type) {
  return (std::int64_t{1} << (traits_of(type).bits - (is_signed_integer(type) ? 1 : 0))) - 1;
}
constexpr std::int64_t lowest_of(DataType type) {
  return is_signed_integer(type) ? -highest_of(type) - 1 : 0;
}

// The type that expressions use for a stored type: Float32, Float64, Int64, UInt64 or Bool.
constexpr DataType compute_type(DataType stored) { return traits_of(stored).computed_as; }

}  // namespace tare
