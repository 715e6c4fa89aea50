#pragma once

#include <cuda.h>
#include <dlfcn.h>

#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <string>
#include <vector>

// The second step lets cuda.h's macros rename the call first.
#define DRIVER(name) DRIVER_SYMBOL(name)
#define DRIVER_SYMBOL(name) nvinfer_test::DriverCall<decltype(&::name)>(#name)

namespace nvinfer_test {

inline void* driver() {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  return library;
}

template <class Function>
class DriverCall {
 public:
  explicit DriverCall(const char* name) : name_(name) {}

  template <class... Arguments>
  CUresult attempt(Arguments... arguments) const {
    return reinterpret_cast<Function>(dlsym(driver(), name_))(arguments...);
  }
  template <class... Arguments>
  void operator()(Arguments... arguments) const {
    if (attempt(arguments...) != CUDA_SUCCESS) throw std::runtime_error(std::string(name_) + " failed");
  }

 private:
  const char* name_;
};

inline bool has_gpu() {
  static const bool found = driver() != nullptr && DRIVER(cuInit).attempt(0) == CUDA_SUCCESS;
  return found;
}

// As an application that has called cudaSetDevice(0) and cudaStreamCreate(), if there is a GPU.
class Device {
 public:
  Device() {
    if (!has_gpu()) return;
    CUcontext context = nullptr;
    DRIVER(cuDevicePrimaryCtxRetain)(&context, 0);
    DRIVER(cuCtxPushCurrent)(context);
    DRIVER(cuStreamCreate)(&stream, CU_STREAM_DEFAULT);
    int major = 0, minor = 0;
    DRIVER(cuDeviceGetAttribute)(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0);
    DRIVER(cuDeviceGetAttribute)(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0);
    architecture = 10 * major + minor;
  }
  Device(const Device&) = delete;
  ~Device() {
    for (void* block : blocks_) release(block);
    if (!has_gpu()) return;
    CUcontext context = nullptr;
    DRIVER(cuStreamDestroy).attempt(stream);
    DRIVER(cuCtxPopCurrent).attempt(&context);
    DRIVER(cuDevicePrimaryCtxRelease).attempt(0);
  }

  static void* allocate(size_t bytes) {
    if (!has_gpu()) return aligned_alloc(256, (bytes + 255) / 256 * 256);
    CUdeviceptr address = 0;
    DRIVER(cuMemAlloc)(&address, bytes);
    return reinterpret_cast<void*>(address);
  }
  static void release(void* address) {
    has_gpu() ? void(DRIVER(cuMemFree).attempt(reinterpret_cast<CUdeviceptr>(address))) : std::free(address);
  }

  // The copy lasts as long as this object.
  template <class T>
  void* put(const std::vector<T>& values) {
    blocks_.push_back(allocate(values.size() * sizeof(T)));
    return overwrite(blocks_.back(), values);
  }
  // After the stream's work.
  template <class T>
  void* overwrite(void* address, const std::vector<T>& values) {
    const size_t bytes = values.size() * sizeof(T);
    if (!has_gpu()) return std::memcpy(address, values.data(), bytes);
    DRIVER(cuMemcpyHtoDAsync)(reinterpret_cast<CUdeviceptr>(address), values.data(), bytes, stream);
    DRIVER(cuStreamSynchronize)(stream);
    return address;
  }
  void* zeros(size_t bytes) { return put(std::vector<char>(bytes)); }

  // After the stream's work.
  template <class T = float>
  std::vector<T> get(const void* address, size_t count) {
    std::vector<T> values(count);
    if (!has_gpu()) return {static_cast<const T*>(address), static_cast<const T*>(address) + count};
    DRIVER(cuStreamSynchronize)(stream);
    DRIVER(cuMemcpyDtoHAsync)
    (values.data(), reinterpret_cast<CUdeviceptr>(address), count * sizeof(T), stream);
    DRIVER(cuStreamSynchronize)(stream);
    return values;
  }

  CUstream stream = nullptr;
  int architecture = 0;

 private:
  std::vector<void*> blocks_;
};

}  // namespace nvinfer_test
