// What the products that do not run in oneDNN have in common.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "device/cpu/kernels.h"

namespace tare::device::cpu {

struct WindowAxis {
  std::int64_t input = 1, output = 1, window = 1, stride = 1, dilation = 1, pad = 0;
};

// A convolution over three axes. A matrix is one line of pixels.
struct Windows {
  std::array<WindowAxis, 3> axes;
  std::int64_t channels = 0, rows = 0;
};

Windows windows_of(const format::CpuProduct& product, std::span<const std::int64_t> exprs);

// Null if the product has none.
Kernel activation_of(const format::CpuProduct& product);

}  // namespace tare::device::cpu
