#pragma once

#include <chrono>

#include "tare/builder.h"
#include "tuner/tactics.h"

namespace tare::tuner {

struct TunerOptions {
  TimingCache cache;
  bool tunes = false;  // the layers that the cache lacks
  std::optional<std::uint64_t> memory_limit, scratch_limit;
  // How long a candidate may take before it counts as hung. The default follows the layer's size.
  std::optional<std::chrono::duration<double>> patience;
  ListCandidates list_candidates = candidate_kernels;
};

// With $TARE_TUNE_TIMEOUT as the patience.
TunerOptions options_for(const BuildOptions& build);

// The CUDA target, with the cache's choices in place of the cost model's. Tuning only adds to the cache, and
// the graph is then lowered again, so a later build from that cache cannot differ. For one build.
std::unique_ptr<targets::Target> make_target(targets::cuda::TargetOptions target, TunerOptions options);

}  // namespace tare::tuner
