#pragma once

#include "targets/cuda/cuda_target.h"
#include "targets/cuda/layer_parts.h"

namespace tare::targets::cuda {

// Consecutive nodes, and their kernel. A step that is the same on every target has none.
struct Group {
  std::span<const ir::Node> nodes;
  std::optional<Match> match;
  Kernel kernel;
  bool is_given = false;                  // by the tuner
  std::shared_ptr<const LayerPart> part;  // if set, it holds `nodes`
  // In its level: see kernels/arch/common.cuh.
  enum class Role { Alone, Leads, Follows } role{};

  // What is compiled for one of its launches.
  std::string source_of(const Kernel& launch) const;
};

// Its first product, if it has one.
const ir::Node& main_node(const Group& group);

// Gives every node of the graph to a family. The groups have no kernels yet.
std::vector<Group> form_groups(const ir::Graph& graph, std::span<const int> readers,
                               const TargetOptions& options);

}  // namespace tare::targets::cuda
