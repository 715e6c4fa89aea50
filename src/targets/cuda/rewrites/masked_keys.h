// Lets attention skip the keys at the end of a row that a causal or padding mask rules out.
#pragma once

#include <optional>
#include <vector>

#include "base/architecture.h"
#include "ir/core/graph.h"

namespace tare::targets::cuda {

class MaskedKeys {
 public:
  explicit MaskedKeys(ir::Graph& graph) : graph_(graph) {}

  // Where it pays, appends a node that counts those keys in each row of the mask, and has the Attention's
  // score be minus infinity for them. Layers with one mask share the count.
  void skip_in(ir::Node& attention, const Architecture& gpu);

 private:
  ir::ValueId add_count(ir::Node count);

  ir::Graph& graph_;
  std::vector<std::pair<ir::Node, ir::ValueId>> counts_;
};

// If the Attention's score is skip_in()'s Select, the Load of its count.
std::optional<ir::Instr> find_skipped_keys(const ir::Node& attention);

}  // namespace tare::targets::cuda
