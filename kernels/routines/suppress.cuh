// A Suppress. A block takes a list, one box for each thread at a time. Those boxes first meet the ones kept
// so far. Then the first that is left is kept and hides others, until none is left.
//
// Config: kThreads; lists(), boxes(), room().
#pragma once

#include "arch/common.cuh"

namespace tare {

struct Box {
  float top, left, bottom, right, label;
};

// Its products are never fused into the sums, so that all targets decide a close case alike.
TARE_INLINE bool hides(const Box& a, const Box& b, float threshold) {
  const float height = fminf(a.bottom, b.bottom) - fmaxf(a.top, b.top);
  const float width = fminf(a.right, b.right) - fmaxf(a.left, b.left);
  float overlap = 0;
  if (height > 0 && width > 0) {
    const float shared = __fmul_rn(height, width);
    const float whole = __fmul_rn(a.bottom - a.top, a.right - a.left) +
                        __fmul_rn(b.bottom - b.top, b.right - b.left) - shared;
    if (whole > 0) overlap = shared / whole;
  }
  return a.label == b.label && overlap > threshold;
}

// Every thread holds the same `count`, so all of them reach each barrier.
template <class Config>
TARE_INLINE void suppress(const Config& config, const float* numbers, const Int64* orders,
                          const float* given_threshold, const Int64* given_limit, Int64* all_kept,
                          Int64* counts) {
  using Index = typename Config::Index;
  constexpr int kThreads = Config::kThreads, kWarps = kThreads / 32;
  __shared__ Box staged[kThreads];
  __shared__ unsigned standing[2][kWarps];  // rounds take turns, which saves each of them a second barrier
  let_next_kernel_start();
  const int thread = threadIdx.x;
  const Index list = blockIdx.x, length = config.boxes(), room = config.room();
  const Box* boxes = reinterpret_cast<const Box*>(numbers) + list / most<Index>(config.lists(), 1) * length;
  const Int64* order = orders + list * length;
  Int64* kept = all_kept + list * room;
  wait_for_inputs();
  const float threshold = *given_threshold;
  const Index limit = static_cast<Index>(most<Int64>(least<Int64>(*given_limit, room), 0));

  Index count = 0;
  for (Index start = 0; start < length && count < limit; start += kThreads) {
    const Int64 number = start + thread < length ? order[start + thread] : -1;
    bool stands = number >= 0 && number < length;
    // This barrier also ends the last turn's use of shared memory, and shows what it kept.
    if (!__syncthreads_or(stands)) continue;
    const Box own = boxes[stands ? number : 0];

    for (Index first = 0; first < count; first += kThreads) {
      const int size = static_cast<int>(least<Index>(count - first, kThreads));
      if (thread < size) staged[thread] = boxes[kept[first + thread]];
      __syncthreads();
      for (int other = 0; other < size && stands; ++other) stands = !hides(staged[other], own, threshold);
      __syncthreads();
    }

    staged[thread] = own;
    for (int turn = 0; count < limit; turn ^= 1) {
      const unsigned votes = __ballot_sync(~0u, stands);
      if (thread % 32 == 0) standing[turn][thread / 32] = votes;
      __syncthreads();
      int winner = -1;
      TARE_UNROLL for (int warp = kWarps - 1; warp >= 0; --warp) {
        const unsigned word = standing[turn][warp];
        if (word != 0) winner = warp * 32 + __ffs(word) - 1;
      }
      if (winner < 0) break;
      if (thread == winner) kept[count] = number;
      stands = stands && thread != winner && !hides(staged[winner], own, threshold);
      ++count;
    }
  }
  for (Index slot = count + thread; slot < room; slot += kThreads) kept[slot] = -1;
  if (thread == 0) counts[list] = count;
}

}  // namespace tare
