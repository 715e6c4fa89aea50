#include "onnx/import/operator_table.h"

#include <algorithm>

namespace tare::onnx {

Operators operator_table() {
  static const std::vector<Operator> kTable = [] {
    std::vector<Operator> table;
    for (const auto family : {activation_operators,    arithmetic_operators,
                              attention_operators,     constant_operators,
                              control_operators,       convolution_operators,
                              detection_operators,     einsum_operators,
                              gather_operators,        loop_operators,
                              loss_operators,          matmul_operators,
                              normalization_operators, onnxruntime_attention_operators,
                              onnxruntime_operators,   onnxruntime_quantized_operators,
                              plugin_nms_operators,    plugin_operators,
                              pool_operators,          quantization_operators,
                              random_operators,        recurrent_operators,
                              reduction_operators,     region_operators,
                              reshape_operators,       resize_operators,
                              sampling_operators,      scatter_operators,
                              selection_operators,     sequence_operators,
                              signal_operators,        slice_operators}) {
      std::ranges::copy(family(), std::back_inserter(table));
    }
    std::ranges::sort(table, {}, &Operator::name);
    return table;
  }();
  return kTable;
}

const Operator* find_operator(std::string_view name, std::int64_t opset) {
  const Operators table = operator_table(), older = legacy_operators();
  const auto found = std::ranges::lower_bound(table, name, {}, &Operator::name);
  if (found == table.end() || found->name != name) return nullptr;
  if (opset >= found->first_opset) return &*found;
  const auto legacy = std::ranges::find(older, name, &Operator::name);
  return legacy != older.end() ? &*legacy : &*found;
}

bool is_stock_plugin(std::string_view op_type) {
  return op_type.ends_with("_TRT") || op_type == "CropAndResize" || op_type == "CropAndResizeDynamic" ||
         op_type == "ModulatedDeformConv2d" || op_type == "ScatterElements";
}

}  // namespace tare::onnx
