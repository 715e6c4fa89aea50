// Quantises a float model, by adding the conversions that a quantised file would have.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "ir/core/graph.h"
#include "tare/logger.h"

namespace tare::passes {

struct Quantization {
  // Int8 or Float8E4M3FN, for both operands of the layers whose input has a range.
  std::optional<DataType> layers;
  // Int8 or Int4, for the weights of the others, and for tables that are gathered from.
  std::optional<DataType> weights;
  // By ir::Value::tensor, the largest magnitude to keep.
  std::map<std::string, float> ranges;
  // Whether what those show to be too large for FP16 is pinned.
  bool pins_overflow = false;
  // If set, only the weights of this ONNX node are quantised alone. It serves to measure their error.
  std::optional<std::string> only_weights_of;
};

// With room for inputs that are larger than any sample.
constexpr float kLargestFp16Range = 32752;

// A tensor that Quantization::layers quantises if it has a range.
struct LayerInput {
  ir::ValueId value = ir::kNoValue;
  bool is_unsigned = false;
  std::vector<std::string> layers;  // that multiply it; none for one side of a residual sum
};

// These take the graph as it was imported.
std::vector<LayerInput> find_layer_inputs(ir::Graph& graph);
// The ONNX nodes whose weights Quantization::weights quantises.
std::vector<std::string> find_weighted_layers(ir::Graph& graph);
void quantize_model(ir::Graph& graph, const Quantization& options, const Logger& logger = {});

}  // namespace tare::passes
