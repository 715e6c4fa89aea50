// Hopper's barriers, clusters and copy engine (TMA). Addresses in shared memory are 32-bit numbers.
#pragma once

#include "arch/common.cuh"

namespace tare {

struct alignas(64) TensorMap {
  char opaque[128];
};

// Where a matrix lies along a tensor map's outer dimensions.
template <int kRank>
struct Matrix {
  int at[most(kRank, 1)];
};

// Swizzled tiles must start at a multiple of 1024.
TARE_INLINE unsigned aligned_shared_memory() {
  extern __shared__ __align__(1024) char swizzled_shared[];
  return static_cast<unsigned>(__cvta_generic_to_shared(swizzled_shared));
}

// The shuffle tells the compiler that a warp's threads agree; otherwise it serialises wgmma.
TARE_INLINE int uniform_warp_index() { return __shfl_sync(~0u, threadIdx.x / 32, 0); }

// True in one lane of a warp that calls it. The compiler then knows that the lane's TMA calls are alone.
TARE_INLINE bool is_elected() {
  unsigned elected;
  asm volatile("{ .reg .pred one; elect.sync _|one, 0xffffffff; selp.u32 %0, 1, 0, one; }" : "=r"(elected));
  return elected;
}

TARE_INLINE void sync_warpgroup() {
  asm volatile("bar.sync %0, 128;" ::"r"(1 + threadIdx.x / 128) : "memory");
}

TARE_INLINE unsigned in_block(unsigned address, int rank) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}

// Orders no memory access by itself: barriers are published by publish_barriers().
TARE_INLINE void cluster_sync() {
  asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}

// After it, each block sees what the others have stored.
TARE_INLINE void cluster_sync_memory() {
  asm volatile("barrier.cluster.arrive.release; barrier.cluster.wait.acquire;" ::: "memory");
}

struct Barrier {
  unsigned address;

  TARE_INLINE Barrier operator[](int index) const { return {address + 8 * index}; }

  TARE_INLINE void init(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals) : "memory");
  }
  TARE_INLINE void arrive_and_expect(unsigned bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes)
                 : "memory");
  }
  TARE_INLINE void arrive() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
  }
  TARE_INLINE void arrive_in_block(int rank) const {
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(in_block(address, rank)) : "memory");
  }
  // Bounded, so that a fault traps instead of hanging a GPU that others share.
  TARE_INLINE void wait(unsigned parity) const {
    asm volatile(
        "{ .reg .pred done, late; .reg .u32 spins; mov.u32 spins, 0;\n"
        "again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
        "@done bra out; add.u32 spins, spins, 1; setp.gt.u32 late, spins, 16000000;\n"
        "@late trap; bra again; out: }" ::"r"(address),
        "r"(parity)
        : "memory");
  }
};

TARE_INLINE void publish_barriers() {
  asm volatile("fence.mbarrier_init.release.cluster; fence.proxy.async.shared::cta;" ::: "memory");
}

TARE_INLINE void clear_count(unsigned address) {
  asm volatile("st.shared.u32 [%0], %1;" ::"r"(address), "r"(0) : "memory");
}

// True for every `callers`th call on a count.
TARE_INLINE bool is_last_to_count(unsigned address, unsigned callers) {
  unsigned earlier;
  asm volatile("atom.shared.add.u32 %0, [%1], 1;" : "=r"(earlier) : "r"(address) : "memory");
  return earlier % callers == callers - 1;
}

// A place in a ring of stages, and the parity of its barriers on this lap.
template <int kStages>
struct RingPosition {
  int stage = 0;
  unsigned parity = 0;

  TARE_INLINE void advance() {
    if (++stage == kStages) stage = 0, parity ^= 1;
  }
  TARE_INLINE void skip(int steps) {
    parity ^= (stage + steps) / kStages & 1;
    stage = (stage + steps) % kStages;
  }
};

