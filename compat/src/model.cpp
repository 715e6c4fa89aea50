#include "model.h"

#include <cmath>
#include <cstring>

#include "base/file.h"
#include "base/size_rule.h"
#include "base/text.h"
#include "calibrator.h"
#include "plugins.h"

namespace tare::nvinfer {

NetworkTensor::NetworkTensor(ModelTensor declared, Role role, int generation)
    : declared_(std::move(declared)), role_(role), has_type_(declared_.type != DataType{}) {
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

bool NetworkTensor::setDynamicRange(float min, float max) noexcept {
  if (!(min <= max) || !std::isfinite(min) || !std::isfinite(max)) return false;
  range_ = std::max(-min, max);
  return true;
}

void NetworkTensor::add_to(BuildOptions& options) const {
  with_context(fmt::format("{} '{}'", isNetworkInput() ? "input" : "output", declared_.name), [&] {
    if ((formats_ & 1) == 0)
      fail(ErrorCode::Unsupported, "Tare's inputs and outputs are dense and row-major; allow kLINEAR");
    const std::optional<DataType> type = our_type(type_);
    if (!type) fail(ErrorCode::Unsupported, "an input or output has no such type in Tare; give it another");
    if (has_type_ && *type != declared_.type) options.io_types[declared_.name] = *type;
    if (isNetworkInput() && !options.shape_tensors.contains(declared_.name)) add_shape_to(options);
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

void NetworkLayer::spare(Calibration& calibration) const {
  for (const auto& [type, tensors] : {std::pair(precision_, &inputs_), std::pair(output_type_, &outputs_)}) {
    for (const NetworkTensor* tensor : *tensors) {
      if (type == nvinfer1::DataType::kHALF && tensor != nullptr) calibration.ranges.erase(tensor->getName());
    }
  }
}

Model::Model(Bytes onnx, std::optional<std::filesystem::path> file, int generation)
    : onnx_(std::move(onnx)), file_(std::move(file)) {
  const BuilderCalls& calls = builder_calls();
  const ModelInfo info = is_still_in_file() ? calls.inspect_file(*file_, known_plugins())
                                            : calls.inspect_bytes(onnx_.span(), known_plugins());
  if (info.obstacle) throw Error(*info.obstacle);
  for (const ModelTensor& input : info.inputs)
    inputs.emplace_back(input, NetworkTensor::Role::Input, generation);
  for (const ModelTensor& output : info.outputs)
    outputs.emplace_back(output, NetworkTensor::Role::Output, generation);
  for (const ModelNode& node : info.nodes)
    layers.emplace_back(node.name, tensors_named(node.inputs, generation),
                        tensors_named(node.outputs, generation));
  is_quantized_ = info.is_quantized;
  if (file_) file_ = std::filesystem::absolute(*file_);
}

NetworkLayer::Tensors Model::tensors_named(const std::vector<std::string>& names, int generation) {
  const auto find = [&](const std::string& name) -> NetworkTensor* {
    for (auto* tensors : {&inputs, &outputs}) {
      const auto found = std::ranges::find(*tensors, name, &NetworkTensor::getName);
      if (found != tensors->end()) return &*found;
    }
    return &inner_.try_emplace(name, ModelTensor{name}, NetworkTensor::Role::Inner, generation).first->second;
  };
  NetworkLayer::Tensors tensors;
  for (const std::string& name : names) tensors.push_back(name.empty() ? nullptr : find(name));
  return tensors;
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

Calibration Model::find_ranges(const Request& request) const {
  Calibration calibration;
  if (request.calibrator != nullptr) {
    calibration = ranges_from_calibrator(
        request, inputs, [&](const BuildOptions& options, const SampleSource& samples) {
          const BuilderCalls& calls = builder_calls();
          return is_still_in_file() ? calls.calibrate_file(*file_, options, samples, {})
                                    : calls.calibrate_bytes(onnx_.span(), options, samples, {});
        });
  }
  const auto take_range = [&](const NetworkTensor& tensor) {
    if (tensor.dynamicRangeIsSet()) calibration.ranges[tensor.getName()] = tensor.getDynamicRangeMax();
  };
  std::ranges::for_each(inputs, take_range), std::ranges::for_each(outputs, take_range);
  for (const auto& [name, tensor] : inner_) take_range(tensor);
  if (request.calibrator == nullptr && calibration.ranges.empty()) {
    fail(ErrorCode::InvalidArgument,
         "{} is set, but the model is not quantised, and nothing gives its tensors' ranges; call "
         "setInt8Calibrator() or ITensor::setDynamicRange()",
         request.narrow == Precision::Int8 ? "kINT8" : "kFP8");
  }
  for (const NetworkLayer& layer : layers) layer.spare(calibration);
  return calibration;
}

std::vector<std::byte> Model::build(Request request) const {
  BuildOptions& options = request.options;
  for (const auto* tensors : {&inputs, &outputs}) {
    for (const NetworkTensor& tensor : *tensors) tensor.add_to(options);
  }
  for (const NetworkLayer& layer : layers) {
    if (layer.stays_fp32()) options.keep_fp32.emplace_back(layer.getName());
  }
  options.plugins = known_plugins();
  if (request.narrow && !is_quantized_) {
    options.precision = *request.narrow;
    options.calibration = find_ranges(request);
  }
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
