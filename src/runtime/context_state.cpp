#include "runtime/context_state.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "format/exprs.h"
#include "format/fields.h"

namespace tare {

// A caller who only enqueues may have made no call that could report the last run's fault.
Context::State::~State() {
  if ((!has_run && !awaits_weights) || engine->info.memory.fault_record == 0) return;
  try {
    executor().synchronize();
    faults.raise();
  } catch (const Error& error) {
    if (error.code() == ErrorCode::InvalidArgument)
      log({}, LogLevel::Error, "a run failed, and its context was released before a call could say so: {}",
          error.what());
  } catch (...) {  // NOLINT(bugprone-empty-catch): the application's logger threw
  }
}

namespace runtime {

std::vector<Shape> with_states(const Context::State& state, std::vector<Shape> shapes) {
  shapes.insert(shapes.end(), state.states.shapes().begin(), state.states.shapes().end());
  const auto is_open = [](const Shape& shape) { return std::ranges::count(shape, -1) > 0; };
  return std::ranges::any_of(state.states.shapes(), is_open) ? state.profiles().complete(shapes) : shapes;
}

const Sizes& current_sizes(Context::State& state) {
  if (!state.sizes) state.sizes = state.profiles().resolve(with_states(state, state.shapes), {state.seed});
  return *state.sizes;
}

void forget_sizes(Context::State& state) {
  state.sizes.reset();
  state.last_is_as_bound = false;
}

Shape shape_of_state(const Context::State& state, std::size_t number) {
  const Shape& own = state.states.shapes()[number];
  return std::ranges::count(own, -1) == 0 ? own
                                          : with_states(state, state.shapes)[state.shapes.size() + number];
}

void advance_states(Context::State& state) {
  state.states.advance(state.engine->profile(state.last_profile), state.last_exprs);
  if (state.states.any_grows()) forget_sizes(state);
}

void finish_runs(Context::State& state) {
  guarding_states(state, true, [&] {
    state.executor().synchronize();
    state.faults.raise();
  });
}

void set_frame(Context::State& state, std::span<const Binding> bindings) {
  const Sizes& sizes = current_sizes(state);
  device::Executor* executor =
      (state.awaits_weights ? state.arrival_executors : state.executors)[sizes.profile].get();
  // Executors order their own runs, but they share the arena.
  if (state.has_run && executor != state.last_executor) state.executor().synchronize();
  state.last_buffers = place_buffers(*state.engine, state.arena, state.states,
                                     state.faults.start_of(sizes.profile), bindings, sizes);
  state.last_profile = sizes.profile;
  state.last_executor = executor;
  state.last_exprs = sizes.exprs;
  state.has_run = true;
}

device::Frame last_frame(Context::State& state) {
  const Weights& weights = state.engine->weights;
  return {
      state.last_exprs, state.last_buffers, &state.faults, weights.host_data(),
      state.awaits_weights ? weights.resident_data() : static_cast<std::byte*>(state.fetched_weights.data())};
}

void bring_weights_now(Context::State& state) {
  const Weights& weights = state.engine->weights;
  state.engine->device->copy_to_device(weights.resident_data(),
                                       {weights.host_data(), weights.resident.size()});
  state.awaits_weights = state.last_is_as_bound = false;
}

void leave_arrival(Context::State& state) {
  device::Executor* usual = state.executors[state.last_profile].get();
  if (state.last_executor == usual) return;
  state.executor().synchronize();
  if (state.awaits_weights) bring_weights_now(state);
  state.last_executor = usual;
}

void raise_earlier_fault(Context::State& state) {
  state.engine->device->require_access();
  if (!state.faults.has_failed()) return;
  guarding_states(state, true, [&] {
    state.executor().synchronize();
    state.faults.raise("that was in an earlier run, whose outputs are wrong, and this call has started none");
  });
}

void set_seed(Context::State& state, std::uint64_t seed) {
  state.seed = seed;
  forget_sizes(state);
}

std::shared_lock<std::shared_mutex> keep_weights(const Engine::State& engine) {
  return engine.info.parameters.empty() ? std::shared_lock<std::shared_mutex>()
                                        : engine.replacement.for_run();
}

void run_steps(Context::State& state, const StartRun& start) {
  // An odd step of 2^64 over the golden ratio keeps the runs of nearby seeds apart.
  if (state.seed) set_seed(state, *state.seed + 0x9E3779B97F4A7C15);
  try {
    const auto lock = keep_weights(*state.engine);
    start(state.executor(), last_frame(state));
  } catch (const Error& error) {
    state.states.spoil(false);
    if (error.code() != ErrorCode::DeviceFailure) state.faults.raise();
    throw;
  }
  if (std::exchange(state.awaits_weights, false)) state.last_is_as_bound = false;
}

Shape last_shape_of(const Context::State& state, const format::Tensor& record) {
  Shape shape = format::shape_of(record, state.last_exprs);
  const auto& real = format::items(record.real_shape());
  const std::span<const std::int64_t> exprs = state.executor().final_exprs();
  for (std::uint32_t axis = 0; axis < real.size(); ++axis) {
    const std::int64_t size = exprs.empty() ? state.last_exprs[real[axis]] : exprs[real[axis]];
    ensure(size >= 0 && size <= shape[axis], "an output stays within its bounds");
    shape[axis] = size;
  }
  return shape;
}

}  // namespace runtime
}  // namespace tare
