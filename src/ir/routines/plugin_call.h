#pragma once

#include <optional>

#include "ir/core/graph_builder.h"
#include "ir/routines/routine.h"
#include "plugin/node.h"

namespace tare::ir {

// A node that a plugin computes. Its operands and results are those inputs and outputs that can have
// elements.
struct PluginCall final : Routine {
  std::string text() const override;
  // Through the plugin's CPU version.
  std::vector<Bytes> evaluate(const RoutineCall& call) const override;
  // A plugin need not have a CPU version, nor give the same bits with it.
  bool can_fold() const override { return false; }

  static bool has_value(const std::optional<ResultType>& tensor) {
    return tensor && product(tensor->shape) != 0;
  }

  const TarePlugin* plugin = nullptr;
  std::vector<plugin::Attribute> attributes;
  std::vector<std::optional<ResultType>> inputs, outputs;  // an input is unset if the node leaves it out
  Dim scratch_bytes;
};

}  // namespace tare::ir
