// The types of quantised tensors, and their conversions.
#pragma once

#include "arch/basics.cuh"

namespace tare {

// As in src/base/float8.h.
template <int kMantissaBits, int kBias, unsigned kLargest, unsigned kNan, bool kHasInfinity = false>
struct Float8 {
  unsigned char bits;

  TARE_INLINE float value() const {
    constexpr unsigned kRebias = (127 - kBias) << 23;
    if (bits == kNan) return __uint_as_float(0x7FFFFFFF);
    if constexpr (kMantissaBits == 0) return __uint_as_float(bits == 0 ? 1u << 22 : unsigned{bits} << 23);
    const unsigned rest = bits & 0x7F;
    float magnitude = __uint_as_float((rest << (23 - kMantissaBits)) + kRebias);
    if (rest >> kMantissaBits == 0) magnitude = 2 * (magnitude - __uint_as_float(kRebias));
    if (rest > kLargest)
      magnitude = __uint_as_float(kHasInfinity && rest == kLargest + 1 ? 0x7F800000 : 0x7FFFFFFF);
    return __uint_as_float((bits & 0x80u) << 24 | __float_as_uint(magnitude));
  }

  static TARE_INLINE unsigned char bits_of(float value) {
    constexpr unsigned kDropped = 23 - kMantissaBits, kLeastNormal = (128 - kBias) << 23,
                       kAnchor = kLeastNormal + (kDropped << 23);
    const unsigned magnitude = __float_as_uint(value) & 0x7FFFFFFF;
    if (magnitude > 0x7F800000) return kNan;
    if constexpr (kMantissaBits == 0) return least(magnitude >> 23, kLargest);
    const unsigned subnormal = __float_as_uint(__fadd_rn(fabsf(value), __uint_as_float(kAnchor))) - kAnchor,
                   normal = (magnitude - kLeastNormal + (1u << 23) + (1u << (kDropped - 1)) - 1 +
                             (magnitude >> kDropped & 1)) >>
                            kDropped,
                   code = least(magnitude < kLeastNormal ? subnormal : normal, kLargest + kHasInfinity);
    return code != 0 || kNan != 0x80 ? code | __float_as_uint(value) >> 31 << 7 : code;
  }
};
using E4M3 = Float8<3, 7, 0x7E, 0x7F>;
using E4M3Fnuz = Float8<3, 8, 0x7F, 0x80>;
using E5M2 = Float8<2, 15, 0x7B, 0x7E, true>;
using E5M2Fnuz = Float8<2, 16, 0x7F, 0x80>;
using E8M0 = Float8<0, 127, 0xFE, 0xFF>;

template <class T>
constexpr bool kIsFloat8 =
    kSame<T, E4M3> || kSame<T, E4M3Fnuz> || kSame<T, E5M2> || kSame<T, E5M2Fnuz> || kSame<T, E8M0>;

// One to a byte, unless they are a product's weights.
enum class Int4 : signed char {};
enum class UInt4 : unsigned char {};

template <class T>
constexpr bool kIsByte = kSame<T, signed char> || kSame<T, unsigned char>;
template <class T>
constexpr int kCodeBits = kSame<T, Int4> || kSame<T, UInt4> ? 4 : 8 * sizeof(T);
template <class T>
constexpr int kLowestCode = kSame<T, Int4> || kSame<T, signed char> || kSame<T, short>
                                ? -(1 << (kCodeBits<T> - 1))
                                : 0;

// The nearest integer code, ties to even. Adding and subtracting is eight times as quick as rint().
template <class Code>
TARE_INLINE float nearest_code(float value) {
#if __CUDA_ARCH__ >= 860
  if constexpr (kSame<Code, unsigned char>) {
    int code;  // only this conversion has a quick instruction
    asm("cvt.rni.sat.u8.f32 %0, %1;" : "=r"(code) : "f"(value));
    return code;
  }
#endif
  constexpr float kRounder = 0x1.8p23f;
  value = fminf(fmaxf(value, kLowestCode<Code>), kLowestCode<Code> + (1 << kCodeBits<Code>)-1);
  return __fsub_rn(__fadd_rn(value, kRounder), kRounder);
}

// The exact quotient wherever a code can tell, with no branch. A vector's elements share the reciprocal.
TARE_INLINE float divide_by_scale(float value, float scale) {
  const float lift = fabsf(scale) < 0x1p-64f  ? 0x1p64f
                     : fabsf(scale) > 0x1p64f ? 0x1p-64f
                                              : 1,
              divisor = scale * lift;
  float rough;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(rough) : "f"(divisor));
  const float refined = fmaf(fmaf(-divisor, rough, 1), rough, rough),
              reciprocal = refined == refined ? refined : rough;
  const float lifted = value * lift, guess = __fmul_rn(lifted, reciprocal);
  return fabsf(guess) < 0x1p20f && guess != 0 ? fmaf(fmaf(-guess, divisor, lifted), reciprocal, guess)
                                              : guess;
}

