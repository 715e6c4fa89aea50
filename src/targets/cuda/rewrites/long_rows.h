#pragma once

#include <optional>
#include <vector>

#include "targets/cuda/families/family.h"

// A Reduce gives each row to one block, so a few long rows, as in GroupNorm, would leave most of a GPU idle.
namespace tare::targets::cuda {

struct RowCut {
  std::int64_t chunks = 1;
  // Each place along the last axis has chunks of its own. It suits rows that lie interleaved in memory, as
  // the groups of a channels-last image do.
  bool keeps_last_axis = false;
};

// How each row of the Reduce is best cut, if it is not best left whole.
std::optional<RowCut> choose_cut(const Workload& workload);

// Nodes that do what a Reduce with at least one reduction does. Each round of reductions becomes one Reduce
// over the chunks and one over their results, and a Map then makes the stores along the rows. A variance
// shares the round of its mean. It adds their values to the graph.
std::vector<ir::Node> split_rows(ir::Graph& graph, const ir::Node& node, const RowCut& cut);

}  // namespace tare::targets::cuda
