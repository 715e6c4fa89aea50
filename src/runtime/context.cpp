#include <algorithm>

#include "base/error.h"
#include "format/exprs.h"
#include "format/fields.h"
#include "runtime/context_state.h"
#include "runtime/host_run.h"

namespace tare {

namespace runtime {
namespace {

constexpr std::size_t kBindingAlignment = 16;

template <class Work>
decltype(auto) with_state(const std::unique_ptr<Context::State>& state, const Work& work) {
  if (!state) fail(ErrorCode::InvalidArgument, "this context has been moved from");
  return at_api_boundary([&] { return work(*state, *state->engine); });
}

bool draws_numbers(const Engine::State& engine) {
  return std::ranges::any_of(format::items(engine.record().profiles()), [](const format::Profile* profile) {
    return std::ranges::any_of(format::items(profile->symbols()),
                               [](const format::Symbol* symbol) { return symbol->seed_shift() >= 0; });
  });
}

std::unique_ptr<Context::State> create_state(std::shared_ptr<const Engine::State> engine,
                                             const EngineInfo& sizes, DeviceMemory arena) {
  auto state = std::make_unique<Context::State>();
  for (const TensorInfo& input : sizes.inputs) state->shapes.push_back(input.range.opt);
  for (const auto* tensors : {&sizes.inputs, &sizes.outputs}) {
    for (const TensorInfo& tensor : *tensors) state->staging_bytes.push_back(tensor.max_bytes);
  }
  state->bindings.resize(engine->info.inputs.size() + engine->info.outputs.size());
  for (std::size_t input = 0; input < sizes.inputs.size(); ++input) {
    if (sizes.inputs[input].shape_tensor) state->bindings[input].emplace();
  }
  state->arena = std::move(arena);
  state->engine = std::move(engine);
  state->states = States(*state->engine);
  if (const std::size_t bytes = sizes.memory.fault_record; bytes > 0)
    state->faults = {state->engine->record(), state->engine->device->allocate_shared(bytes)};
  state->fetched_weights = allocate(*state->engine, sizes.memory.staging, "the weights' staging area");
  const device::Program& program = *state->engine->program;
  const Weights& weights = state->engine->weights;
  for (std::size_t profile = 0; profile < sizes.profiles.size(); ++profile) {
    const format::FetchSchedule& streaming = weights.plan.profiles[profile].streaming;
    state->executors.push_back(streaming.fetches.empty()
                                   ? program.create_executor(profile)
                                   : program.create_fetching_executor(profile, streaming));
    if (!weights.arrivals.empty())
      state->arrival_executors.push_back(
          program.create_fetching_executor(profile, weights.arrivals[profile]));
  }
  state->last_executor = state->executors.front().get();
  return state;
}

}  // namespace

Context create_context(std::shared_ptr<const Engine::State> engine, const EngineInfo& sizes,
                       DeviceMemory arena) {
  return Context(create_state(std::move(engine), sizes, std::move(arena)));
}

Context create_context_with_staging(const std::shared_ptr<const Engine::State>& engine) {
  auto state = create_state(engine, engine->info, allocate_arena(*engine, engine->info.memory));
  allocate_staging(*state);
  return Context(std::move(state));
}

void swap_out(Context& context) {
  Context::State& state = Context::State::of(context);
  state.executor().synchronize();
  state.arena = {};
  state.staging.clear();
  state.last_is_as_bound = false;
}

void swap_in(Context& context) {
  Context::State& state = Context::State::of(context);
  state.arena = allocate_arena(*state.engine, state.engine->info.memory);
  allocate_staging(state);
  state.has_run = false;
  state.awaits_weights = true;
}

}  // namespace runtime

Context::Context(std::unique_ptr<State> state) : state_(std::move(state)) {}
Context::Context(Context&&) noexcept = default;
Context& Context::operator=(Context&&) noexcept = default;
Context::~Context() = default;

void Context::set_shape(std::string_view input, const Shape& shape) {
  runtime::with_state(state_, [&](State& state, const Engine::State& engine) {
    const std::size_t number = runtime::find_input(engine.info, input);
    if (shape == state.shapes[number]) return;
    state.profiles().require_in_range(number, shape);
    state.shapes[number] = shape;
    runtime::forget_sizes(state);
  });
}

Shape Context::shape(std::string_view tensor) const {
  return runtime::with_state(state_, [&](State& state, const Engine::State& engine) {
    if (const auto own = runtime::state_named(engine.info, tensor))
      return runtime::shape_of_state(state, *own);
    const std::size_t number = runtime::find_tensors(engine.info, tensor).front();
    if (number < state.shapes.size()) return state.shapes[number];
    const runtime::Sizes& sizes = runtime::current_sizes(state);
    return format::shape_of(runtime::tensor_at(engine.profile(sizes.profile), number), sizes.exprs);
  });
}

Shape Context::result_shape(std::string_view output) const {
  return runtime::with_state(state_, [&](State& state, const Engine::State& engine) {
    const std::size_t number = runtime::find_tensors(engine.info, output).back();
    if (!state.has_run)
      fail(ErrorCode::InvalidArgument, "there is no result yet; call run() or enqueue() first");
    return runtime::last_shape_of(state, runtime::tensor_at(engine.profile(state.last_profile), number));
  });
}

void Context::set_profile(std::optional<std::size_t> profile) {
  runtime::with_state(state_, [&](State& state, const Engine::State& engine) {
    const std::vector<ProfileInfo>& profiles = engine.info.profiles;
    if (profile >= profiles.size()) {
      fail(ErrorCode::InvalidArgument, "the engine has no profile {}; choose from 0 to {}", *profile,
           profiles.size() - 1);
    }
    for (std::size_t number = 0; profile && number < state.shapes.size(); ++number)
      state.shapes[number] = profiles[*profile].inputs[number].range.opt;
    state.only_profile = profile;
    runtime::forget_sizes(state);
  });
}

void Context::set_seed(std::uint64_t seed) {
  runtime::with_state(state_, [&](State& state, const Engine::State& engine) {
    if (runtime::draws_numbers(engine)) runtime::set_seed(state, seed);
  });
}

std::size_t Context::profile() const {
  return runtime::with_state(
      state_, [](State& state, const Engine::State&) { return runtime::current_sizes(state).profile; });
}

void Context::bind(std::string_view tensor, void* address, std::size_t bytes) {
  runtime::with_state(state_, [&](State& state, const Engine::State& engine) {
    const std::vector<std::size_t> numbers = runtime::find_tensors(engine.info, tensor);
    if (bytes > 0) {
      with_context(fmt::format("binding '{}'", tensor),
                   [&] { runtime::require_usable(engine, address, runtime::kBindingAlignment); });
    }
    // With shapes still to be chosen, the size is checked at enqueue().
    if (engine.info.profiles.size() == 1 && format::items(engine.profile(0).symbols()).size() == 0) {
      runtime::require_room(engine, numbers.front(), bytes, runtime::current_sizes(state));
    }
    for (const std::size_t number : numbers)
      state.bindings[number].emplace(static_cast<std::byte*>(address), bytes);
    state.last_is_as_bound = false;
  });
}

void Context::enqueue(Stream stream) {
  runtime::with_state(state_, [&](State& state, const Engine::State& engine) {
    runtime::raise_earlier_fault(state);
    state.states.require_sound();
    if (state.states.any_grows() && engine.device->is_capturing(stream)) {
      fail(ErrorCode::Unsupported,
           "this engine cannot be recorded in a stream capture, since its states grow with each run; enqueue "
           "it outside the capture");
    }
    if (state.awaits_weights && engine.device->is_capturing(stream)) runtime::bring_weights_now(state);
    if (!state.last_is_as_bound) runtime::set_frame(state, state.bindings);
    state.last_is_as_bound = true;
    runtime::run_steps(state, [&](device::Executor& executor, const device::Frame& frame) {
      executor.enqueue(frame, stream);
    });
    runtime::advance_states(state);
  });
}

void Context::synchronize() {
  runtime::with_state(state_, [](State& state, const Engine::State&) { runtime::finish_runs(state); });
}

void Context::reset_states() {
  runtime::with_state(state_, [](State& state, const Engine::State&) {
    runtime::finish_runs(state);
    runtime::forget_sizes(state);
    state.states.reset();
  });
}

Tensor Context::get_state(std::string_view name) {
  return runtime::with_state(state_, [&](State& state, const Engine::State& engine) {
    const std::size_t number = runtime::find_state(engine.info, name);
    runtime::finish_runs(state);
    return state.states.read(number, runtime::shape_of_state(state, number));
  });
}

void Context::set_state(const TensorView& state) {
  runtime::with_state(state_, [&](State& own, const Engine::State& engine) {
    const std::size_t number = runtime::find_state(engine.info, state.name);
    runtime::finish_runs(own);
    runtime::forget_sizes(own);
    own.states.write(number, state);
  });
}

void Context::truncate_states(std::int64_t length) {
  runtime::with_state(state_, [&](State& state, const Engine::State&) {
    runtime::finish_runs(state);
    runtime::forget_sizes(state);
    state.states.truncate(length);
  });
}

void Context::tolerate(Tolerated faults, Logger logger) {
  runtime::with_state(state_, [&](State& state, const Engine::State& engine) {
    engine.device->require_access();
    state.faults.tolerate(faults, std::move(logger));
  });
}

std::vector<Tensor> Context::run(const std::vector<TensorView>& inputs) {
  return runtime::with_state(state_, [&](State& state, const Engine::State&) {
    return runtime::run_on_host_tensors(state, inputs);
  });
}

Timings Context::time(int runs, bool each_step) {
  return runtime::with_state(state_, [&](State& state, const Engine::State&) {
    if (runs < 1) fail(ErrorCode::InvalidArgument, "cannot time {} runs; ask for at least one", runs);
    if (!state.has_run)
      fail(ErrorCode::InvalidArgument, "there is no run to repeat; call run() or enqueue() first");
    runtime::raise_earlier_fault(state);
    if (!state.states.empty()) runtime::finish_runs(state);
    runtime::leave_arrival(state);
    const runtime::States::Snapshot kept = state.states.snapshot();
    Timings timings;
    runtime::guarding_states(state, true, [&] {
      const auto lock = runtime::keep_weights(*state.engine);
      timings = state.executor().time(runtime::last_frame(state), runs, each_step);
      state.states.restore(kept);
      state.faults.raise();
    });
    return timings;
  });
}

}  // namespace tare
