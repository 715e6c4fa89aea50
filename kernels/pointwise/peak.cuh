// The largest or the least of 0 and a whole tensor, found while the tensor is written.
#pragma once

#include "arch/common.cuh"

namespace tare {

// The bits of positive floats are ordered as signed integers, and those of negative ones as unsigned. So the
// order in which threads arrive does not matter, and a NaN stays. Every thread of the block destroys one.
template <bool kIsLargest>
class Peak {
  unsigned* target;
  unsigned bits = 0;

  static TARE_INLINE unsigned beyond(unsigned a, unsigned b) {
    return kIsLargest ? most<int>(a, b) : most(a, b);
  }

 public:
  TARE_INLINE explicit Peak(float* zeroed) : target(reinterpret_cast<unsigned*>(zeroed)) {}
  Peak(const Peak&) = delete;

  TARE_INLINE void take(float value) { bits = beyond(bits, __float_as_uint(value)); }

  TARE_INLINE ~Peak() {
    TARE_UNROLL for (int distance = 1; distance < 32; distance *= 2) bits =
        beyond(bits, __shfl_xor_sync(~0u, bits, distance));
    if (threadIdx.x % 32 != 0 || bits <= (kIsLargest ? 0 : 0x80000000u)) return;
    // Atomics on one address take turns, and most would change nothing.
    if (gridDim.x > 512 && bits <= *static_cast<volatile unsigned*>(target)) return;
    asm volatile("red.global.max.u32 [%0], %1;" ::"l"(__cvta_generic_to_global(target)), "r"(bits)
                 : "memory");
  }
};

}  // namespace tare
