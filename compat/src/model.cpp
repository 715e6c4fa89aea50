#include "model.h"

#include <cstring>

#include "base/file.h"
#include "base/size_rule.h"
#include "base/text.h"
#include "plugins.h"

namespace tare::nvinfer {

NetworkTensor::NetworkTensor(ModelTensor declared, bool is_input, int generation)
    : declared_(std::move(declared)), is_input_(is_input), has_type_(declared_.type != DataType{}) {
  with_context(fmt::format("tensor '{}'", declared_.name), [&] {
    dims_ = declared_.shape ? to_dims(*declared_.shape) : kNoDims;
    if (!has_type_) return;
    const auto type = their_type(expected_type(declared_.type, generation), generation);
    if (!type) {
      fail(ErrorCode::Unsupported, "it is {}, which TensorRT {} has no DataType for; cast it in the model",
           name_of(declared_.type), generation);
    }
    type_ = *type;
  });
}

void NetworkTensor::add_to(BuildOptions& options) const {
  with_context(fmt::format("{} '{}'", is_input_ ? "input" : "output", declared_.name), [&] {
    if ((formats_ & 1) == 0)
      fail(ErrorCode::Unsupported, "Tare's inputs and outputs are dense and row-major; allow kLINEAR");
    const std::optional<DataType> type = our_type(type_);
    if (!type) fail(ErrorCode::Unsupported, "Tare has no 8-bit floats or 4-bit types; give it another type");
    if (has_type_ && *type != declared_.type) options.io_types[declared_.name] = *type;
    if (is_input_ && !options.shape_tensors.contains(declared_.name)) add_shape_to(options);
  });
}

void NetworkTensor::add_shape_to(BuildOptions& options) const {
  const std::string& name = declared_.name;
  const auto has_range = [&](const ShapeProfile& profile) { return profile.shapes.contains(name); };
  if (dims_.nbDims < 0 || is_open(to_shape(dims_))) {
    if (!options.profiles.empty() && std::ranges::all_of(options.profiles, has_range)) return;
    fail(ErrorCode::InvalidArgument,
         "its shape ({}) is open; give it a range in each IOptimizationProfile, and add them with "
         "addOptimizationProfile(), or fix it with ITensor::setDimensions()",
         dims_.nbDims < 0 ? "of any rank" : shape_text(to_shape(dims_)));
  }
  const ShapeRange fixed = ShapeRange::fixed(to_shape(dims_));
  if (options.profiles.empty()) options.shapes[name] = fixed;
  for (ShapeProfile& profile : options.profiles) {
    const ShapeRange& range = profile.shapes.try_emplace(name, fixed).first->second;
    if (range.min == fixed.min && range.max == fixed.max) continue;
    fail(ErrorCode::InvalidArgument,
         "a profile gives it {} to {}, but its shape is fixed at {}; export the model with open sizes",
         shape_text(range.min), shape_text(range.max), shape_text(fixed.opt));
  }
}

Model::Model(Bytes onnx, std::optional<std::filesystem::path> file, int generation)
    : onnx_(std::move(onnx)), file_(std::move(file)) {
  const BuilderCalls& calls = builder_calls();
  const ModelInfo info = is_still_in_file() ? calls.inspect_file(*file_, known_plugins())
                                            : calls.inspect_bytes(onnx_.span(), known_plugins());
  if (info.obstacle) throw Error(*info.obstacle);
  for (const ModelTensor& input : info.inputs) inputs.emplace_back(input, true, generation);
  for (const ModelTensor& output : info.outputs) outputs.emplace_back(output, false, generation);
  for (const ModelNode& node : info.nodes) layers.emplace_back(node.name);
  if (file_) file_ = std::filesystem::absolute(*file_);
}

// Only a build from the file finds external data. But TensorRT is done with a file once it is parsed, so
// programs may remove or replace it.
bool Model::is_still_in_file() const {
  std::error_code ignored;
  if (!file_ || !std::filesystem::is_regular_file(*file_, ignored)) return false;
  const InputFile now(*file_);
  if (now.size() != onnx_.size()) return false;
  std::vector<std::byte> chunk(std::size_t{1} << 20);
  for (std::size_t offset = 0; offset < onnx_.size(); offset += chunk.size()) {
    chunk.resize(std::min(chunk.size(), onnx_.size() - offset));
    now.read(offset, chunk);
    if (std::memcmp(chunk.data(), onnx_.data() + offset, chunk.size()) != 0) return false;
  }
  onnx_.release_pages();
  return true;
}

std::vector<std::byte> Model::build(BuildOptions options) const {
  for (const auto* tensors : {&inputs, &outputs}) {
    for (const NetworkTensor& tensor : *tensors) tensor.add_to(options);
  }
  for (const NetworkLayer& layer : layers) {
    if (layer.stays_fp32()) options.keep_fp32.emplace_back(layer.getName());
  }
  options.plugins = known_plugins();
  const BuilderCalls& calls = builder_calls();
  try {
    const BuiltEngine built =
        is_still_in_file() ? calls.build_file(*file_, options) : calls.build_bytes(onnx_.span(), options);
    return (built.*calls.bytes)();
  } catch (const Error& error) {
    if (!asks_for_bound(error.what())) throw;
    fail(error.code(),
         "{}. If the size is an input's value, give its range with setShapeValues(). Otherwise, --bound is a "
         "flag of `tare build`, whose engines deserializeCudaEngine() takes",
         error.what());
  }
}

}  // namespace tare::nvinfer
