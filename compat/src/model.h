#pragma once

#include <optional>

#include "NvInfer.h"
#include "base/bytes.h"
#include "builder_calls.h"
#include "convert.h"

namespace tare::nvinfer {

// A change that cannot be made fails the build, since these calls return nothing.
class NetworkTensor final : public nvinfer1::ITensor {
 public:
  NetworkTensor(ModelTensor declared, bool is_input, int generation);

  const char* getName() const noexcept override { return declared_.name.c_str(); }
  void setDimensions(const Dims64& dims) noexcept override { dims_ = dims; }
  nvinfer1::DataType getType() const noexcept override { return type_; }
  void setType(nvinfer1::DataType type) noexcept override { type_ = type, has_type_ = true; }
  void setAllowedFormats(nvinfer1::TensorFormats formats) noexcept override { formats_ = formats; }
  nvinfer1::TensorFormats getAllowedFormats() const noexcept override { return formats_; }
  bool isNetworkInput() const noexcept override { return is_input_; }
  bool isShapeTensor() const noexcept override { return declared_.is_shape_tensor; }

  void add_to(BuildOptions& options) const;

 private:
  Dims64 getDimensions64() const noexcept override { return dims_; }
  void add_shape_to(BuildOptions& options) const;

  ModelTensor declared_;
  bool is_input_, has_type_;
  Dims64 dims_;
  nvinfer1::DataType type_{};
  nvinfer1::TensorFormats formats_ = 1;  // kLINEAR
};

class NetworkLayer final : public nvinfer1::ILayer {
 public:
  explicit NetworkLayer(std::string name) : name_(std::move(name)) {}

  const char* getName() const noexcept override { return name_.c_str(); }
  void setPrecision(nvinfer1::DataType type) noexcept override { precision_ = type; }
  void setOutputType(int32_t, nvinfer1::DataType type) noexcept override { output_type_ = type; }
  nvinfer1::DataType getPrecision() const noexcept override { return precision_.value_or(kFloat); }
  bool precisionIsSet() const noexcept override { return precision_.has_value(); }
  void resetPrecision() noexcept override { precision_.reset(); }

  bool stays_fp32() const { return precision_ == kFloat || output_type_ == kFloat; }

 private:
  static constexpr auto kFloat = nvinfer1::DataType::kFLOAT;

  std::string name_;
  std::optional<nvinfer1::DataType> precision_, output_type_;
};

// An ONNX model, with what the application has changed in it.
struct Model {
  // `file`, if set, is where the bytes came from. Throws if the model cannot be built.
  Model(Bytes onnx, std::optional<std::filesystem::path> file, int generation);

  std::vector<std::byte> build(BuildOptions options) const;

  std::vector<NetworkTensor> inputs, outputs;
  std::vector<NetworkLayer> layers;

 private:
  bool is_still_in_file() const;

  Bytes onnx_;
  std::optional<std::filesystem::path> file_;
};

}  // namespace tare::nvinfer
