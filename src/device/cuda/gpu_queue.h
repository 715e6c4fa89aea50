#pragma once

#include <memory>

#include "device/queue.h"

// For GPU number `device`.
namespace tare::device::cuda {

class Gpu;

std::unique_ptr<Event> make_event(int device);
// An event after the work that is now in the stream.
std::unique_ptr<Event> mark_stream(const Gpu& gpu, Stream stream);
std::unique_ptr<Queue> make_queue(int device);
std::shared_ptr<Allocator> make_pinned_allocator(int device);

}  // namespace tare::device::cuda
