#pragma once

#include <map>
#include <optional>
#include <vector>

#include "ir/core/graph.h"

namespace tare::passes {

// Bounds that an integer keeps to in every run, in terms of the sizes. Unset where none is known.
struct IntegerBounds {
  std::optional<Dim> low, high;
};

// Finds the bounds of integers from the nodes that compute them. The graph must outlive it, unchanged.
class BoundsFinder {
 public:
  explicit BoundsFinder(const ir::Graph& graph);

  // One for each instruction.
  std::vector<IntegerBounds> of_body(const ir::Body& body, int depth = 0);

 private:
  IntegerBounds of_value(ir::ValueId value, int depth);
  IntegerBounds of_instr(const ir::Body& body, const ir::Instr& instr, std::span<const IntegerBounds> earlier,
                         int depth);

  const ir::Graph& graph_;
  std::vector<const ir::Node*> writers_;
  std::map<ir::ValueId, IntegerBounds> known_;
};

}  // namespace tare::passes
