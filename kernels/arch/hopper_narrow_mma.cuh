// wgmma on 8-bit operands: see hopper_mma.cuh.
#pragma once

#include "arch/hopper_mma.cuh"

namespace tare {

#define TARE_MULTIPLY_CODES(n, types, last_operands, as)                              \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k32." types " {" TARE_SUMS_##n \
               "}, %0, %1, " last_operands ";"                                        \
               : "+l"(a), "+l"(b), TARE_BIND_##n(as))

// sums += a b', where an integer b is signed. Unless it `adds`, an FP8 product takes the sums' place.
#define TARE_DEFINE_MULTIPLY_CODES(n)                                                    \
  template <class Stored>                                                                \
  TARE_INLINE void multiply(int(&sums)[n / 2], UInt64 a, UInt64 b) {                     \
    if constexpr (kSame<Stored, signed char>) {                                          \
      TARE_MULTIPLY_CODES(n, "s32.s8.s8", "1", "+r");                                    \
    } else {                                                                             \
      TARE_MULTIPLY_CODES(n, "s32.u8.s8", "1", "+r");                                    \
    }                                                                                    \
  }                                                                                      \
  template <class Stored>                                                                \
  TARE_INLINE void multiply_float8(float(&sums)[n / 2], UInt64 a, UInt64 b, bool adds) { \
    if (adds) {                                                                          \
      TARE_MULTIPLY_CODES(n, "f32.e4m3.e4m3", "1, 1, 1", "+f");                          \
    } else {                                                                             \
      TARE_MULTIPLY_CODES(n, "f32.e4m3.e4m3", "0, 1, 1", "+f");                          \
    }                                                                                    \
  }

TARE_DEFINE_MULTIPLY_CODES(32)
TARE_DEFINE_MULTIPLY_CODES(64)
TARE_DEFINE_MULTIPLY_CODES(96)
TARE_DEFINE_MULTIPLY_CODES(128)
TARE_DEFINE_MULTIPLY_CODES(160)
TARE_DEFINE_MULTIPLY_CODES(192)
TARE_DEFINE_MULTIPLY_CODES(256)

}  // namespace tare
