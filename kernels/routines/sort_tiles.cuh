// The first launch of a Sort: a bitonic network in shared memory makes runs of kSpan keys. A block holds two
// keys for each thread, and so several runs if they are short.
//
// Config: kThreads and kSpan, powers of two; kIsDescending; rows(), length(), kept().
#pragma once

#include "routines/sort_runs.cuh"

namespace tare {

template <class Config, class Key, class Output>
TARE_INLINE void sort_tiles(const Config& config, const Key* keys, Output* output) {
  using Index = typename Config::Index;
  using Bits = decltype(ordered(Key()));
  constexpr int kSpan = Config::kSpan, kSlots = 2 * Config::kThreads;
  __shared__ Entry<Bits> tile[kSlots];
  let_next_kernel_start();
  const Runs<Index> runs{config.length(), config.kept(), kSpan};
  const Index first_run = static_cast<Index>(blockIdx.x) * (kSlots / kSpan);
  const Index runs_in_row = most<Index>(runs.count(), 1);
  const int thread = threadIdx.x;
  wait_for_inputs();

  for (int slot = thread; slot < kSlots; slot += Config::kThreads) {
    const Index run = first_run + slot / kSpan;
    const Index row = run / runs_in_row, place = run % runs_in_row * kSpan + slot % kSpan;
    Entry<Bits> entry{~Bits(0), ~Bits(0)};  // after every real one
    if (row < config.rows() && place < runs.length) {
      const Bits key = ordered(keys[row * runs.length + place]);
      entry = {Config::kIsDescending ? ~key : key, static_cast<Bits>(place)};
    }
    tile[slot] = entry;
  }
  __syncthreads();

  // Two ascending halves are merged by comparing mirrored places, and then ever nearer ones.
  for (int size = 2; size <= kSpan; size *= 2) {
    for (int distance = size / 2; distance > 0; distance /= 2) {
      const int low = 2 * thread - (thread & (distance - 1));
      const int high = distance == size / 2 ? low ^ (size - 1) : low + distance;
      const Entry<Bits> a = tile[low], b = tile[high];
      if (b < a) {
        tile[low] = b;
        tile[high] = a;
      }
      __syncthreads();
    }
  }

  for (int slot = thread; slot < kSlots; slot += Config::kThreads) {
    const Index row = (first_run + slot / kSpan) / runs_in_row,
                run = (first_run + slot / kSpan) % runs_in_row;
    if (row < config.rows() && slot % kSpan < runs.size_of(run))
      put(output + row * runs.pitch() + run * runs.stride() + slot % kSpan, tile[slot]);
  }
}

}  // namespace tare
