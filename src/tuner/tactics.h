#pragma once

#include <deque>

#include "targets/cuda/cuda_target.h"

namespace tare::tuner {

using targets::cuda::Kernel;

// The kernels of the node's family, likeliest first. There may be hundreds, so each is described on demand,
// while the arguments live. Kernel::tactic tells them apart.
std::vector<std::function<Kernel()>> candidate_kernels(const ir::Graph& graph, const ir::Node& node,
                                                       const targets::cuda::TargetOptions& options);
using ListCandidates = std::function<decltype(candidate_kernels)>;

struct Tactic {
  // Kernel::tactic, and " #2" and so on where different kernels share one. Timing caches hold these.
  std::string name;
  Kernel kernel;
};

// The distinct kernels that can compute a node, described as they are needed. The arguments must outlive it.
class Tactics {
 public:
  Tactics(const ir::Graph& graph, const ir::Node& node, const targets::cuda::TargetOptions& options,
          const ListCandidates& list);

  // The cost model's choices, by backoff. An untuned build takes the first that is not short of registers.
  const std::vector<const Tactic*>& usual() const { return usual_; }
  // What the others' results are compared with: the plain template for a product, or else the first usual
  // one.
  const Tactic& trusted() const { return *trusted_; }
  // The usual ones, the likeliest, and a sample of the next, in case the cost model has misjudged the layer.
  std::vector<const Tactic*> shortlist();
  // Null if there is none of this name.
  const Tactic* find(const std::string& name);

 private:
  const Tactic* add(Kernel kernel);
  const Tactic* candidate(std::size_t rank);

  std::deque<Tactic> known_;
  std::vector<std::function<Kernel()>> makers_;
  std::vector<const Tactic*> usual_, candidates_;
  const Tactic* trusted_ = nullptr;
};

// The source of each launch.
std::vector<std::string> sources_of(const Kernel& kernel);
// The most that one of its launches uses.
std::uint64_t scratch_bytes(const Kernel& kernel);

}  // namespace tare::tuner
