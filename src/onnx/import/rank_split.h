#pragma once

#include <span>

#include "onnx/import/branches.h"
#include "onnx/proto/model.h"

namespace tare::onnx {

using NodeList = std::span<const Node* const>;
using Names = std::vector<std::string>;

// Imports nodes in a scope of their own, and gives the values of these names.
using ImportStretch = std::function<std::vector<ValueId>(NodeList nodes, const Names& wanted)>;

struct JoinedStretch {
  std::size_t nodes = 0;
  Names names;  // that they define, and that are needed later
  std::vector<ValueId> values;
};

// Imports as few of the first nodes as it takes for the ranks to agree, once for each outcome of the split's
// condition. If the model is invalid for one outcome, the run checks for the other, and no node is imported.
// Throws a RankSplit if the rank of one of `results`, the names that the nodes' graph gives, changes.
JoinedStretch import_both_ways(Emitter& g, KnownValues& known, const RankSplit& split, NodeList nodes,
                               const Names& results, const ImportStretch& import);

// For a split that has passed the end of the model.
[[noreturn]] void refuse_changing_rank(const ir::Graph& graph, const RankSplit& split);

}  // namespace tare::onnx
