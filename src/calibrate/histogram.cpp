#include "calibrate/histogram.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace tare::calibrator {

void Histogram::add(std::span<const std::byte> floats) {
  for (std::size_t at = 0; at < floats.size(); at += sizeof(float)) {
    std::uint32_t bits = 0;
    std::memcpy(&bits, &floats[at], sizeof bits);
    ++counts_[(bits & 0x7FFFFFFFU) >> kDroppedBits];
  }
}

float Histogram::best_range(int steps, float peak) const {
  constexpr std::uint32_t kCandidates = 5 * 32;  // down to a 32nd of the peak
  const auto edge = [](std::uint32_t bin) { return std::bit_cast<float>(bin << kDroppedBits); };
  const std::uint32_t last = std::bit_cast<std::uint32_t>(peak) >> kDroppedBits;
  float best = peak;
  double least = INFINITY;
  for (std::uint32_t top = last; top > 0 && top + kCandidates > last; --top) {
    const double range = std::min(edge(top + 1), peak), step = range / steps;
    double error = 0;
    for (std::uint32_t bin = 1; bin <= last; ++bin) {
      const double x = (double{edge(bin)} + std::min(edge(bin + 1), peak)) / 2;
      // What is below half a step becomes 0. The largest values are rare, but often matter most, so their
      // loss counts several times.
      constexpr double kClippingWeight = 4;
      const double rounding = x < step / 2 ? x * x : step * step / 12, clipping = std::max(x - range, 0.0);
      error += static_cast<double>(counts_[bin]) * (rounding + kClippingWeight * clipping * clipping);
    }
    if (error < least) least = error, best = static_cast<float>(range);
  }
  return best;
}

}  // namespace tare::calibrator
