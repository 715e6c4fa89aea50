#include "device/cuda/gpu_query.h"

#include <array>

#include "base/error.h"
#include "device/cuda/driver.h"

namespace tare::device::cuda {

GpuDescription describe_gpu(int device) {
  const CUdevice handle = find_gpu(device);
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    check(driver().cuDeviceGetAttribute(&value, which, handle), "query the GPU");
    return value;
  };
  std::array<char, 256> name{};
  check(driver().cuDeviceGetName(name.data(), name.size() - 1, handle), "query the GPU");
  return {name.data(),
          10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
              attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
          attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)};
}

int installed_cuda_version() try {
  int version = 0;
  return driver().cuDriverGetVersion(&version) == CUDA_SUCCESS ? version : 0;
} catch (const Error&) {
  return 0;
}

}  // namespace tare::device::cuda
