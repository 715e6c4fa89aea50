#include "targets/cuda/families/products.h"

#include "targets/cuda/families/planar_conv.h"

namespace tare::targets::cuda {
namespace {

bool suits_tensor_cores(DataType type, const Architecture& gpu, bool tf32) {
  if (type == DataType::Float8E4M3FN) return gpu.has_float8();
  if (type == DataType::Float16 || type == DataType::Int8 || type == DataType::UInt8)
    return gpu.tensor_cores >= TensorCores::Turing;
  return gpu.tensor_cores >= TensorCores::Ampere &&
         (type == DataType::BFloat16 || (type == DataType::Float32 && (tf32 || gpu.gains_by_3xtf32())));
}

}  // namespace

bool is_depthwise(const ir::Graph& graph, const ir::Node& node) {
  const auto conv = PlanarConv::of(graph, node);
  if (!conv || conv->groups == 1 || conv->group_channels() != 1 || conv->outputs() != conv->groups)
    return false;
  // The template unrolls the window's whole reach.
  const std::int64_t reach_y = (conv->window_y() - 1) * conv->dilations[0] + 1;
  const std::int64_t reach_x = (conv->window_x() - 1) * conv->dilations[1] + 1;
  const DataType type = graph[conv->input.value].type;
  return (compute_type(type) == DataType::Float32 || is_narrow(type)) && reach_x <= 64 &&
         reach_y * reach_x <= 256 && conv->strides[0] <= 8;
}

bool has_packed_weights(const ir::Graph& graph, const ir::Node& node) {
  const auto* matmul = node.as<ir::Matmul>();
  return matmul != nullptr && is_narrow(graph[matmul->b.value].type) &&
         !is_narrow(graph[matmul->a.value].type);
}

bool unpacks_weights(const Workload& workload) {
  // With more rows, expanding the weights first costs less than the slower multiplies do.
  constexpr std::int64_t kMostRows = 128;
  const ir::Node& node = workload.node();
  const auto* matmul = node.as<ir::Matmul>();
  if (matmul == nullptr || !exact_div(matmul->a.shape.back(), 8)) return false;
  const ir::Value& weights = workload.graph[matmul->b.value];
  const Dim rows = product(std::span(node.axes).first(node.axes.size() - 1));
  return suits_tensor_cores(workload.graph[matmul->a.value].type, workload.gpu, true) &&
         rows.typical() <= kMostRows &&
         (is_integer(weights.type) || weights.type == DataType::Float8E4M3FN) &&
         (weights.blocks == nullptr || weights.blocks->block % 32 == 0);
}

bool uses_tensor_cores(const Workload& workload) {
  // Shallow products gain nothing from TF32, and are often coordinates or positions, which need every digit.
  constexpr std::int64_t kLeastTf32Depth = 16;
  const ir::Node& node = workload.node();
  const std::vector<const ir::View*> views = node.views();
  if (views.empty() || is_depthwise(workload.graph, node) || has_packed_weights(workload.graph, node))
    return false;
  const ir::Value &a = workload.graph[views[0]->value], &b = workload.graph[views[1]->value];
  if (!suits_tensor_cores(a.type, workload.gpu, workload.tf32)) return false;
  if (a.type != DataType::Float32 || node.as<ir::Attention>() != nullptr) return true;
  const Dim depth = node.as<ir::Conv>() != nullptr ? product(std::span(views[1]->shape).subspan(1))
                                                   : views[0]->shape.back();
  // Three passes over a few columns gain nothing, and their weights would be padded to many times their size.
  constexpr std::int64_t kLeastSplitColumns = 16;
  if (!workload.tf32 && node.as<ir::Matmul>() != nullptr && node.axes.back().highest() < kLeastSplitColumns)
    return false;
  return depth.highest() >= kLeastTf32Depth && !(a.is_pinned && b.is_pinned);
}

OperandForm operand_form(const Workload& workload) {
  if (workload.graph[workload.node().views()[0]->value].type != DataType::Float32)
    return OperandForm::AsStored;
  return workload.tf32 ? OperandForm::Rounded : OperandForm::Split;
}

bool has_attention_kernel(const ir::Node& node, DataType type, const Architecture& gpu, bool tf32) {
  const Dim &depth = node.as<ir::Attention>()->q.shape.back(), &values = node.axes.back();
  if (!depth.is_constant() || !values.is_constant() ||
      (values.constant() > kWidestValues && !exact_div(values, 16)))
    return false;
  // A Turing thread holds its copies in registers. The smallest tiles are 16 rows of each operand.
  const std::int64_t widest = gpu.tensor_cores == TensorCores::Turing ? 128 : 2 * kWidestValues;
  const std::int64_t least_bytes =
      16 * (2 * depth.constant() + std::min(values.constant(), kWidestValues) + 64) * size_of(type);
  // The templates count blocks in 32 bits.
  return suits_tensor_cores(type, gpu, tf32) && std::max(depth.constant(), values.constant()) <= widest &&
         least_bytes <= gpu.shared_budget(1) &&
         product(std::span(node.axes).first(node.axes.size() - 1)).highest() <= INT32_MAX / 2;
}

}  // namespace tare::targets::cuda
