#include "tare/queue.h"

#include <chrono>
#include <cstring>
#include <new>

#include "base/error.h"
#include "device/cuda/gpu_queue.h"

namespace tare {

struct Event::State {
  int device;
  std::unique_ptr<device::Event> event;
  bool is_recorded = false;
};

struct Queue::State {
  int device;
  std::unique_ptr<device::Queue> queue;
};

namespace {

struct HostEvent final : device::Event {
  void synchronize() const override {}
  bool is_reached() const override { return true; }
  double ms_since(const Event& earlier) const override {
    return std::chrono::duration<double, std::milli>(time - static_cast<const HostEvent&>(earlier).time)
        .count();
  }

  std::chrono::steady_clock::time_point time;
};

struct HostQueue final : device::Queue {
  Stream stream() const override { return nullptr; }
  void copy_to_device(void* to, const void* from, std::size_t bytes) override {
    std::memmove(to, from, bytes);
  }
  void copy_to_host(void* to, const void* from, std::size_t bytes) override { std::memmove(to, from, bytes); }
  void copy_within_device(void* to, const void* from, std::size_t bytes) override {
    std::memmove(to, from, bytes);
  }
  void record(device::Event& event) override {
    static_cast<HostEvent&>(event).time = std::chrono::steady_clock::now();
  }
  void wait_for(const device::Event& /*event*/) override {}
  void synchronize() override {}
};

struct HostAllocator final : Allocator {
  static constexpr std::align_val_t kAlignment{kMemoryAlignment};

  HostAllocator() : Allocator(kCpu) {}
  void* allocate(std::size_t bytes) override { return ::operator new(bytes, kAlignment); }
  void release(void* address, std::size_t /*bytes*/) noexcept override {
    ::operator delete(address, kAlignment);
  }
};

template <class State>
State& state_of(const std::unique_ptr<State>& state) {
  if (!state) fail(ErrorCode::InvalidArgument, "this queue or event has been moved from");
  return *state;
}

template <class State>
State& event_on(int device, const std::unique_ptr<State>& event) {
  if (state_of(event).device != device)
    fail(ErrorCode::InvalidArgument, "the event is of another device; make one for each device");
  return *event;
}

bool has_bytes_to_copy(const void* to, const void* from, std::size_t bytes) {
  if (bytes > 0 && (to == nullptr || from == nullptr))
    fail(ErrorCode::InvalidArgument, "cannot copy {} bytes with a null address; allocate the memory first",
         bytes);
  return bytes > 0;
}

}  // namespace

DeviceMemory allocate_pinned(std::size_t bytes, int device) {
  return at_api_boundary([&] {
    return DeviceMemory(
        device == kCpu ? std::make_shared<HostAllocator>() : device::cuda::make_pinned_allocator(device),
        bytes);
  });
}

Event::Event(int device) {
  at_api_boundary([&] {
    state_ = std::make_unique<State>(
        State{device, device == kCpu ? std::make_unique<HostEvent>() : device::cuda::make_event(device)});
  });
}

Event::Event(Event&&) noexcept = default;
Event& Event::operator=(Event&&) noexcept = default;
Event::~Event() = default;

void Event::synchronize() const { state_of(state_).event->synchronize(); }

double Event::ms_since(const Event& earlier) const {
  const State &end = state_of(state_), &start = event_on(end.device, earlier.state_);
  if (!start.is_recorded || !end.is_recorded)
    fail(ErrorCode::InvalidArgument, "an event has no time yet; call Queue::record() on both first");
  start.event->synchronize();
  end.event->synchronize();
  return end.event->ms_since(*start.event);
}

Queue::Queue(int device) {
  at_api_boundary([&] {
    state_ = std::make_unique<State>(
        State{device, device == kCpu ? std::make_unique<HostQueue>() : device::cuda::make_queue(device)});
  });
}

Queue::Queue(Queue&&) noexcept = default;
Queue& Queue::operator=(Queue&&) noexcept = default;
Queue::~Queue() = default;

Stream Queue::stream() const { return state_of(state_).queue->stream(); }

void Queue::copy_to_device(void* to, const void* from, std::size_t bytes) {
  if (has_bytes_to_copy(to, from, bytes)) state_of(state_).queue->copy_to_device(to, from, bytes);
}

void Queue::copy_to_host(void* to, const void* from, std::size_t bytes) {
  if (has_bytes_to_copy(to, from, bytes)) state_of(state_).queue->copy_to_host(to, from, bytes);
}

void Queue::copy_within_device(void* to, const void* from, std::size_t bytes) {
  if (has_bytes_to_copy(to, from, bytes)) state_of(state_).queue->copy_within_device(to, from, bytes);
}

void Queue::record(Event& event) {
  Event::State& target = event_on(state_of(state_).device, event.state_);
  state_->queue->record(*target.event);
  target.is_recorded = true;
}

void Queue::wait_for(const Event& event) {
  const Event::State& source = event_on(state_of(state_).device, event.state_);
  state_->queue->wait_for(*source.event);
}

void Queue::synchronize() { state_of(state_).queue->synchronize(); }

}  // namespace tare
