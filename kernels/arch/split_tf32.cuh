// FP32 products on tensor cores (3xTF32). Given an FP32 word, they read its high part: the first 11 digits.
// With the rest as a low part, a b is high(a) high(b) + high(a) low(b) + low(a) high(b), within 2^-20.
// Tensor cores also cut their sums short, so they add only a few terms at a time, and FP32 adds those.
#pragma once

#include "arch/common.cuh"

namespace tare {

// It has the number's sign, and is not 0 unless that is, so that a product with an infinity gives no NaN.
TARE_INLINE unsigned low_part(unsigned word) {
  constexpr unsigned kLowDigits = 0x1FFF, kHalfStep = 0x1000;
  const float whole = __uint_as_float(word), high = __uint_as_float(word & ~kLowDigits);
  return whole == high ? __float_as_uint(whole * 0x1p-60f) : __float_as_uint(whole - high) + kHalfStep;
}

}  // namespace tare
