// A later launch of a Sort, which merges each kWays runs into one. A thread takes an entry, and finds its new
// place by counting the smaller ones in the other runs.
//
// Config: kThreads, kWays; rows(), length(), kept().
#pragma once

#include "routines/sort_runs.cuh"

namespace tare {

template <class Config, class Bits, class Output>
TARE_INLINE void sort_merge(const Config& config, const Entry<Bits>* input, Output* output, Int64 span) {
  using Index = typename Config::Index;
  let_next_kernel_start();
  const Runs<Index> from{config.length(), config.kept(), static_cast<Index>(span)};
  const Runs<Index> to{from.length, from.kept, from.span * Config::kWays};
  const Index at = static_cast<Index>(blockIdx.x) * Config::kThreads + threadIdx.x;
  const Index pitch = from.pitch(), stride = from.stride();
  wait_for_inputs();
  if (at >= config.rows() * pitch) return;
  const Index row = at / pitch, own = at % pitch / stride, merged = own / Config::kWays;
  Index rank = at % pitch % stride;
  if (rank >= from.size_of(own)) return;
  const Entry<Bits> entry = input[at];
  const Index end = least<Index>((merged + 1) * Config::kWays, from.count());
  for (Index run = merged * Config::kWays; run < end && rank < to.kept; ++run) {
    if (run != own) rank += count_below(input + row * pitch + run * stride, from.size_of(run), entry);
  }
  if (rank < to.kept) put(output + row * to.pitch() + merged * to.stride() + rank, entry);
}

}  // namespace tare
