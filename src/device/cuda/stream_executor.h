#pragma once

#include "device/cuda/gpu.h"
#include "device/device.h"

namespace tare::device::cuda {

// What both executors share: a stream of their own, and an event after the last run. Their destructors call
// finish_work(), since the work uses their members.
class StreamExecutor : public Executor {
 public:
  void synchronize() final {
    const UsingGpu scope(gpu_);
    check(driver().cuEventSynchronize(last_run_.get()), "finish the run");
  }

  void run(const Frame& frame) final {
    enqueue(frame, own_stream_.get());
    synchronize();
  }

 protected:
  explicit StreamExecutor(const Gpu& gpu)
      : gpu_(gpu), own_stream_(create_stream(gpu)), last_run_(create_event(gpu, CU_EVENT_DISABLE_TIMING)) {}

  void finish_work() noexcept {
    const UsingGpu scope(gpu_, std::nothrow);
    driver().cuEventSynchronize(last_run_.get());
    driver().cuStreamSynchronize(own_stream_.get());
  }

  const Gpu& gpu_;
  OwnedStream own_stream_;
  OwnedEvent last_run_;
};

}  // namespace tare::device::cuda
