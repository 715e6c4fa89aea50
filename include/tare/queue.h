#pragma once

#include <cstddef>
#include <memory>

#include "tare/memory.h"
#include "tare/runtime.h"

// Streams, events and copies, for a program that links no CUDA library. Each `device` is a CUDA device
// number, or kCpu, where work is done before the call returns.
namespace tare {

// Host memory that the GPU can copy to and from while the host goes on.
TARE_API DeviceMemory allocate_pinned(std::size_t bytes, int device = 0);

// A point in a queue's work, and the time at which the device reached it. Any thread may use it, but not
// while another records it.
class TARE_API Event {
 public:
  explicit Event(int device = 0);
  Event(Event&&) noexcept;
  Event& operator=(Event&&) noexcept;
  ~Event();

  // Waits until the device reaches it. One that was never recorded has been reached.
  void synchronize() const;
  // Waits for both, which must have been recorded. On a GPU the result has a float's precision.
  double ms_since(const Event& earlier) const;

 private:
  friend class Queue;
  struct State;
  std::unique_ptr<State> state_;
};

// Work that runs in order, and waits for no other stream. One thread at a time may use it. Its destructor
// waits for its work.
class TARE_API Queue {
 public:
  explicit Queue(int device = 0);
  Queue(Queue&&) noexcept;
  Queue& operator=(Queue&&) noexcept;
  ~Queue();

  // For Context::enqueue().
  Stream stream() const;

  // The memory must outlive the copy. Unless the host's side is pinned, the call may wait for it.
  void copy_to_device(void* to, const void* from, std::size_t bytes);
  void copy_to_host(void* to, const void* from, std::size_t bytes);
  void copy_within_device(void* to, const void* from, std::size_t bytes);

  // Moves the event to the end of the work so far.
  void record(Event& event);
  // Holds later work until the device reaches the event, as it is now recorded. The host does not wait.
  void wait_for(const Event& event);
  void synchronize();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tare
