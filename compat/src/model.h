#pragma once

#include <map>
#include <optional>

#include "NvInfer.h"
#include "base/bytes.h"
#include "builder_calls.h"
#include "config.h"
#include "convert.h"

namespace tare::nvinfer {

// A change that cannot be made fails the build, since these calls return nothing.
class NetworkTensor final : public nvinfer1::ITensor {
 public:
  enum class Role { Input, Output, Inner };

  NetworkTensor(ModelTensor declared, Role role, int generation);

  const char* getName() const noexcept override { return declared_.name.c_str(); }
  void setDimensions(const Dims64& dims) noexcept override { dims_ = dims; }
  nvinfer1::DataType getType() const noexcept override { return type_; }
  void setType(nvinfer1::DataType type) noexcept override { type_ = type, has_type_ = true; }
  void setAllowedFormats(nvinfer1::TensorFormats formats) noexcept override { formats_ = formats; }
  nvinfer1::TensorFormats getAllowedFormats() const noexcept override { return formats_; }
  bool isNetworkInput() const noexcept override { return role_ == Role::Input; }
  bool isNetworkOutput() const noexcept override { return role_ == Role::Output; }
  bool isShapeTensor() const noexcept override { return declared_.is_shape_tensor; }

  bool setDynamicRange(float min, float max) noexcept override;
  void resetDynamicRange() noexcept override { range_.reset(); }
  bool dynamicRangeIsSet() const noexcept override { return range_.has_value(); }
  float getDynamicRangeMax() const noexcept override { return range_.value_or(0); }

  void add_to(BuildOptions& options) const;

 private:
  Dims64 getDimensions64() const noexcept override { return dims_; }
  void add_shape_to(BuildOptions& options) const;

  ModelTensor declared_;
  Role role_;
  bool has_type_;
  std::optional<float> range_;
  Dims64 dims_;
  nvinfer1::DataType type_{};
  nvinfer1::TensorFormats formats_ = 1;  // kLINEAR
};

class NetworkLayer final : public nvinfer1::ILayer {
 public:
  using Tensors = std::vector<NetworkTensor*>;

  NetworkLayer(std::string name, Tensors inputs, Tensors outputs)
      : name_(std::move(name)), inputs_(std::move(inputs)), outputs_(std::move(outputs)) {}

  const char* getName() const noexcept override { return name_.c_str(); }
  void setPrecision(nvinfer1::DataType type) noexcept override { precision_ = type; }
  void setOutputType(int32_t, nvinfer1::DataType type) noexcept override { output_type_ = type; }
  nvinfer1::DataType getPrecision() const noexcept override { return precision_.value_or(kFloat); }
  bool precisionIsSet() const noexcept override { return precision_.has_value(); }
  void resetPrecision() noexcept override { precision_.reset(); }

  int32_t getNbInputs() const noexcept override { return inputs_.size(); }
  nvinfer1::ITensor* getInput(int32_t index) const noexcept override { return item(inputs_, index); }
  int32_t getNbOutputs() const noexcept override { return outputs_.size(); }
  nvinfer1::ITensor* getOutput(int32_t index) const noexcept override { return item(outputs_, index); }

  // Takes away the ranges of those tensors that are to stay in FP16.
  void spare(Calibration& calibration) const;
  bool stays_fp32() const { return precision_ == kFloat || output_type_ == kFloat; }

 private:
  static constexpr auto kFloat = nvinfer1::DataType::kFLOAT;

  static NetworkTensor* item(const Tensors& tensors, std::size_t index) {
    return index < tensors.size() ? tensors[index] : nullptr;
  }

  std::string name_;
  Tensors inputs_, outputs_;
  std::optional<nvinfer1::DataType> precision_, output_type_;
};

// An ONNX model, with what the application has changed in it.
struct Model {
  // `file`, if set, is where the bytes came from. Throws if the model cannot be built.
  Model(Bytes onnx, std::optional<std::filesystem::path> file, int generation);

  Model(const Model&) = delete;  // its layers point to its tensors

  std::vector<std::byte> build(Request request) const;

  std::vector<NetworkTensor> inputs, outputs;
  std::vector<NetworkLayer> layers;

 private:
  bool is_still_in_file() const;
  NetworkLayer::Tensors tensors_named(const std::vector<std::string>& names, int generation);
  Calibration find_ranges(const Request& request) const;

  std::map<std::string, NetworkTensor> inner_;
  bool is_quantized_ = false;
  Bytes onnx_;
  std::optional<std::filesystem::path> file_;
};

}  // namespace tare::nvinfer
