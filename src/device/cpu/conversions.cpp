#include <limits>
#include <type_traits>

#include "base/float16.h"
#include "base/float8.h"
#include "device/cpu/kernels.h"
#include "device/cpu/vectorize.h"

namespace tare::device::cpu {
namespace {

template <class From, class To, To (*convert)(From)>
void convert_block(void* out, const void* in, const void* /*b*/, const void* /*c*/, std::int64_t count) {
  const auto convert_run = [&](std::int64_t first, std::int64_t length) {
#pragma omp simd
    for (std::int64_t i = first; i < first + length; ++i)
      static_cast<To*>(out)[i] = convert(static_cast<const From*>(in)[i]);
  };
  // A vector holds so many bytes, and what is left would go one by one. Converting some twice is quicker.
  constexpr std::int64_t kRun = 64;
  const std::int64_t left = sizeof(From) != sizeof(To) && count > kRun ? count % kRun : 0;
  convert_run(0, count - left);
  if (left != 0) convert_run(count - kRun, kRun);
}

template <class From, class To>
To cast(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    using Limits = std::numeric_limits<To>;
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
    if (value > static_cast<From>(Limits::min())) return static_cast<To>(value);
    return value <= static_cast<From>(Limits::min()) ? Limits::min() : 0;
  } else {
    return static_cast<To>(value);
  }
}

template <class From>
std::uint8_t is_not_zero(From value) {
  return value != 0;
}

template <class From, class To, To (*convert)(From) = cast<From, To>>
Kernel conversion() {
  return vectorized<convert_block<From, To, convert>>();
}

// Adding and subtracting rounds ties to even, and takes only the oldest vector instructions.
template <class Stored, DataType type>
Stored nearest_code(float value) {
  constexpr float kRounder = 0x1.8p23F, kLow = lowest_of(type), kHigh = highest_of(type);
  const float raised = value > kLow ? value : kLow;
  return static_cast<Stored>(std::bit_cast<std::int32_t>((raised < kHigh ? raised : kHigh) + kRounder));
}

template <class Stored, DataType type>
Stored wrapped(std::int64_t value) {
  constexpr auto kLow = static_cast<std::uint64_t>(lowest_of(type));
  return static_cast<Stored>(((value - kLow) & (highest_of(type) - kLow)) + kLow);
}

template <class Stored, DataType type>
Kernel integer_conversion(DataType wide, bool widens) {
  if constexpr (sizeof(Stored) <= 2) {
    if (wide == DataType::Float32)
      return widens ? conversion<Stored, float>() : conversion<float, Stored, nearest_code<Stored, type>>();
  }
  return widens ? conversion<Stored, std::int64_t>()
                : conversion<std::int64_t, Stored, wrapped<Stored, type>>();
}

template <DataType type>
float from_float8(std::uint8_t code) {
  return float8_to_float(code, type);
}

template <DataType type>
std::uint8_t to_float8(float value) {
  return float_to_float8(value, type);
}

template <DataType type>
Kernel float8_conversion(bool widens) {
  return widens ? conversion<std::uint8_t, float, from_float8<type>>()
                : conversion<float, std::uint8_t, to_float8<type>>();
}

// Null for a compute type.
Kernel storage_conversion(DataType stored, DataType wide, bool widens) {
  using enum DataType;
  switch (stored) {
    case Float16:
      return widens ? conversion<std::uint16_t, float, half_to_float>()
                    : conversion<float, std::uint16_t, float_to_half>();
    case BFloat16:
      return widens ? conversion<std::uint16_t, float, bfloat_to_float>()
                    : conversion<float, std::uint16_t, float_to_bfloat>();
    case Float8E4M3FN: return float8_conversion<Float8E4M3FN>(widens);
    case Float8E4M3FNUZ: return float8_conversion<Float8E4M3FNUZ>(widens);
    case Float8E5M2: return float8_conversion<Float8E5M2>(widens);
    case Float8E5M2FNUZ: return float8_conversion<Float8E5M2FNUZ>(widens);
    case Float8E8M0: return float8_conversion<Float8E8M0>(widens);
    case Int4: return integer_conversion<std::int8_t, Int4>(wide, widens);
    case UInt4: return integer_conversion<std::uint8_t, UInt4>(wide, widens);
    case Int8: return integer_conversion<std::int8_t, Int8>(wide, widens);
    case UInt8: return integer_conversion<std::uint8_t, UInt8>(wide, widens);
    case Int16: return integer_conversion<std::int16_t, Int16>(wide, widens);
    case UInt16: return integer_conversion<std::uint16_t, UInt16>(wide, widens);
    case Int32: return integer_conversion<std::int32_t, Int32>(wide, widens);
    case UInt32: return integer_conversion<std::uint32_t, UInt32>(wide, widens);
    default: return nullptr;
  }
}

}  // namespace

Kernel find_conversion(DataType from, DataType to) {
  if (from == to && from != DataType::Bool) return find_copy(size_of(from));
  if (const Kernel widen = storage_conversion(from, to, true)) return widen;
  if (const Kernel narrow = storage_conversion(to, from, false)) return narrow;
  return with_compute_type(from, [to]<class From>(From) {
    return with_compute_type(to, []<class To>(To) {
      if constexpr (sizeof(To) == 1) {
        return conversion<From, To, is_not_zero<From>>();
      } else {
        return conversion<From, To>();
      }
    });
  });
}

Kernel find_copy(std::size_t width) {
  return with_width(width, []<class T>(T) { return conversion<T, T>(); });
}

}  // namespace tare::device::cpu
