#pragma once

#include "tuner/cache_entries.h"
#include "tuner/compiled_kernels.h"
#include "tuner/tuner.h"
#include "tuner/worker.h"

namespace tare::tuner {

// The worker that has the GPU.
class GpuWorker {
 public:
  explicit GpuWorker(std::filesystem::path nvrtc_folder);

  const GpuFacts& facts() const { return facts_; }
  // Starts another after discard(). Throws if the GPU can no longer be used.
  Worker& get();
  // A fault spoils a CUDA context for good, and a stray write may have spoilt the inputs.
  void discard() { worker_.reset(); }

 private:
  std::filesystem::path nvrtc_folder_;
  std::optional<Worker> worker_;
  GpuFacts facts_;
};

// What the contests of one build share.
struct Venue {
  const targets::cuda::TargetOptions& target;
  const TunerOptions& options;
  CompiledKernels& compiled;
  GpuWorker& gpu;
  bool has_cleared_l2 = true;
};

// Checks and times the node's shortlist, which must have been compiled. Null, after a warning, if no kernel
// could be checked.
std::optional<TunedLayer> hold_contest(const ir::Graph& graph, const ir::Node& node, Venue& venue);

}  // namespace tare::tuner
