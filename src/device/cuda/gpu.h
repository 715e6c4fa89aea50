#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <new>
#include <utility>

#include "device/cuda/driver.h"

namespace tare::device::cuda {

// A reference to a GPU's primary context. Thread-safe.
class Gpu {
 public:
  explicit Gpu(int number);
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;
  ~Gpu();

  int number() const { return number_; }
  // Whether it is sm_90 or later, where a kernel can start before the last has ended.
  bool is_hopper_or_later() const { return architecture_ >= 90; }
  CUdevice handle() const { return handle_; }
  CUcontext context() const { return context_; }

  // What Tare has taken from the driver on this GPU, in the whole process.
  std::atomic<std::uint64_t>& bytes_held() const { return *bytes_held_; }
  std::pair<std::size_t, std::size_t> free_and_total() const;
  // Like check(), with figures if the GPU is out of memory.
  void check_allocation(CUresult result, std::uint64_t bytes) const;

 private:
  int number_, architecture_ = 0;
  CUdevice handle_;
  CUcontext context_ = nullptr;
  std::atomic<std::uint64_t>* bytes_held_ = nullptr;
};

// While it lives, the GPU's context is current on this thread, and the thread's calls cannot spoil a stream
// capture that the application has under way.
class UsingGpu {
 public:
  explicit UsingGpu(const Gpu& gpu) : UsingGpu(gpu, std::nothrow) { check(pushed_, "use the GPU's context"); }
  // For cleaning up, which goes on whatever fails.
  UsingGpu(const Gpu& gpu, std::nothrow_t) noexcept;
  UsingGpu(const UsingGpu&) = delete;
  UsingGpu& operator=(const UsingGpu&) = delete;
  ~UsingGpu();

 private:
  CUstreamCaptureMode capture_mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
  CUresult pushed_, relaxed_;
};

// Owns a driver object. The Gpu outlives it.
template <class Handle, auto destroy>
class Owned {
 public:
  explicit Owned(const Gpu& gpu) : gpu_(&gpu) {}
  Owned(Owned&& other) noexcept : gpu_(other.gpu_), handle_(std::exchange(other.handle_, {})) {}
  ~Owned() {
    if (handle_ == Handle{}) return;
    const UsingGpu scope(*gpu_, std::nothrow);
    (driver().*destroy)(handle_);
  }

  Handle get() const { return handle_; }
  // For the call that creates it.
  Handle* out() { return &handle_; }

 private:
  const Gpu* gpu_;
  Handle handle_{};
};

using OwnedStream = Owned<CUstream, &Driver::cuStreamDestroy>;
using OwnedEvent = Owned<CUevent, &Driver::cuEventDestroy>;

// The stream does not wait for the default one.
OwnedStream create_stream(const Gpu& gpu);
OwnedEvent create_event(const Gpu& gpu, CUevent_flags flags);

inline CUdeviceptr device_pointer(const void* address) { return reinterpret_cast<CUdeviceptr>(address); }

}  // namespace tare::device::cuda
