#include "device/cuda/gpu_queue.h"

#include "base/error.h"
#include "device/cuda/gpu.h"

namespace tare::device::cuda {
namespace {

class GpuEvent final : public Event {
 public:
  explicit GpuEvent(int device) : gpu_(device), event_(create_event(gpu_, CU_EVENT_DEFAULT)) {}

  static CUevent handle_of(const Event& event) { return static_cast<const GpuEvent&>(event).event_.get(); }

  void synchronize() const override {
    const UsingGpu scope(gpu_);
    check(driver().cuEventSynchronize(event_.get()), "finish the work before an event");
  }

  bool is_reached() const override {
    const UsingGpu scope(gpu_);
    const CUresult result = driver().cuEventQuery(event_.get());
    if (result != CUDA_ERROR_NOT_READY) check(result, "finish the work before an event");
    return result == CUDA_SUCCESS;
  }

  double ms_since(const Event& earlier) const override {
    const UsingGpu scope(gpu_);
    float milliseconds = 0;
    check(driver().cuEventElapsedTime(&milliseconds, handle_of(earlier), event_.get()),
          "read the GPU's clock");
    return milliseconds;
  }

 private:
  Gpu gpu_;
  OwnedEvent event_;
};

class GpuQueue final : public Queue {
 public:
  explicit GpuQueue(int device) : gpu_(device), stream_(create_stream(gpu_)) {}

  ~GpuQueue() override {
    const UsingGpu scope(gpu_, std::nothrow);
    driver().cuStreamSynchronize(stream_.get());
  }

  Stream stream() const override { return stream_.get(); }

  void copy_to_device(void* to, const void* from, std::size_t bytes) override {
    const UsingGpu scope(gpu_);
    check(driver().cuMemcpyHtoDAsync(device_pointer(to), from, bytes, stream_.get()), "copy to the GPU");
  }

  void copy_to_host(void* to, const void* from, std::size_t bytes) override {
    const UsingGpu scope(gpu_);
    check(driver().cuMemcpyDtoHAsync(to, device_pointer(from), bytes, stream_.get()), "copy from the GPU");
  }

  void copy_within_device(void* to, const void* from, std::size_t bytes) override {
    const UsingGpu scope(gpu_);
    check(driver().cuMemcpyAsync(device_pointer(to), device_pointer(from), bytes, stream_.get()),
          "copy on the GPU");
  }

  void record(Event& event) override {
    const UsingGpu scope(gpu_);
    check(driver().cuEventRecord(GpuEvent::handle_of(event), stream_.get()), "record an event");
  }

  void wait_for(const Event& event) override {
    const UsingGpu scope(gpu_);
    check(driver().cuStreamWaitEvent(stream_.get(), GpuEvent::handle_of(event), 0), "wait for an event");
  }

  void synchronize() override {
    const UsingGpu scope(gpu_);
    check(driver().cuStreamSynchronize(stream_.get()), "finish the queue's work");
  }

 private:
  Gpu gpu_;
  OwnedStream stream_;
};

class PinnedAllocator final : public Allocator {
 public:
  explicit PinnedAllocator(int device) : Allocator(kCpu), gpu_(device) {}

  void* allocate(std::size_t bytes) override { return pin_host_memory(gpu_, bytes); }
  void release(void* address, std::size_t /*bytes*/) noexcept override { unpin_host_memory(gpu_, address); }

 private:
  Gpu gpu_;
};

}  // namespace

std::unique_ptr<Event> make_event(int device) { return std::make_unique<GpuEvent>(device); }
std::unique_ptr<Event> mark_stream(const Gpu& gpu, Stream stream) {
  const UsingGpu scope(gpu);
  if (is_capturing(stream))
    fail(ErrorCode::InvalidArgument,
         "the stream is being captured, so its work has no end to wait for; do this outside the capture");
  auto event = std::make_unique<GpuEvent>(gpu.number());
  check(driver().cuEventRecord(GpuEvent::handle_of(*event), stream), "record an event");
  return event;
}

std::unique_ptr<Queue> make_queue(int device) { return std::make_unique<GpuQueue>(device); }
std::shared_ptr<Allocator> make_pinned_allocator(int device) {
  return std::make_shared<PinnedAllocator>(device);
}

}  // namespace tare::device::cuda
