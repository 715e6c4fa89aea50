#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tare/error.h"
#include "tare/plugin_source.h"
#include "tare/types.h"

namespace tare {

struct ModelTensor {
  std::string name;
  DataType type{};             // 0 if the model does not say, or it is one that Tare lacks
  std::optional<Shape> shape;  // -1 for an open size; unset if the model does not say even the rank
  // The model's name for each dimension, or "". Empty if it names none.
  std::vector<std::string> dim_names;
  bool is_shape_tensor = false;  // an input whose few integers are sizes: see BuildOptions::shape_tensors
};

struct ModelNode {
  std::string name;  // as messages and BuildOptions::keep_fp32 have it
  std::string op_type;
  std::vector<std::string> inputs, outputs;  // tensors' names; "" for one that is left out
};

struct ModelInfo {
  // Without those that have an initializer.
  std::vector<ModelTensor> inputs;
  // Worked out from the graph if every input's shape is fixed, and else as the model declares them.
  std::vector<ModelTensor> outputs;
  std::vector<ModelNode> nodes;  // of the main graph
  // What build() would throw, given the plugins and any bounds that it needs. Where an input's shape is open,
  // only operators, opsets and input types have been checked.
  std::optional<Error> obstacle;
  // Whether its own nodes quantise some tensors, so that it needs no calibration.
  bool is_quantized = false;
};

// Describes an ONNX model without compiling it. It throws only if the model or a plugin cannot be read.
TARE_API ModelInfo inspect_model(const std::filesystem::path& onnx_file,
                                 const std::vector<PluginSource>& plugins = {});
TARE_API ModelInfo inspect_model(std::span<const std::byte> onnx_bytes,
                                 const std::vector<PluginSource>& plugins = {});

}  // namespace tare
