// What kind of product a node is. The rewrites and the families agree by these.
#pragma once

#include "targets/cuda/codegen/operands.h"
#include "targets/cuda/families/family.h"

namespace tare::targets::cuda {

// Hopper's sums of this many FP8 products lose about as much as rounding them to FP16 does. Longer ones are
// cut up.
constexpr int kLongestFloat8Sum = 768;

// Whether the node is a depthwise Conv that its template takes once its input is channels-last.
bool is_depthwise(const ir::Graph& graph, const ir::Node& node);

// Whether the node is a Matmul of floats with narrow weights. Once the others' weights are expanded, those
// are left for which unpacks_weights() holds.
bool has_packed_weights(const ir::Graph& graph, const ir::Node& node);
bool unpacks_weights(const Workload& workload);

// Whether the node is a product whose types let it use tensor cores, once it is legalised.
bool uses_tensor_cores(const Workload& workload);

// For a node that does.
OperandForm operand_form(const Workload& workload);

// That an attention kernel takes. Values of up to twice that are split.
constexpr std::int64_t kWidestValues = 256;

// Whether the node is an Attention that some template takes on operands of `type`, once they are legalised.
bool has_attention_kernel(const ir::Node& node, DataType type, const Architecture& gpu, bool tf32);

}  // namespace tare::targets::cuda