// Four codes in one register.
template <class Code>
TARE_INLINE unsigned pack_codes(float a, float b, float c, float d) {
  unsigned word;
  if constexpr (kSame<Code, E4M3>) {
#if __CUDA_ARCH__ >= 890
    asm("{ .reg .b16 low, high; cvt.rn.satfinite.e4m3x2.f32 low, %2, %1; cvt.rn.satfinite.e4m3x2.f32 high, "
        "%4, %3;"
        " mov.b32 %0, {low, high}; }"
        : "=r"(word)
        : "f"(a), "f"(b), "f"(c), "f"(d));
#else
    word = Code::bits_of(a) | Code::bits_of(b) << 8 | Code::bits_of(c) << 16 | Code::bits_of(d) << 24;
#endif
  } else {
#if __CUDA_ARCH__ >= 750
    const auto pack = [](float low, float high, unsigned above) {
      const int first = __float2int_rn(low), second = __float2int_rn(high);
      if constexpr (kSame<Code, signed char>) {
        asm("cvt.pack.sat.s8.s32.b32 %0, %2, %1, %0;" : "+r"(above) : "r"(first), "r"(second));
      } else {
        asm("cvt.pack.sat.u8.s32.b32 %0, %2, %1, %0;" : "+r"(above) : "r"(first), "r"(second));
      }
      return above;
    };
    word = pack(a, b, pack(c, d, 0));
#else
    const auto byte = [](float value) { return static_cast<int>(nearest_code<Code>(value)) & 0xFFu; };
    word = byte(a) | byte(b) << 8 | byte(c) << 16 | byte(d) << 24;
#endif
  }
  return word;
}

// One of them, as a float.
template <class Code>
TARE_INLINE float unpack_code(unsigned word, int byte) {
  if constexpr (kSame<Code, E4M3>) {
#if __CUDA_ARCH__ >= 890
    float low, high;
    asm("{ .reg .b32 pair; .reg .b16 low, high; cvt.rn.f16x2.e4m3x2 pair, %2; mov.b32 {low, high}, pair;"
        " cvt.f32.f16 %0, low; cvt.f32.f16 %1, high; }"
        : "=f"(low), "=f"(high)
        : "h"(static_cast<unsigned short>(word >> byte / 2 * 16)));
    return byte % 2 ? high : low;
#else
    return Code{static_cast<unsigned char>(word >> 8 * byte)}.value();
#endif
  } else {
    // The byte becomes the last digits of 2^23, which is quicker than a conversion.
    const unsigned above_lowest = kLowestCode<Code> < 0 ? word ^ 0x80808080 : word;
    return __uint_as_float(__byte_perm(above_lowest, 0x4B000000, 0x7650 + byte)) -
           (0x1p23f - kLowestCode<Code>);
  }
}

}  // namespace tare
