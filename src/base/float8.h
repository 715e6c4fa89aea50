#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

#include "base/data_type.h"

namespace tare {

struct Float8Format {
  int mantissa_bits, bias;
  std::uint32_t largest;  // the code of the largest finite number
  std::uint32_t nan;      // 0x80 where that takes the place of minus zero
  bool has_infinity = false;
};

constexpr Float8Format format_of(DataType type) {
  switch (type) {
    case DataType::Float8E4M3FN: return {3, 7, 0x7E, 0x7F};
    case DataType::Float8E4M3FNUZ: return {3, 8, 0x7F, 0x80};
    case DataType::Float8E5M2: return {2, 15, 0x7B, 0x7E, true};
    case DataType::Float8E5M2FNUZ: return {2, 16, 0x7F, 0x80};
    default: return {0, 127, 0xFE, 0xFF};  // a power of two, with no sign
  }
}

inline float float8_to_float(std::uint8_t code, DataType type) {
  using Limits = std::numeric_limits<float>;
  const Float8Format format = format_of(type);
  if (code == format.nan) return Limits::quiet_NaN();
  if (format.mantissa_bits == 0)
    return std::bit_cast<float>(code == 0 ? 1U << 22 : std::uint32_t{code} << 23);
  const std::uint32_t rest = code & 0x7FU, sign = (code & 0x80U) << 24;
  const std::uint32_t rebias = (127 - format.bias) << 23;
  float magnitude = std::bit_cast<float>((rest << (23 - format.mantissa_bits)) + rebias);
  if (rest >> format.mantissa_bits == 0) magnitude = 2 * (magnitude - std::bit_cast<float>(rebias));
  if (rest > format.largest)
    magnitude = format.has_infinity && rest == format.largest + 1 ? Limits::infinity() : Limits::quiet_NaN();
  return std::bit_cast<float>(sign | std::bit_cast<std::uint32_t>(magnitude));
}

// Rounds to nearest, ties to even, and saturates unless the type has an infinity. A power of two rounds down.
inline std::uint8_t float_to_float8(float value, DataType type) {
  const Float8Format format = format_of(type);
  const std::uint32_t magnitude = std::bit_cast<std::uint32_t>(value) & 0x7FFFFFFFU;
  if (magnitude > 0x7F800000U) return format.nan;
  if (format.mantissa_bits == 0) return std::min(magnitude >> 23, format.largest);
  const int dropped = 23 - format.mantissa_bits;
  const std::uint32_t least_normal = (128 - format.bias) << 23;
  // Beside this number a float's last place is a subnormal's, so the addition does the rounding.
  const std::uint32_t anchor = least_normal + (dropped << 23);
  const std::uint32_t subnormal =
      std::bit_cast<std::uint32_t>(std::fabs(value) + std::bit_cast<float>(anchor)) - anchor;
  const std::uint32_t normal =
      (magnitude - least_normal + (1U << 23) + (1U << (dropped - 1)) - 1 + (magnitude >> dropped & 1)) >>
      dropped;
  const std::uint32_t code =
      std::min(magnitude < least_normal ? subnormal : normal, format.largest + (format.has_infinity ? 1 : 0));
  return std::signbit(value) && (code != 0 || format.nan != 0x80) ? code | 0x80 : code;
}

inline float largest_float8(DataType type) { return float8_to_float(format_of(type).largest, type); }

}  // namespace tare
