// A Scan. A warp takes a row, 32 elements at a step.
//
// Config: kThreads; kSteps, enough for the longest row; rows(), length(); combine(a, b).
#pragma once

#include "pointwise/scalar_ops.cuh"

namespace tare {

template <class Config, class T>
TARE_INLINE void scan(const Config& config, const T* input, T* output) {
  using Index = typename Config::Index;
  let_next_kernel_start();
  const int lane = threadIdx.x % 32;
  const Index row = static_cast<Index>(blockIdx.x) * (Config::kThreads / 32) + threadIdx.x / 32;
  const Index length = config.length();
  wait_for_inputs();
  if (row >= config.rows()) return;
  T values[Config::kSteps];
  TARE_UNROLL for (int step = 0; step < Config::kSteps; ++step) {
    values[step] = step * 32 + lane < length ? input[row * length + step * 32 + lane] : T(0);
  }
  T carry = 0;
  TARE_UNROLL for (int step = 0; step < Config::kSteps; ++step) {
    T total = values[step];
    TARE_UNROLL for (int distance = 1; distance < 32; distance *= 2) {
      const T before = __shfl_up_sync(~0u, total, distance);
      if (lane >= distance) total = Config::combine(before, total);
    }
    if (step > 0) total = Config::combine(carry, total);
    carry = __shfl_sync(~0u, total, 31);
    if (step * 32 + lane < length) output[row * length + step * 32 + lane] = total;
  }
}

}  // namespace tare
