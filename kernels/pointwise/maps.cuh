// Several small Maps or Checks that need nothing of each other. Each has its own run of blocks.
//
// Config: kThreads, vectors(number).
// Bodies: as for map.cuh.
#pragma once

#include "pointwise/scalar_ops.cuh"

namespace tare {

template <class Body, class Index>
TARE_INLINE void map_vector(const Body& body, Index vector) {
  float no_result[Body::kVectorSize];
  body.finish(body.load_columns(0, 0), body.load(0, vector, 0), no_result, 0, vector, 0);
}

template <class Config, class... Bodies>
TARE_INLINE void maps(const Config& config, const Bodies&... bodies) {
  using Index = typename Config::Index;
  let_next_kernel_start();
  Index vector = static_cast<Index>(blockIdx.x) * Config::kThreads + threadIdx.x;
  int number = 0;
  wait_for_inputs();
  const auto run = [&](const auto& body) {
    const Index count = config.vectors(number++);
    if (vector >= 0 && vector < count) map_vector(body, vector);
    vector -= ceil_div(count, Config::kThreads) * Config::kThreads;
  };
  (run(bodies), ...);
}

}  // namespace tare
