#include "runtime/host_run.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "base/text.h"
#include "format/exprs.h"
#include "format/fields.h"

namespace tare::runtime {
namespace {

// The caller's tensors in the order of the engine's inputs, each checked on its own.
std::vector<const TensorView*> match_inputs(const Context::State& state,
                                            const std::vector<TensorView>& given) {
  const Engine::State& engine = *state.engine;
  std::vector<const TensorView*> matched(engine.info.inputs.size());
  for (const TensorView& view : given) {
    const std::size_t number = find_input(engine.info, view.name);
    const TensorInfo& input = engine.info.inputs[number];
    if (std::exchange(matched[number], &view) != nullptr) {
      fail(ErrorCode::InvalidArgument, "input '{}' is given twice; give it once", input.name);
    }
    if (view.type != input.type) {
      fail(ErrorCode::InvalidArgument,
           "input '{0}' has the type {1}, but the engine takes {2}; convert it to {2}", input.name,
           name_of(view.type), name_of(input.type));
    }
    state.profiles().require_in_range(number, view.shape);
    if (view.data == nullptr && !input.shape_tensor && std::ranges::count(view.shape, 0) == 0) {
      fail(ErrorCode::InvalidArgument, "the data of input '{}' is null; point it at the values", input.name);
    }
  }
  std::vector<std::string> missing;
  for (std::size_t number = 0; number < matched.size(); ++number) {
    const TensorInfo& input = engine.info.inputs[number];
    if (matched[number] != nullptr) continue;
    missing.push_back(
        fmt::format("'{}' ({} {})", input.name, name_of(input.type), shape_text(input.range.opt)));
  }
  if (!missing.empty()) {
    fail(ErrorCode::InvalidArgument, "missing input {}; give every input of the engine", join(missing, ", "));
  }
  return matched;
}

void adopt_shapes(Context::State& state, std::span<const TensorView* const> inputs) {
  std::vector<Shape> shapes;
  for (const TensorView* input : inputs) shapes.push_back(input->shape);
  if (shapes == state.shapes) return;
  state.sizes = state.profiles().resolve(with_states(state, shapes), {state.seed});
  state.shapes = std::move(shapes);
}

std::vector<Binding> staging_bindings(Context::State& state) {
  const Sizes& sizes = current_sizes(state);
  for (std::size_t tensor = 0; tensor < state.staging_bytes.size(); ++tensor) {
    const format::Tensor& record = tensor_at(state.engine->profile(sizes.profile), tensor);
    if (format::bytes_of(record, sizes.exprs) <= state.staging_bytes[tensor]) continue;
    fail(ErrorCode::LimitExceeded,
         "'{}' takes {} bytes with the shape {}, but this context was made for smaller shapes, and has {}; "
         "create a context for larger ones",
         format::text(record.name()), format::bytes_of(record, sizes.exprs),
         shape_text(format::shape_of(record, sizes.exprs)), state.staging_bytes[tensor]);
  }
  if (state.staging.empty()) allocate_staging(state);
  std::vector<Binding> bindings;
  bindings.reserve(state.staging.size());
  for (const DeviceMemory& block : state.staging) {
    bindings.emplace_back(std::span(static_cast<std::byte*>(block.data()), block.size()));
  }
  return bindings;
}

}  // namespace

void allocate_staging(Context::State& state) {
  std::vector<DeviceMemory> blocks;
  blocks.reserve(state.staging_bytes.size());
  for (const std::uint64_t bytes : state.staging_bytes) {
    blocks.push_back(allocate(*state.engine, bytes, "the inputs and outputs"));
  }
  state.staging = std::move(blocks);
}

std::vector<Tensor> run_on_host_tensors(Context::State& state, const std::vector<TensorView>& given) {
  const Engine::State& engine = *state.engine;
  const std::vector<const TensorView*> inputs = match_inputs(state, given);
  raise_earlier_fault(state);
  state.states.require_sound();
  state.last_is_as_bound = false;
  adopt_shapes(state, inputs);
  const std::vector<Binding> staged = staging_bindings(state);
  set_frame(state, staged);
  const format::Profile& profile = engine.profile(state.last_profile);

  for (std::size_t tensor = 0; tensor < inputs.size(); ++tensor) {
    const std::size_t bytes = format::bytes_of(tensor_at(profile, tensor), state.last_exprs);
    const std::span values(static_cast<const std::byte*>(inputs[tensor]->data), bytes);
    if (bytes > 0) engine.device->copy_to_device(staged[tensor]->data(), values);
  }
  run_steps(state, std::mem_fn(&device::Executor::run));
  guarding_states(state, false, [&] { state.faults.raise(); });
  advance_states(state);

  std::vector<Tensor> outputs;
  for (const TensorInfo& output : engine.info.outputs) {
    const std::size_t tensor = inputs.size() + outputs.size();
    Shape shape = last_shape_of(state, tensor_at(profile, tensor));
    std::vector<std::byte> values(
        std::accumulate(shape.begin(), shape.end(), size_of(output.type), std::multiplies<>()));
    if (!values.empty()) engine.device->copy_to_host(values, staged[tensor]->data());
    outputs.push_back({output.name, output.type, std::move(shape), std::move(values)});
  }
  return outputs;
}

}  // namespace tare::runtime
