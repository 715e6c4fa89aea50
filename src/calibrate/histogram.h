#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace tare::calibrator {

// Counts magnitudes in bins that are each 1/32 of a power of two, so it needs no range in advance, and the
// order of the samples makes no difference.
class Histogram {
 public:
  void add(std::span<const std::byte> floats);
  // The range that gives the least squared error, when it is cut into this many steps. At most `peak`.
  float best_range(int steps, float peak) const;

 private:
  static constexpr int kDroppedBits = 18;
  std::vector<std::uint64_t> counts_ = std::vector<std::uint64_t>(1 << (31 - kDroppedBits));
};

}  // namespace tare::calibrator
