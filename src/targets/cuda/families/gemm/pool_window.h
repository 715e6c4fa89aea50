#pragma once

#include <array>
#include <optional>

#include "targets/cuda/families/family.h"

namespace tare::targets::cuda {

// A Reduce over ([batch], height, width, channels, window y, window x), which reads a channels-last image in
// windows, as a pool does.
struct PoolWindow {
  struct Axis {
    Dim pooled, place;  // the result's size; the pixel that is read, over the Reduce's variables
    std::int64_t stride = 1, pad = 0, span = 1;

    std::int64_t reach(std::int64_t count) const { return (count - 1) * stride + span; }
  };

  ir::ValueId image = ir::kNoValue;
  std::array<Axis, 2> axes;

  // If the second node is one, and alone reads the one dense result of the first.
  static std::optional<PoolWindow> of(const Workload& workload);
};

}  // namespace tare::targets::cuda
