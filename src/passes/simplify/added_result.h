#pragma once

#include <functional>
#include <optional>

#include "passes/editing.h"

namespace tare::passes {

// An instruction of a product's epilogue that adds its result to that of an earlier product, which nothing
// else reads. Each has had only a bias added.
struct AddedResult {
  ir::Ref add = -1;
  int earlier = -1;         // its place
  std::vector<float> bias;  // of both
  std::optional<int> parameter;
};

std::optional<AddedResult> find_added_result(const ir::Graph& graph, const Uses& uses, int place,
                                             const std::function<bool(const ir::Node& earlier)>& accepts);

}  // namespace tare::passes
