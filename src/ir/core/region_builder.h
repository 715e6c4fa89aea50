#pragma once

#include <memory>

#include "ir/core/regions.h"

// Builds loops and branches. Their nodes are first appended to the outer graph like any others, so they may
// use its values and all that is known of them. Moving them out leaves blank nodes, which the caller must
// drop.
namespace tare::ir {

// A loop with no other bound fails after this many rounds.
constexpr std::int64_t kMostRounds = std::int64_t{1} << 30;

inline bool is_blank(const Node& node) { return node.is_map_or_reduce() && node.body.stores.empty(); }
// Blanks the nodes from `first` on.
void discard_nodes(Graph& graph, std::size_t first);

class LoopBuilder {
 public:
  // `count` is the number of rounds or, if a condition can end them sooner, their bound. Without a bound it
  // is above kMostRounds. `condition` is a Bool that says whether there is a first round.
  LoopBuilder(GraphBuilder& builder, Dim count, const std::vector<ValueId>& first_states,
              std::optional<ValueId> condition = std::nullopt);

  // For the body's nodes.
  const Dim& round() const { return round_; }
  const std::vector<ValueId>& states() const { return states_; }

  // Whether the value has one shape in every round.
  bool has_steady_shape(ValueId value) const;

  // Returns the last states, then each of `stacked` with the rounds as a new first axis. Each next state has
  // its state's type and shape. `condition` says whether another round follows; give it if and only if there
  // was one.
  std::vector<ValueId> finish(const std::vector<ValueId>& next_states, const std::vector<ValueId>& stacked,
                              std::optional<ValueId> condition = std::nullopt);

 private:
  std::vector<ValueId> add_loop(const std::vector<ValueId>& next_states, const std::vector<ValueId>& stacked);

  GraphBuilder& builder_;
  Dim bound_, goes_on_ = 1, round_;
  std::vector<ValueId> first_states_, states_;
  int counter_ = 0;
  std::size_t first_node_ = 0;
};

// Appends the nodes of one side of a branch, and returns its results.
using BranchSide = std::function<std::vector<ValueId>()>;

// `condition` is 0 or 1. The sides' results may differ in size, but not in rank or type.
std::vector<ValueId> add_branch(GraphBuilder& builder, const Dim& condition, const BranchSide& if_true,
                                const BranchSide& if_false);

}  // namespace tare::ir
