#pragma once

#include "tare/types.h"

namespace tare {

using detail::kElementTypes, detail::traits_of, detail::TypeKind, detail::TypeTraits;

constexpr bool is_float(DataType type) { return traits_of(type).kind == TypeKind::Float; }
constexpr bool is_half(DataType type) { return is_float(type) && traits_of(type).bits == 16; }
constexpr bool is_signed_integer(DataType type) { return traits_of(type).kind == TypeKind::Signed; }
constexpr bool is_integer(DataType type) {
  return is_signed_integer(type) || traits_of(type).kind == TypeKind::Unsigned;
}

// The type that expressions use for a stored type: Float32, Float64, Int64, UInt64 or Bool.
constexpr DataType compute_type(DataType stored) { return traits_of(stored).computed_as; }

}  // namespace tare
