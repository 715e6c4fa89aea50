#include "driver.h"

#include <dlfcn.h>

#include <array>
#include <atomic>

#include "base/error.h"

namespace tare::nvinfer {
namespace {

// Null until someone else has loaded the driver. Each call returns a CUresult, where 0 is success.
template <class... Arguments>
auto find(const char* name) {
  static std::atomic<void*> library;
  if (library == nullptr) library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  return reinterpret_cast<int (*)(Arguments...)>(library != nullptr ? dlsym(library, name) : nullptr);
}

void check(int result, const char* action) {
  if (result != 0) fail(ErrorCode::DeviceFailure, "cannot {}: the driver gives error {}", action, result);
}

}  // namespace

std::optional<int> current_gpu() {
  const auto get_device = find<int*>("cuCtxGetDevice");
  int device = 0;
  return get_device != nullptr && get_device(&device) == 0 ? std::optional(device) : std::nullopt;
}

bool is_gpu_memory(const void* address) {
  constexpr int kMemoryType = 2, kIsManaged = 8, kDeviceMemory = 2;
  const auto get_attributes = find<unsigned int, int*, void**, std::uintptr_t>("cuPointerGetAttributes");
  unsigned int type = 0, is_managed = 0;
  std::array names{kMemoryType, kIsManaged};
  std::array<void*, 2> values{&type, &is_managed};
  return get_attributes != nullptr &&
         get_attributes(names.size(), names.data(), values.data(),
                        reinterpret_cast<std::uintptr_t>(address)) == 0 &&
         type == kDeviceMemory && is_managed == 0;
}

void wait_for(cudaStream_t stream) {
  if (current_gpu()) check(find<cudaStream_t>("cuStreamSynchronize")(stream), "wait for the stream");
}

bool is_capturing(cudaStream_t stream) {
  const auto ask = find<cudaStream_t, int*>("cuStreamIsCapturing");
  int status = 0;
  return ask != nullptr && ask(stream, &status) == 0 && status != 0;
}

void record_event(cudaEvent_t event, cudaStream_t stream) {
  if (const auto record = find<cudaEvent_t, cudaStream_t>("cuEventRecord"))
    check(record(event, stream), "record the event that says the inputs are consumed");
}

}  // namespace tare::nvinfer
