#include "onnx/import/operator_table.h"

#include <algorithm>

namespace tare::onnx {

Operators operator_table() {
  static const std::vector<Operator> kTable = [] {
    std::vector<Operator> table;
    for (const Operators family : {
             activation_operators(),    arithmetic_operators(), attention_operators(),
             constant_operators(),      control_operators(),    convolution_operators(),
             detection_operators(),     einsum_operators(),     gather_operators(),
             loop_operators(),          loss_operators(),       matmul_operators(),
             normalization_operators(), pool_operators(),       quantization_operators(),
             random_operators(),        recurrent_operators(),  reduction_operators(),
             region_operators(),        reshape_operators(),    resize_operators(),
             sampling_operators(),      scatter_operators(),    selection_operators(),
             sequence_operators(),      signal_operators(),     slice_operators(),
         }) {
      table.insert(table.end(), family.begin(), family.end());
    }
    std::ranges::sort(table, {}, &Operator::name);
    return table;
  }();
  return kTable;
}

const Operator* find_operator(std::string_view name) {
  const Operators table = operator_table();
  const auto found = std::ranges::lower_bound(table, name, {}, &Operator::name);
  return found != table.end() && found->name == name ? &*found : nullptr;
}

}  // namespace tare::onnx
