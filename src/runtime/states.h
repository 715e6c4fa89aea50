#pragma once

#include <span>
#include <vector>

#include "runtime/engine_state.h"

namespace tare::runtime {

// The bytes of a context's block of states, and where each lies in it.
struct StatePlan {
  explicit StatePlan(const format::Profile& profile);

  std::vector<std::uint64_t> places;
  std::uint64_t bytes = 0;
};

// A context's states: their memory, and the shape that each has. No run may be under way in a call that
// touches the memory. The engine must outlive it.
class States {
 public:
  States() = default;
  explicit States(const Engine::State& engine);

  bool empty() const { return shapes_.empty(); }
  bool any_grows() const;
  std::byte* address_of(std::size_t state) const {
    return static_cast<std::byte*>(memory_.data()) + places_[state];
  }
  // -1 where the first run's inputs are yet to settle a size.
  const std::vector<Shape>& shapes() const { return shapes_; }

  // Throws InvalidArgument if a failed run has spoilt one.
  void require_sound() const;
  // Takes the shapes that a run leaves.
  void advance(const format::Profile& profile, std::span<const std::int64_t> exprs);
  // For a run that failed. Before advance(), the rows that it appended count for nothing.
  void spoil(bool has_advanced);

  void reset();
  Tensor read(std::size_t state, const Shape& shape) const;
  void write(std::size_t state, const TensorView& values);
  void truncate(std::int64_t length);

  using Snapshot = std::vector<std::vector<std::byte>>;
  Snapshot snapshot() const;
  void restore(const Snapshot& snapshot) const;

 private:
  const format::State& record(std::size_t state) const { return *engine_->profile(0).states()->Get(state); }
  const TensorInfo& info(std::size_t state) const { return engine_->info.states[state]; }
  bool only_appends(std::size_t state) const;
  void clear(std::size_t state) const;

  const Engine::State* engine_ = nullptr;
  std::vector<std::uint64_t> places_;
  DeviceMemory memory_;
  std::vector<Shape> shapes_;
  std::vector<bool> is_spoilt_;
};

}  // namespace tare::runtime
