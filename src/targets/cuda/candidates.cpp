#include "targets/cuda/candidates.h"

#include <algorithm>

#include "ir/routine.h"
#include "targets/cuda/templates.h"

namespace tare::targets::cuda {
namespace {

// Each step of thrift goes on to the next tactic that leaves clearly more registers.
template <class Tactic>
Tactic with_thrift(const std::vector<Tactic>& tactics, int thrift) {
  auto chosen = tactics.begin();
  for (int step = 0; step < thrift; ++step) {
    const auto leaner = std::find_if(chosen, tactics.end(), [&](const Tactic& tactic) {
      return tactic.spare_registers() >= chosen->spare_registers() + 24;
    });
    if (leaner != tactics.end()) chosen = leaner;
  }
  return *chosen;
}

std::vector<GemmTactic> hopper_tactics(const GemmProblem& problem, const TargetOptions& options) {
  std::vector<GemmTactic> tactics = rank_tactics(problem);
  if (options.rank_gemm) options.rank_gemm(problem, tactics);
  return tactics;
}

std::vector<AmpereTactic> ampere_tactics(const AmpereProblem& problem, const TargetOptions& options) {
  std::vector<AmpereTactic> tactics = rank_tactics(problem, options.chip());
  if (options.rank_ampere_gemm) options.rank_ampere_gemm(problem, tactics);
  return tactics;
}

// The best template that takes a node, if that is one of these two.
struct Product {
  Product(const ir::Graph& graph, const ir::Node& node, const TargetOptions& options) {
    if (node.as<ir::Attention>() != nullptr || !uses_tensor_cores(graph, node, options)) return;
    if (options.is_hopper()) hopper = as_hopper_gemm(graph, node);
    if (!hopper) ampere = as_ampere_gemm(graph, node);
  }

  std::optional<GemmProblem> hopper;
  std::optional<AmpereProblem> ampere;
};

// Empty if the node is not for that template.
std::vector<AttentionTactic> hopper_attention_tactics(const ir::Graph& graph, const ir::Node& node,
                                                      const TargetOptions& options) {
  const auto* attention = node.as<ir::Attention>();
  if (attention == nullptr || !options.is_hopper() || !is_half(graph[attention->q.value].type)) return {};
  std::vector<AttentionTactic> tactics = rank_tactics(as_hopper_attention(graph, node));
  if (options.rank_attention) options.rank_attention(tactics);
  return tactics;
}

bool suits_tensor_cores(DataType type, const TargetOptions& options) {
  return options.has_tensor_cores() && (is_half(type) || (type == DataType::Float32 && options.tf32));
}

}  // namespace

bool uses_tensor_cores(const ir::Graph& graph, const ir::Node& node, const TargetOptions& options) {
  // Shallow products gain nothing from TF32, and are often coordinates or positions, which need every digit.
  constexpr std::int64_t kLeastTf32Depth = 16;
  const std::vector<const ir::View*> views = node.views();
  if (views.empty() || is_depthwise(graph, node)) return false;
  const ir::Value &a = graph[views[0]->value], &b = graph[views[1]->value];
  if (!suits_tensor_cores(a.type, options)) return false;
  if (is_half(a.type) || node.as<ir::Attention>() != nullptr) return true;
  const Dim depth = node.as<ir::Conv>() != nullptr ? product(std::span(views[1]->shape).subspan(1))
                                                   : views[0]->shape.back();
  return depth.highest() >= kLeastTf32Depth && !(a.is_pinned && b.is_pinned);
}

bool has_attention_kernel(const ir::Node& node, DataType type, const TargetOptions& options) {
  return suits_tensor_cores(type, options) && fits_attention(node);
}

Kernel usual_kernel(const ir::Graph& graph, const ir::Node& node, const TargetOptions& options, int thrift) {
  if (node.as<ir::Map>() != nullptr || node.as<ir::Check>() != nullptr)
    return map_kernel(graph, node, thrift);
  if (node.as<ir::Reduce>() != nullptr) return reduce_kernel(graph, node, thrift);
  if (node.routine() != nullptr) return routine_kernel(graph, node);
  if (const auto tactics = hopper_attention_tactics(graph, node, options); !tactics.empty())
    return hopper_attention_kernel(graph, node, with_thrift(tactics, thrift));
  if (node.as<ir::Attention>() != nullptr)
    return ampere_attention_kernel(graph, node, options.chip(), thrift);
  if (is_depthwise(graph, node)) return depthwise_kernel(graph, node, thrift);
  const auto [hopper, ampere] = Product(graph, node, options);
  if (hopper)
    return hopper_gemm_kernel(graph, node, *hopper, with_thrift(hopper_tactics(*hopper, options), thrift));
  if (ampere) return ampere_gemm_kernel(graph, node, with_thrift(ampere_tactics(*ampere, options), thrift));
  return plain_gemm_kernel(graph, node, thrift);
}

std::vector<std::function<Kernel()>> candidate_kernels(const ir::Graph& graph, const ir::Node& node,
                                                       const TargetOptions& options) {
  std::vector<std::function<Kernel()>> candidates;
  const Product product(graph, node, options);
  if (product.hopper) {
    for (const GemmTactic& tactic : hopper_tactics(*product.hopper, options))
      candidates.emplace_back(
          [=, &graph, &node] { return hopper_gemm_kernel(graph, node, *product.hopper, tactic); });
  } else if (product.ampere) {
    for (const AmpereTactic& tactic : ampere_tactics(*product.ampere, options))
      candidates.emplace_back([=, &graph, &node] { return ampere_gemm_kernel(graph, node, tactic); });
  } else if (const auto tactics = hopper_attention_tactics(graph, node, options); !tactics.empty()) {
    for (const AttentionTactic& tactic : tactics)
      candidates.emplace_back([=, &graph, &node] { return hopper_attention_kernel(graph, node, tactic); });
  } else {
    // The other templates take less of everything as thrift rises, which is at times quicker.
    for (int thrift = 0; thrift < (node.routine() != nullptr ? 1 : 3); ++thrift)
      candidates.emplace_back([=, &graph, &node] { return usual_kernel(graph, node, options, thrift); });
  }
  return candidates;
}

}  // namespace tare::targets::cuda
