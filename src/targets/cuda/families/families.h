#pragma once

#include "targets/cuda/families/family.h"

namespace tare::targets::cuda {

// Every family, in order of preference. A node goes to the first that takes it.
const std::vector<Family>& all_families();

Family per_sample_family();
Family maps_family();
Family map_family();
Family reduce_family();
Family routine_family();
Family depthwise_family();
Family gemv_family();
Family expand_depthwise_family();
Family inverted_bottleneck_family();
Family recurrence_family();
Family unpacking_gemm_family();
Family split_attention_family();
Family hopper_attention_family();
Family hopper_direct_conv_family();
Family hopper_pooled_conv_family();
Family hopper_chain_family();
Family hopper_gemm_family();
// For Ampere's tensor cores or Turing's, which share their templates.
Family ampere_attention_family(TensorCores tier);
Family ampere_gemm_family(TensorCores tier);
Family plain_gemm_family();

// A family, and the nodes that it takes. The list of families outlives it.
struct Match {
  const Family& family;
  Workload workload;

  std::vector<Tactic> tactics() const { return family.tactics(workload); }
  Kernel emit(const Tactic& tactic) const { return family.emit(workload, tactic); }
  // The cost model's choice.
  Kernel usual_kernel(int backoff) const;
};

Match first_match(std::span<const Family> families, const Workload& workload);
// The most general family that takes it.
Match last_match(std::span<const Family> families, const Workload& workload);

}  // namespace tare::targets::cuda
