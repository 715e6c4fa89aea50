// What the templates' tactics and cost models share.
#pragma once

#include <cmath>
#include <cstdint>

#include "base/architecture.h"
#include "base/checked.h"

namespace tare::targets::cuda {

// The time of two things that run at once: the longer, and more of the other the lower `softness` is.
inline double overlapped(double a, double b, double softness) {
  return std::pow(std::pow(a, softness) + std::pow(b, softness), 1 / softness);
}

// A thread's share when a multiprocessor holds this many warps. Each of its quarters has 512 registers for
// each lane, given out in eights.
inline int registers_among(int warps) {
  return Architecture::kRegisters / 128 / static_cast<int>(ceil_div(warps, 4)) / 8 * 8;
}

}  // namespace tare::targets::cuda
