#pragma once

#include <optional>

#include "format/engine_generated.h"
#include "ir/core/graph.h"

namespace tare::targets::cpu {

// Dense Float32 elements of a value, from an offset on.
struct Slice {
  ir::ValueId value = ir::kNoValue;
  Dim offset;
};

// The start of an epilogue, which oneDNN computes along with the product.
struct EpilogueHead {
  std::optional<Slice> bias;
  format::CpuActivation activation = format::CpuActivation::None;
  ir::Ref last = -1;  // the instruction whose value the product then gives; -1 if no Result is used
};

EpilogueHead find_head(const ir::Graph& graph, const ir::Node& node);

// A Map that finishes the epilogue, reading the head's value from `product`, which has the node's shape.
ir::Node epilogue_tail(const ir::Graph& graph, const ir::Node& node, const EpilogueHead& head,
                       ir::ValueId product);

}  // namespace tare::targets::cpu
