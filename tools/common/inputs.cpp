#include "common/inputs.h"

#include <random>

#include "base/data_type.h"
#include "base/error.h"
#include "base/tensor_views.h"
#include "common/arguments.h"
#include "tensor_io/elements.h"

namespace tare::cli {
namespace {

// The differences that come from NumPy's defaults and gaps, and not from giving the wrong data.
bool is_convertible(DataType from, DataType to) {
  const auto is_index = [](DataType type) { return type == DataType::Int32 || type == DataType::Int64; };
  return (from == DataType::Float64 && is_float(to)) ||
         (from == DataType::Float32 && is_saved_as_float32(to)) || (is_index(from) && is_index(to));
}

Tensor in_type(Tensor tensor, DataType type, Console& console) {
  if (tensor.type == type) return tensor;
  const std::string place = fmt::format("input '{}'", tensor.name);
  if (!is_convertible(tensor.type, type)) {
    fail(ErrorCode::InvalidArgument, "{} is {}, but the model takes {}; save it with .astype('{}')", place,
         name_of(tensor.type), name_of(type), name_of(is_saved_as_float32(type) ? DataType::Float32 : type));
  }
  Tensor converted = with_context(place, [&] { return convert(tensor, type); });
  console.note(fmt::format("{}: converted from {} to {}", place, name_of(tensor.type), name_of(type)));
  return converted;
}

}  // namespace

std::vector<Tensor> match_inputs(std::vector<Tensor> given, const std::vector<TensorInfo>& wanted,
                                 Console& console) {
  std::vector<Tensor> matched(wanted.size());
  for (Tensor& tensor : given) {
    const std::size_t index = find_tensor(wanted, tensor.name, "input");
    tensor.name = wanted[index].name;
    if (!matched[index].name.empty()) {
      fail(ErrorCode::InvalidArgument, "input '{}' is given twice; keep one --input for it", tensor.name);
    }
    matched[index] = in_type(std::move(tensor), wanted[index].type, console);
  }
  return matched;
}

std::vector<Tensor> set_states_and_run(Context& context, const EngineInfo& engine,
                                       const std::vector<Tensor>& tensors) {
  std::vector<TensorView> views = views_of(tensors);
  for (const TensorView& state : std::span(views).subspan(engine.inputs.size())) {
    if (!state.name.empty()) context.set_state(state);
  }
  views.resize(engine.inputs.size());
  return context.run(views);
}

Tensor random_tensor(const TensorInfo& info, const Shape& shape) {
  Tensor tensor{info.name, info.type, shape, std::vector<std::byte>(bytes_of(info.type, shape))};
  std::seed_seq seed(info.name.begin(), info.name.end());
  std::mt19937 random(seed);
  for (std::size_t i = 0; i < count_of(tensor); ++i) {
    set_element(tensor, i, is_float(info.type) ? random() * 0x1p-31 - 1 : random() % 2);
  }
  return tensor;
}

void tolerate_if_random(Context& context, const Options& options, Console& console) {
  if (!options.inputs.empty()) return;
  context.tolerate(Tolerated::All, [&console](LogLevel level, std::string_view message) {
    console.log(level, fmt::format("with random inputs, {}; give real ones with --input", message));
  });
}

}  // namespace tare::cli
