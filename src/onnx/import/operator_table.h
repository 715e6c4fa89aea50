#pragma once

#include <initializer_list>
#include <span>
#include <string_view>
#include <vector>

#include "onnx/import/call.h"

namespace tare::onnx {

// A node's outputs, in order. Optional ones may be left off the end.
struct Outputs : std::vector<ValueId> {
  Outputs() = default;
  Outputs(ValueId only) : vector{only} {}  // implicit: most operators have one
  Outputs(std::initializer_list<ValueId> values) : vector(values) {}
  Outputs(std::vector<ValueId> values) : vector(std::move(values)) {}
};

struct Operator {
  std::string_view name;
  int first_opset;  // it is imported from this one up to kNewestOpset
  Outputs (*import)(Emitter& g, Call& c);
  std::string_view note;  // for docs/operators.md: limits, and inputs that must be known at build time
};

using Operators = std::span<const Operator>;

// Every family's operators, by name.
Operators operator_table();
// Null if Tare lacks it. Before the operator's first opset, this is its older form, if it has one.
const Operator* find_operator(std::string_view name, std::int64_t opset);
// Whether TensorRT's parser takes a node of this type, in any domain, for one of its stock plugins.
bool is_stock_plugin(std::string_view op_type);

// The families, each in its file under operators/.
Operators activation_operators();
Operators arithmetic_operators();
Operators attention_operators();
Operators constant_operators();
Operators control_operators();
Operators convolution_operators();
Operators detection_operators();
Operators einsum_operators();
Operators gather_operators();
Operators loop_operators();
Operators loss_operators();
Operators matmul_operators();
Operators normalization_operators();
Operators onnxruntime_attention_operators();
Operators onnxruntime_operators();
Operators onnxruntime_quantized_operators();
Operators pool_operators();
Operators quantization_operators();
Operators random_operators();
Operators recurrent_operators();
Operators reduction_operators();
Operators region_operators();
Operators reshape_operators();
Operators resize_operators();
Operators sampling_operators();
Operators scatter_operators();
Operators selection_operators();
Operators sequence_operators();
Operators signal_operators();
Operators slice_operators();
Operators plugin_operators();
Operators plugin_nms_operators();
// Not in operator_table(), which has their later forms.
Operators legacy_operators();

}  // namespace tare::onnx
