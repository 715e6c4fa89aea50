#pragma once

#include <cstddef>
#include <memory>

#include "tare/runtime.h"

// What tare/queue.h needs of a device. Objects that meet in a call are of one device.
namespace tare::device {

class Event {
 public:
  virtual ~Event() = default;

  virtual void synchronize() const = 0;
  virtual bool is_reached() const = 0;
  // Both have been reached.
  virtual double ms_since(const Event& earlier) const = 0;
};

// Its destructor waits for its work.
class Queue {
 public:
  virtual ~Queue() = default;

  virtual Stream stream() const = 0;
  virtual void copy_to_device(void* to, const void* from, std::size_t bytes) = 0;
  virtual void copy_to_host(void* to, const void* from, std::size_t bytes) = 0;
  virtual void copy_within_device(void* to, const void* from, std::size_t bytes) = 0;
  virtual void record(Event& event) = 0;
  virtual void wait_for(const Event& event) = 0;
  virtual void synchronize() = 0;
};

}  // namespace tare::device
