#pragma once

#include <map>
#include <string>

#include "ir/core/graph_builder.h"
#include "onnx/import/known_values.h"
#include "onnx/import/node_patterns.h"
#include "onnx/shapes/value_ranges.h"

namespace tare::onnx {

// What the node that needs a size can say of it.
struct SizeLimits {
  std::int64_t low = 0;
  std::optional<std::int64_t> high;
  int group = -1;  // as in ir::ReadLimits
  bool even_if_known = false;
};

// Sizes that come from data. Each has a bound, so that memory is stated in advance: the node's own, one that
// follows from how the size is computed, or else the user's. All is for the builder's current node.
class DataSizes {
 public:
  // `bounds` is as in BuildOptions. The arguments must outlive this.
  DataSizes(ir::GraphBuilder& builder, KnownValues& known, const std::map<std::string, std::int64_t>& bounds);

  // To be called for every input, and for every node.
  void add_input(ir::ValueId input);
  void add_node(const std::string& name) { patterns_.match(name); }

  // An element of an integer or a Bool. One that is known is returned as it is, whatever its range.
  Dim read(const Element& element, const SizeLimits& limits = {});
  ValueRange range_of(ir::ValueId value) { return ranges_.of(value); }

  std::optional<std::int64_t> given_bound() const { return bound_for(builder_.origin()); }
  // Where the user gave none, this makes one up, so that one error can ask for all that are missing.
  std::int64_t needed_bound();
  // Holds a size that is computed from those of read() to the user's bound.
  Dim within_bound(const Dim& size);

  // Each throws InvalidArgument.
  void require_bounds() const;
  void require_patterns_used() const { patterns_.check_all_used(); }

 private:
  std::optional<std::int64_t> bound_for(const std::string& name) const;

  ir::GraphBuilder& builder_;
  KnownValues& known_;
  const std::map<std::string, std::int64_t>& bounds_;
  NodePatterns patterns_;
  ValueRanges ranges_;
  std::vector<std::string> unbounded_;
};

}  // namespace tare::onnx
