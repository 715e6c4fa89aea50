#pragma once

#include "targets/cuda/cuda_target.h"
#include "tuner/messages.h"

namespace tare::tuner {

// A node apart from its model, at the `opt` shapes, with made-up weights.
//
// In a model a layer starts early, behind another kernel, and finds its input in L2 but not its weights. So
// it is timed in a graph that first reads enough other memory to clear L2, and then repeats the layer, each
// time on another copy of its weights.
class LoneLayer {
 public:
  // Its trials keep within `memory` bytes, if that is at least least_memory().
  LoneLayer(const ir::Graph& graph, const ir::Node& node, std::uint64_t memory, std::uint64_t l2_bytes);
  LoneLayer(const LoneLayer&) = delete;
  LoneLayer& operator=(const LoneLayer&) = delete;

  static std::uint64_t least_memory(const ir::Graph& graph, const ir::Node& node);

  const ir::Graph& graph() const { return graph_; }
  const ir::Node& node() const { return graph_.nodes.back(); }
  bool clears_l2() const { return clears_l2_; }
  // That of the kernel that clears L2, if the trials have one.
  std::optional<std::string> eviction_source(const targets::cuda::TargetOptions& options) const;

  // `kernel` must have been described from graph() and node(). Throws LimitExceeded if it needs too much
  // memory.
  Trial trial(const targets::cuda::Kernel& kernel, targets::cuda::TargetOptions options, int repeats) const;

 private:
  void add_eviction(std::int64_t bytes);
  void add_tensor(ir::ValueId value, bool is_read, bool is_result);

  ir::Graph graph_;
  std::vector<ir::ValueId> values_;  // of tensors_
  std::vector<TrialTensor> tensors_;
  std::uint64_t spare_memory_, l2_bytes_;
  bool clears_l2_ = true;
};

}  // namespace tare::tuner