TARE_INLINE void prefetch_map(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

#define TARE_LOAD_TILE(rank, coordinates, ...)                        \
  asm volatile("cp.async.bulk.tensor." rank                           \
               ".shared::cluster.global.mbarrier::complete_tx::bytes" \
               " [%0], [%1, {" coordinates "}], [%2];" ::"r"(to),     \
               "l"(&map), "r"(barrier.address), __VA_ARGS__           \
               : "memory")

template <int kRank>
TARE_INLINE void load_tile(unsigned to, const TensorMap& map, Barrier barrier, int column, int row,
                           Matrix<kRank> matrix) {
  if constexpr (kRank == 0) {
    TARE_LOAD_TILE("2d", "%3, %4", "r"(column), "r"(row));
  } else if constexpr (kRank == 1) {
    TARE_LOAD_TILE("3d", "%3, %4, %5", "r"(column), "r"(row), "r"(matrix.at[0]));
  } else if constexpr (kRank == 2) {
    TARE_LOAD_TILE("4d", "%3, %4, %5, %6", "r"(column), "r"(row), "r"(matrix.at[0]), "r"(matrix.at[1]));
  } else {
    TARE_LOAD_TILE("5d", "%3, %4, %5, %6, %7", "r"(column), "r"(row), "r"(matrix.at[0]), "r"(matrix.at[1]),
                   "r"(matrix.at[2]));
  }
}

// Delivers the tile to both blocks of a pair, at the same address and barrier in each.
TARE_INLINE void load_tile_for_pair(unsigned to, const TensorMap& map, Barrier barrier, int column, int row) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
      " [%0], [%1, {%3, %4}], [%2], %5;" ::"r"(to),
      "l"(&map), "r"(barrier.address), "r"(column), "r"(row), "h"(static_cast<unsigned short>(3))
      : "memory");
}

TARE_INLINE void prefetch_tile(const TensorMap& map, int column, int row) {
  asm volatile("cp.async.bulk.prefetch.tensor.2d.L2.global [%0, {%1, %2}];" ::"l"(&map), "r"(column), "r"(row)
               : "memory");
}

// Gathers one tap of the windows that start at (x, y), wrapping over rows and images. Padding arrives as
// zeros.
TARE_INLINE void load_pixels(unsigned to, const TensorMap& map, Barrier barrier, int channel, int x, int y,
                             int image, unsigned short tap_x, unsigned short tap_y) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8};" ::"r"(to),
      "l"(&map), "r"(barrier.address), "r"(channel), "r"(x), "r"(y), "r"(image), "h"(tap_x), "h"(tap_y)
      : "memory");
}

// The same over three axes.
TARE_INLINE void load_voxels(unsigned to, const TensorMap& map, Barrier barrier, int channel, int x, int y,
                             int z, int volume, unsigned short tap_x, unsigned short tap_y,
                             unsigned short tap_z) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%3, %4, %5, %6, %7}], [%2], {%8, %9, %10};" ::"r"(to),
      "l"(&map), "r"(barrier.address), "r"(channel), "r"(x), "r"(y), "r"(z), "r"(volume), "h"(tap_x),
      "h"(tap_y), "h"(tap_z)
      : "memory");
}

// Writes four sums into another block's shared memory, and counts their bytes on its barrier.
template <class Sum>
TARE_INLINE void send_to_block(int rank, unsigned to, Barrier barrier, const Sum* values) {
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%2, %3, %4, %5}, [%1];" ::"r"(
          in_block(to, rank)),
      "r"(in_block(barrier.address, rank)), "r"(bits_of(values[0])), "r"(bits_of(values[1])),
      "r"(bits_of(values[2])), "r"(bits_of(values[3]))
      : "memory");
}

// The same for any count, to the place in each block of the cluster that `own` has in this one.
template <int kBlocks, int kCount>
TARE_INLINE void send_to_cluster(Barrier barrier, float* own, const float (&values)[kCount]) {
  const auto to = static_cast<unsigned>(__cvta_generic_to_shared(own));
  TARE_UNROLL for (int rank = 0; rank < kBlocks; ++rank) {
    TARE_UNROLL for (int i = 0; i < kCount; i += kCount % 4 == 0 ? 4 : 1) {
      if constexpr (kCount % 4 == 0) {
        send_to_block(rank, to + 4 * i, barrier, values + i);
      } else {
        asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %2, [%1];" ::"r"(
                         in_block(to + 4 * i, rank)),
                     "r"(in_block(barrier.address, rank)), "r"(bits_of(values[i]))
                     : "memory");
      }
    }
  }
}

}  // namespace tare
