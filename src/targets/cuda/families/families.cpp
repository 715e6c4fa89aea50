#include "targets/cuda/families/families.h"

#include <algorithm>
#include <ranges>

namespace tare::targets::cuda {
namespace {

Match find_match(const auto& families, Workload workload) {
  for (const Family& family : families) {
    const std::size_t count = family.matches(workload);
    if (count == 0) continue;
    workload.nodes = workload.nodes.first(count);
    return {family, workload};
  }
  fail_invariant("some family takes each node");
}

}  // namespace

const std::vector<Family>& all_families() {
  static const std::vector<Family> kFamilies{
      recurrence_family(),
      per_sample_family(),
      maps_family(),
      map_family(),
      inverted_bottleneck_family(),
      expand_depthwise_family(),
      gemv_family(),
      unpacking_gemm_family(),
      routine_family(),
      split_attention_family(),
      hopper_attention_family(),
      ampere_attention_family(TensorCores::Ampere),
      ampere_attention_family(TensorCores::Turing),
      depthwise_family(),
      hopper_pooled_conv_family(),
      hopper_chain_family(),
      hopper_direct_conv_family(),
      hopper_gemm_family(),
      reduce_family(),
      ampere_gemm_family(TensorCores::Ampere),
      ampere_gemm_family(TensorCores::Turing),
      plain_gemm_family(),
  };
  return kFamilies;
}

std::vector<int> count_readers(const ir::Graph& graph) {
  std::vector<int> readers(graph.values.size());
  for (const ir::ValueId output : graph.outputs) ++readers[output];
  for (const ir::Node& node : graph.nodes) {
    for (const ir::ValueId input : node.inputs()) ++readers[input];
  }
  return readers;
}

Family family_by_backoff(std::string name, std::function<std::size_t(const Workload&)> matches,
                         Kernel (*emit)(const Workload&, int backoff)) {
  const auto tactics = [](const Workload&) {
    std::vector<Tactic> levels;
    for (int backoff = 0; backoff <= kMostBackoff; ++backoff)
      levels.push_back({static_cast<double>(backoff), backoff * kBackoffRegisters, backoff});
    return levels;
  };
  return {std::move(name), std::move(matches), tactics,
          [emit](const Workload& workload, const Tactic& tactic) {
            return emit(workload, std::any_cast<int>(tactic.config));
          }};
}

Kernel Match::usual_kernel(int backoff) const {
  const std::vector<Tactic> ranked = tactics();
  auto chosen = ranked.begin();
  for (int step = 0; step < backoff; ++step) {
    const auto leaner = std::find_if(chosen, ranked.end(), [&](const Tactic& tactic) {
      return tactic.spare_registers >= chosen->spare_registers + kBackoffRegisters;
    });
    if (leaner != ranked.end()) chosen = leaner;
  }
  return emit(*chosen);
}

Match first_match(std::span<const Family> families, const Workload& workload) {
  return find_match(families, workload);
}

Match last_match(std::span<const Family> families, const Workload& workload) {
  return find_match(std::views::reverse(families), workload);
}

}  // namespace tare::targets::cuda
