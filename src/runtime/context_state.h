// What a Context holds, and the steps that every run of it takes. One thread uses a state at a time.
#pragma once

#include <functional>

#include "runtime/bindings.h"
#include "runtime/profiles.h"

namespace tare {

// A nested type would else be exported with its class.
struct [[gnu::visibility("hidden")]] Context::State {
  ~State();

  std::shared_ptr<const Engine::State> engine;
  DeviceMemory arena;
  DeviceMemory fetched_weights;  // MemoryInfo::staging
  runtime::States states;
  std::vector<std::uint64_t> staging_bytes;
  std::vector<DeviceMemory> staging;  // run()'s inputs and outputs

  device::FaultRecord faults;

  std::optional<std::size_t> only_profile;
  std::optional<std::uint64_t> seed;    // of the next run
  std::vector<Shape> shapes;            // of the inputs
  std::optional<runtime::Sizes> sizes;  // under those shapes, once they are checked
  std::vector<runtime::Binding> bindings;

  // The frame of the last run.
  std::size_t last_profile = 0;
  std::vector<std::int64_t> last_exprs;
  std::vector<std::byte*> last_buffers;
  device::Executor* last_executor = nullptr;
  bool has_run = false;
  bool last_is_as_bound = false;  // whether the shapes and bindings still give it
  bool awaits_weights = false;    // the engine's resident block is empty

  // One for each profile. Last, so that they wait for their work before any memory is released.
  std::vector<std::unique_ptr<device::Executor>> executors;
  // The same, for the run that brings swapped weights back.
  std::vector<std::unique_ptr<device::Executor>> arrival_executors;

  static State& of(const Context& context) { return *context.state_; }
  device::Executor& executor() const { return *last_executor; }
  runtime::Profiles profiles() const { return {engine->record(), engine->info, only_profile}; }
};

namespace runtime {

using StartRun = std::function<void(device::Executor&, const device::Frame&)>;

// Adds the shapes of the states to those of the inputs.
std::vector<Shape> with_states(const Context::State& state, std::vector<Shape> shapes);
const Sizes& current_sizes(Context::State& state);
void forget_sizes(Context::State& state);
Shape shape_of_state(const Context::State& state, std::size_t number);
void advance_states(Context::State& state);
void finish_runs(Context::State& state);
void set_frame(Context::State& state, std::span<const Binding> bindings);
device::Frame last_frame(Context::State& state);
// For what cannot fetch them on its way.
void bring_weights_now(Context::State& state);
// Has the last frame run as any other from now on, if it brought the weights.
void leave_arrival(Context::State& state);
void raise_earlier_fault(Context::State& state);
void set_seed(Context::State& state, std::uint64_t seed);
// Only the weights of a refittable engine can change.
std::shared_lock<std::shared_mutex> keep_weights(const Engine::State& engine);
// A bad value may be what makes a run fail in another way, and must not be left for the next run to find.
void run_steps(Context::State& state, const StartRun& start);
Shape last_shape_of(const Context::State& state, const format::Tensor& record);

// For work during which a run may fail, or be found to have failed.
template <class Work>
void guarding_states(Context::State& state, bool has_advanced, const Work& work) {
  try {
    work();
  } catch (...) {
    state.states.spoil(has_advanced);
    throw;
  }
}

}  // namespace runtime
}  // namespace tare
