#pragma once

#include <optional>

#include "ir/core/graph_builder.h"
#include "ir/routines/host_sizes.h"
#include "ir/routines/routine.h"

// Control flow. Until the last pass, a loop or a branch is one node that holds graphs of its own, so the
// other passes need not know of it. Those graphs number their symbols as the outer one does.
namespace tare::ir {

// Runs `body` while the number of rounds so far is below `count`, which `updates` may change.
// Operands: the first states, then the outer values that the body reads; the body's inputs match them.
// Results: the last states, then the stacks. The body's first outputs are the next states.
struct Loop final : Routine {
  std::string text() const override;
  std::vector<Bytes> evaluate(const RoutineCall& call) const override;
  bool sets_symbols() const override { return true; }

  Graph body;
  Dim count;
  int counter = 0;  // the symbol that holds the number of the round
  std::size_t states = 0;
  // Each round puts one of the body's outputs into a stack, at this offset. Rounds that never run leave any
  // numbers.
  struct Stack {
    std::size_t output = 0;
    Dim start;
  };
  std::vector<Stack> stacks;
  // The last thing in each round. A state whose shape has such a symbol changes its size with it.
  std::vector<std::shared_ptr<const SetSize>> updates;
};

// Runs one of two graphs. Both take the operands as their inputs, and give the results.
struct Branch final : Routine {
  std::string text() const override;
  std::vector<Bytes> evaluate(const RoutineCall& call) const override;
  bool sets_symbols() const override { return true; }

  Dim condition;  // 0 or 1
  Graph if_true, if_false;
};

// The last pass puts those graphs' nodes between these two. The nodes then run as Loop says. The values that
// outlast a round are the start's results and the end's operands, and any number of nodes may write them.
struct RegionStart final : Routine {
  RegionStart(Dim rounds, std::optional<int> symbol) : count(std::move(rounds)), counter(symbol) {}

  std::string text() const override;
  std::vector<Bytes> evaluate(const RoutineCall& call) const override;
  bool sets_symbols() const override { return true; }

  Dim count;
  std::optional<int> counter;
};

struct RegionEnd final : Routine {
  std::string text() const override { return "end"; }
  std::vector<Bytes> evaluate(const RoutineCall& /*call*/) const override { return {}; }
  bool sets_symbols() const override { return true; }
};

// Gives the node's values other numbers.
void renumber_values(Node& node, const std::function<ValueId(ValueId)>& renumber);

}  // namespace tare::ir
