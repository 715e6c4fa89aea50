#pragma once

#include <map>

#include "ir/core/graph.h"

namespace tare::passes {

// Remembers the Maps that only move data, as a pass meets them, and takes them out of later nodes' reads.
class ViewInliner {
 public:
  explicit ViewInliner(ir::Graph& graph) : graph_(graph) {}

  // Returns whether the node is such a Map.
  bool remember(const ir::Node& node);
  void inline_into(ir::Node& node) const;

 private:
  void inline_into(ir::Node& node, ir::Body& part) const;
  void inline_into(ir::Node& node, ir::View& operand) const;

  ir::Graph& graph_;
  std::map<ir::ValueId, ir::Node> views_;
};

}  // namespace tare::passes
