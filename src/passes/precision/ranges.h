#pragma once

#include <vector>

#include "ir/core/graph.h"

namespace tare::passes {

// What the graph alone, with no data, shows about storing its values as a 16-bit float.
class Ranges {
 public:
  Ranges(const ir::Graph& graph, DataType half);

  // A constant beyond the type's range is in it, so even a product cannot take it in 16 bits.
  bool is_huge(ir::ValueId value) const { return is_huge_[value]; }
  // It may leave the range, or what reads it needs more digits.
  bool is_fragile(ir::ValueId value) const { return is_fragile_[value]; }

 private:
  std::vector<bool> is_huge_, is_fragile_;
};

}  // namespace tare::passes
