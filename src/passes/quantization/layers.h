#pragma once

#include "passes/editing.h"
#include "passes/quantization/lazy_constants.h"

namespace tare::passes {

// A product of a computed float and constant float weights.
struct Layer {
  int place = 0;
  std::string name;
  ir::ValueId input = ir::kNoValue;  // the first of the model's tensors that the operand only rearranges
  bool is_conv = false;
  bool gains_speed = false;  // from 8-bit operands
};

// What an imported graph offers to quantise. The graph outlives this, and keeps its nodes meanwhile.
class Layers {
 public:
  explicit Layers(ir::Graph& graph);

  const std::vector<Layer>& all() const { return layers_; }
  bool is_never_negative(ir::ValueId value) const { return is_never_negative_[value]; }

  // Where the results of two convolutions are combined, as in a residual block with a projected shortcut, one
  // must be stored. Each entry is that tensor, and the places of both convolutions.
  struct Shortcut {
    ir::ValueId value = ir::kNoValue;
    std::array<int, 2> convs{};
  };
  std::vector<Shortcut> shortcuts() const;

 private:
  const ir::Node* writer(ir::ValueId value) const;
  std::vector<ir::ValueId> computed_inputs(const ir::Node& node) const;
  ir::ValueId first_tensor(ir::ValueId operand) const;
  int conv_behind(ir::ValueId value) const;
  void follow_signs(const ir::Node& node);

  const ir::Graph& graph_;
  Uses uses_;
  std::vector<bool> is_fixed_, is_coded_, is_never_negative_;  // by value
  std::vector<Layer> layers_;
};

}  // namespace tare::passes
