#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "targets/cuda/families/family.h"

namespace tare::targets::cuda {

// An Attention at its usual sizes.
struct AttentionProblem {
  std::int64_t batches = 1, queries = 1, keys = 1, most_keys = 1, depth = 1, value_depth = 1;
  bool may_lack_keys = false;
  bool is_causal = false;              // each query skips keys of its own
  bool is_mostly_clear = false;        // few blocks of keys need their scores computed
  int operations = 0;                  // for each score, in the units of cost_of()
  int score_bytes = 0, key_bytes = 0;  // loaded for each score, and for each key
};

// The Config of kernels/attention/hopper_attention.cuh says what these mean.
struct AttentionTactic {
  int warpgroups = 1, occupancy = 1, key_block = 16, stages = 1;
  bool streams_queries = false, loads_early = false;
  int registers = 0, shared_bytes = 0;

  int queries() const { return 64 * warpgroups; }
  int spare_registers() const;
  std::string text() const;
};

// Blocks of equal size waste least.
int even_key_block(std::int64_t keys, std::int64_t largest);

// The quickest first, by estimate. Never empty.
std::vector<Tactic> rank_tactics(const AttentionProblem& problem, const Architecture& gpu);

}  // namespace tare::targets::cuda
