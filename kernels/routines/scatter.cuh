// A Scatter, once its targets are sorted. A thread takes an element of the result, and looks up the updates
// of its slot. So no two threads write to one place, and no target becomes an address.
//
// Config: kThreads; kReplaces, or else combine(a, b); slots(), width(), count().
#pragma once

#include "pointwise/scalar_ops.cuh"
#include "routines/sort_runs.cuh"

namespace tare {

template <class Config, class T>
TARE_INLINE void scatter(const Config& config, const T* data, const Entry<UInt64>* targets, const T* updates,
                         T* output) {
  using Index = typename Config::Index;
  let_next_kernel_start();
  const Index at = static_cast<Index>(blockIdx.x) * Config::kThreads + threadIdx.x;
  const Index width = config.width(), count = config.count();
  wait_for_inputs();
  if (at >= config.slots() * width) return;
  const UInt64 key = ordered(static_cast<Int64>(at / width));
  const auto update = [&](Index entry) {
    return updates[static_cast<Index>(targets[entry].place) * width + at % width];
  };
  T value = data[at];
  if constexpr (Config::kReplaces) {
    const Index last = count_below(targets, count, Entry<UInt64>{key + 1, 0}) - 1;
    if (last >= 0 && targets[last].key == key) value = update(last);
  } else {
    Index entry = count_below(targets, count, Entry<UInt64>{key, 0});
    for (; entry < count && targets[entry].key == key; ++entry) value = Config::combine(value, update(entry));
  }
  output[at] = value;
}

}  // namespace tare
