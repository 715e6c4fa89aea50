// WriteRows. In place, the threads go over the rows; otherwise over the whole result.
//
// Config: kThreads; kWraps; Vector, of which a row has width(); batch(), runs(), rows(), length().
#pragma once

#include "arch/common.cuh"

namespace tare {

template <class Config, class T>
TARE_INLINE void write_rows(const Config& config, const T* cache, const T* rows, const Int64* starts,
                            T* result) {
  using Index = typename Config::Index;
  using Vector = typename Config::Vector;
  let_next_kernel_start();
  const bool is_in_place = cache == result;
  const Index length = config.length(), each = is_in_place ? config.rows() : length;
  const Index count = length > 0 ? config.batch() * config.runs() * each * config.width() : 0;
  wait_for_inputs();
  for (Index at = Index(blockIdx.x) * Config::kThreads + threadIdx.x; at < count;
       at += Index(gridDim.x) * Config::kThreads) {
    const Index column = at % config.width(), own = at / config.width() % each,
                run = at / config.width() / each;
    const Int64 given = starts[run / config.runs()];
    const Index start = Config::kWraps ? floor_mod<Int64>(given, length)
                                       : most<Int64>(-config.rows(), least<Int64>(given, length));
    Index place = is_in_place ? start + own : own, row = place - start;
    if constexpr (Config::kWraps) place %= length, row = floor_mod(row, length);
    if (place < 0 || place >= length) continue;
    const Index to = (run * length + place) * config.width() + column;
    reinterpret_cast<Vector*>(result)[to] =
        row >= 0 && row < config.rows()
            ? reinterpret_cast<const Vector*>(rows)[(run * config.rows() + row) * config.width() + column]
            : reinterpret_cast<const Vector*>(cache)[to];
  }
}

}  // namespace tare
