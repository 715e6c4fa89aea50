#pragma once

#include <cstddef>
#include <memory>

#include "tare/export.h"

namespace tare {

// In place of a CUDA device number.
constexpr int kCpu = -1;

// Weights and arenas start at a multiple of this.
constexpr std::size_t kMemoryAlignment = 256;

// A source of one device's memory. Any thread may call it, though never during a run. It is kept alive until
// all that came from it has been released.
class TARE_API Allocator {
 public:
  // A CUDA device number, or kCpu.
  explicit Allocator(int device) : device_(device) {}
  Allocator(const Allocator&) = delete;
  Allocator& operator=(const Allocator&) = delete;
  virtual ~Allocator() = default;

  int device() const { return device_; }

  // Returns memory aligned to kMemoryAlignment; `bytes` is never 0. If there is none, returns null or throws.
  virtual void* allocate(std::size_t bytes) = 0;
  // Tare's own work on the memory is over. The application's, on a block from Engine::allocate(), may not be.
  virtual void release(void* address, std::size_t bytes) noexcept = 0;

 private:
  int device_;
};

// A block of device memory. Copies share it, and the last one releases it.
class TARE_API DeviceMemory {
 public:
  DeviceMemory() = default;
  // Throws OutOfMemory if the allocator has none.
  DeviceMemory(std::shared_ptr<Allocator> allocator, std::size_t bytes);
  // Memory that the caller keeps alive.
  static DeviceMemory borrow(void* address, std::size_t bytes);

  void* data() const { return address_.get(); }
  std::size_t size() const { return address_ ? bytes_ : 0; }

 private:
  friend class Pool;

  std::shared_ptr<void> address_;
  std::size_t bytes_ = 0;
};

}  // namespace tare
