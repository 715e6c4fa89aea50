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

// An axis along which a loop's state changes its size.
struct Growth {
  std::size_t state = 0, axis = 0;
  std::int64_t low = 0, high = 0;
};

// What each round gives.
struct RoundResults {
  // Each has its state's type and, but for the axes that grow, its shape.
  std::vector<ValueId> states;
  std::vector<ValueId> stacked;  // the rounds become a new first axis
  std::vector<ValueId> joined;   // along their first axis, whose size may change with the round
  Dim goes_on = 1;               // 0 or 1
};

class LoopBuilder {
 public:
  // `count` is the number of rounds or, if a condition can end them sooner, their bound. Without a bound it
  // is above kMostRounds.
  LoopBuilder(GraphBuilder& builder, Dim count, std::vector<ValueId> first_states,
              std::vector<Growth> growths = {});

  // For the body's nodes.
  const Dim& round() const { return round_; }
  const std::vector<ValueId>& states() const { return states_; }
  // Whether the size is the same in every round.
  bool is_steady(const Dim& size) const;

  // Returns the last states, then the stacked values, then the joined ones.
  std::vector<ValueId> finish(RoundResults results);
  // After that: how many rounds ran, and whether the last one asked for another.
  const Dim& rounds() const { return rounds_; }
  const Dim& goes_on() const { return goes_on_; }

 private:
  // A symbol that outlasts the rounds.
  struct Carried {
    Dim symbol, first, next;
  };

  Dim add_carried(std::int64_t low, std::int64_t high, const Dim& first);
  void settle_sizes(Dims& shape, std::size_t first_axis);
  void add_updates(Loop& loop);
  std::vector<ValueId> move_body_into(Loop& loop, const std::vector<ValueId>& outputs);

  GraphBuilder& builder_;
  Dim bound_, round_, rounds_, goes_on_ = 1;
  std::vector<ValueId> first_states_, states_;
  std::vector<Growth> growths_;
  std::vector<Carried> carried_;  // those of the growths come first
  int counter_ = 0;
  std::size_t first_node_ = 0;
  std::optional<SizeFacts::Region> region_;
};

// Appends the nodes of one side of a branch, and returns its results.
using BranchSide = std::function<std::vector<ValueId>()>;

// `condition` is 0 or 1. The sides' results may differ in size, but not in rank or type.
std::vector<ValueId> add_branch(GraphBuilder& builder, const Dim& condition, const BranchSide& if_true,
                                const BranchSide& if_false);

}  // namespace tare::ir
