// A Map or a Check. A thread takes kRepeats vectors, and starts all their loads before it uses any.
//
// Config: kThreads, kRepeats, vectors().
// Body: see tile_epilogue.cuh. Each vector is a row with one column.
#pragma once

#include "pointwise/scalar_ops.cuh"

namespace tare {

template <class Config, class Body>
TARE_INLINE void map(const Config& config, const Body& body) {
  using Index = typename Config::Index;
  let_next_kernel_start();
  const Index first =
      static_cast<Index>(in_order(config)) * (Config::kThreads * Config::kRepeats) + threadIdx.x;
  wait_for_inputs();
  typename Body::Loaded loaded[Config::kRepeats];
  TARE_UNROLL for (int i = 0; i < Config::kRepeats; ++i) {
    loaded[i] = body.load(0, least<Index>(first + i * Config::kThreads, config.vectors() - 1), 0);
  }
  const auto columns = body.load_columns(0, 0);
  TARE_UNROLL for (int i = 0; i < Config::kRepeats; ++i) {
    const Index vector = first + i * Config::kThreads;
    float no_result[Body::kVectorSize];
    if (vector < config.vectors()) body.finish(columns, loaded[i], no_result, 0, vector, 0);
  }
}

}  // namespace tare
