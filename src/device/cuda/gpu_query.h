#pragma once

#include <string>

namespace tare::device::cuda {

struct GpuDescription {
  std::string name;
  int architecture = 0;  // the compute capability, as 90
  int multiprocessors = 0;
};

// Creates no context. Only the errors NoDriver and NoGpu mean that there is none.
GpuDescription describe_gpu(int device);

// The CUDA version that this machine's driver supports, as 12040, or 0 without one. It does not start the
// driver.
int installed_cuda_version();

}  // namespace tare::device::cuda
