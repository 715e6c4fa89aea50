#pragma once

#include <span>

namespace tare::targets::cuda {

struct KernelHeader {
  const char* name;
  const char* text;
};

// The files of kernels/, embedded when Tare is built.
std::span<const KernelHeader> kernel_headers();

}  // namespace tare::targets::cuda
