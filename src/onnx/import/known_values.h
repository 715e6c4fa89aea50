#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/core/graph.h"
#include "onnx/shapes/symbolic.h"

namespace tare::onnx {

// What is known of each value when the engine is built. It follows the graph as nodes are appended, and works
// on primitives, so that every operator takes part in shape arithmetic without knowing of it.
class KnownValues {
 public:
  explicit KnownValues(const ir::Graph& graph) : graph_(graph) {}

  bool is_constant(ir::ValueId value) { return entry(value).is_constant; }
  // Of a constant. Computed on first use, and throws LimitExceeded if that is too much work.
  Bytes contents(ir::ValueId value);
  // The elements of a small value that is computed from the sizes of inputs and from constants; else null.
  const std::vector<Symbolic>* symbolic(ir::ValueId value);

  // The names of the graph's inputs whose data reaches this value.
  std::vector<std::string> inputs_behind(ir::ValueId value);

 private:
  struct Entry {
    int writer = -1;  // an index into the graph's nodes
    bool is_constant = false;
    std::optional<Bytes> contents;
    std::optional<std::vector<Symbolic>> symbolic;
  };

  const Entry& entry(ir::ValueId value);
  void follow(int node_index);
  Bytes compute(ir::ValueId value);

  const ir::Graph& graph_;
  std::vector<Entry> entries_;
  int nodes_seen_ = 0;
};

}  // namespace tare::onnx
