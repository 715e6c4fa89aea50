#include "device/cuda/peak_rates.h"

#include <algorithm>

#include "base/architecture.h"
#include "device/cuda/driver.h"
#include "device/cuda/gpu_query.h"

namespace tare::device::cuda {
namespace {

// What one multiprocessor does in a cycle, with dense operands and FP32 sums. A multiply-add counts as two.
struct FlopsPerCycle {
  int fp32 = 0, tf32 = 0, half = 0;
};

FlopsPerCycle flops_per_cycle(const GpuDescription& gpu) {
  const auto row = std::ranges::find(architectures(), gpu.architecture, &Architecture::number);
  if (row == architectures().end()) return {};
  // These cards' tensor cores run at half rate when they sum in FP32.
  const int half = 2 * row->half_rate / (gpu.name.find("GeForce") != std::string::npos ? 2 : 1);
  return {2 * row->fp32_rate, row->tensor_cores >= TensorCores::Ampere ? half / 2 : 0, half};
}

}  // namespace

GpuPeakRates read_peak_rates(int device) {
  const GpuDescription gpu = describe_gpu(device);
  const auto attribute = [handle = find_gpu(device)](CUdevice_attribute which) {
    int value = 0;
    check(driver().cuDeviceGetAttribute(&value, which, handle), "query the GPU");
    return static_cast<double>(value);
  };
  const double cycles = gpu.multiprocessors * 1000 * attribute(CU_DEVICE_ATTRIBUTE_CLOCK_RATE);
  const FlopsPerCycle flops = flops_per_cycle(gpu);
  GpuPeakRates rates{.fp32_flops = cycles * flops.fp32,
                     .tf32_flops = cycles * flops.tf32,
                     .half_flops = cycles * flops.half};
  // Where the memory is the host's, as on a Jetson, these attributes do not describe it.
  if (attribute(CU_DEVICE_ATTRIBUTE_INTEGRATED) == 0) {
    const double transfers = 2 * 1000 * attribute(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE);
    rates.memory_bytes = transfers * attribute(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) / 8;
  }
  return rates;
}

}  // namespace tare::device::cuda
