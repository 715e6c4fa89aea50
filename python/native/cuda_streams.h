// What DLPack asks of an application beyond Tare's API: ordering its streams. An engine of the GPU must have
// been loaded first. No call here spoils a stream capture that some thread has under way.
#pragma once

#include "device/cuda/gpu.h"
#include "tare/runtime.h"

namespace tare::python {

bool is_capturing(int device, Stream stream);

// A point in a stream's work. It outlives the stream. Thread-safe.
class StreamMark {
 public:
  StreamMark(int device, Stream stream);

  bool is_reached() const;
  void wait() const;
  // Holds the later work of `stream` back until then.
  void put_before(Stream stream) const;

 private:
  device::cuda::OwnedEvent event_;
  const device::cuda::Gpu& gpu_;
};

}  // namespace tare::python
