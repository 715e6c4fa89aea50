#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ir/core/graph.h"

namespace tare::ir {

// What the reference evaluation of a routine is given.
struct RoutineCall {
  const Graph& graph;
  const Invoke& invoke;
  Shape axes;                   // the node's
  std::vector<Bytes> operands;  // their contents
  std::vector<std::int64_t>& symbols;

  DataType operand_type(std::size_t k) const { return graph[invoke.operands.at(k)].type; }
  DataType result_type(std::size_t k) const { return graph[invoke.results.at(k)].type; }
  Scalar element(std::size_t k, std::int64_t offset) const {
    return read_scalar(operands[k].data() + offset * size_of(operand_type(k)), operand_type(k));
  }
};

// Routines that take numbers are written for these types alone.
constexpr bool is_routine_type(DataType type) { return type == compute_type(type) && type != DataType::Bool; }

// The meaning of an Invoke. Each kind is in a file of its own, with its shape rule, and each target lowers
// it. Immutable.
class Routine {
 public:
  virtual ~Routine() = default;

  // For people, with its settings: "sort descending".
  virtual std::string text() const = 0;
  // The contents of each result.
  virtual std::vector<Bytes> evaluate(const RoutineCall& call) const = 0;

  // Whether evaluate() may stand in for it when its operands are constant.
  virtual bool can_fold() const { return !sets_symbols(); }
  // Also true for what later nodes rely on without reading it. Such a node is never removed, and no later
  // node moves ahead of it.
  virtual bool sets_symbols() const { return false; }
};

inline bool sets_symbols(const Node& node) {
  return node.routine() != nullptr && node.routine()->sets_symbols();
}
inline bool can_fold(const Node& node) { return node.routine() == nullptr || node.routine()->can_fold(); }

}  // namespace tare::ir
