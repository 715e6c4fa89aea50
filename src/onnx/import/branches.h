#pragma once

#include "ir/core/region_builder.h"
#include "onnx/import/emitter.h"
#include "onnx/import/known_values.h"

namespace tare::onnx {

// Thrown where a rank depends on a condition. The importer then takes the nodes from there on once for each
// outcome, until the ranks agree again.
struct RankSplit {
  Dim condition;            // 0 or 1
  std::string node;         // that it comes from
  bool is_squeeze = false;  // without axes
  // Set once it has passed the end of a graph: an output whose rank changes, if it is one of that graph's.
  std::optional<std::string> output;
  std::size_t rank_if_true = 0, rank_if_false = 0;
};

// Thrown by choose(), which then leaves no node.
struct SidesDiffer {
  std::size_t result = 0, rank_if_true = 0, rank_if_false = 0;
};

// As ir::add_branch(), and a result that both sides know stays known. If `needs_lists_alike`, two known lists
// of different lengths also differ, since such a list is usually the shape of a later tensor.
std::vector<ValueId> choose(Emitter& g, KnownValues& known, const Dim& condition,
                            const ir::BranchSide& if_true, const ir::BranchSide& if_false,
                            bool needs_lists_alike);

}  // namespace tare::onnx
