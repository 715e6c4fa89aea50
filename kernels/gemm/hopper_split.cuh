// One stage of a 3xTF32 product on Hopper: see split_tf32.cuh. wgmma takes A from registers, where it is
// split, but B only from shared memory, so other warps write its low parts there.
#pragma once

#include "arch/hopper_mma.cuh"
#include "arch/warp_mma.cuh"

namespace tare {

constexpr int kSplitterWarps = 3;

// Each word keeps its place, so the swizzle holds. `thread` counts the splitters.
template <int kBytes>
TARE_INLINE void split_tile(unsigned from, unsigned to, int thread) {
  constexpr int kPassBytes = kSplitterWarps * 32 * 16, kTogether = 4;
  _Pragma("unroll 1") for (int first = thread * 16; first < kBytes; first += kTogether * kPassBytes) {
    unsigned words[kTogether][4];
    TARE_UNROLL for (int i = 0; i < kTogether; ++i) {
      asm volatile("ld.shared.v4.b32 {%0, %1, %2, %3}, [%4];"
                   : "=r"(words[i][0]), "=r"(words[i][1]), "=r"(words[i][2]), "=r"(words[i][3])
                   : "r"(from + least(first + i * kPassBytes, kBytes - 16))
                   : "memory");
    }
    TARE_UNROLL for (int i = 0; i < kTogether; ++i) {
      if (first + i * kPassBytes >= kBytes) break;
      asm volatile("st.shared.v4.b32 [%0], {%1, %2, %3, %4};" ::"r"(to + first + i * kPassBytes),
                   "r"(low_part(words[i][0])), "r"(low_part(words[i][1])), "r"(low_part(words[i][2])),
                   "r"(low_part(words[i][3]))
                   : "memory");
    }
  }
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncwarp();
}

// A warpgroup's 64 rows of a swizzled tile of A.
template <int kRowBytes>
struct SplitRows {
  static constexpr int kChunks = kRowBytes / 32, kVectors = kRowBytes / 16;
  unsigned high[kChunks][4], low[kChunks][4];

  TARE_INLINE explicit SplitRows(unsigned tile) {
    const unsigned row = threadIdx.x / 32 % 4 * 16 + lane_row_of_a();
    const unsigned own = row * kRowBytes + (lane_vector_of_a() ^ row / (8 / kVectors) % kVectors) * 16;
    TARE_UNROLL for (int k = 0; k < kChunks; ++k) load_matrices(high[k], tile + (own ^ 32 * k));
    TARE_UNROLL for (int k = 0; k < kChunks; ++k) {
      TARE_UNROLL for (int i = 0; i < 4; ++i) {
        low[k][i] = low_part(high[k][i]);
        asm volatile("" : "+r"(low[k][i])::"memory");  // before wgmma's fence
      }
    }
  }

  // The small terms come first, so that fewer are cut short at the size of the result.
  template <int kCount>
  TARE_INLINE void multiply(float (&terms)[kCount], UInt64 b, UInt64 low_b) const {
    pin(terms);
    begin_multiplies();
    multiply_held_tf32<0>(terms, low[0], b);
    TARE_UNROLL for (int k = 1; k < kChunks; ++k) multiply_held_tf32<1>(terms, low[k], b + 2 * k);
    TARE_UNROLL for (int k = 0; k < kChunks; ++k) multiply_held_tf32<1>(terms, high[k], low_b + 2 * k);
    TARE_UNROLL for (int k = 0; k < kChunks; ++k) multiply_held_tf32<1>(terms, high[k], b + 2 * k);
    end_multiplies<0>();
    pin(terms);
  }
};

}  // namespace tare
