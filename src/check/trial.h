#pragma once

#include <set>
#include <string>
#include <vector>

#include "builder/compile.h"
#include "passes/quantization/quantize_model.h"
#include "tare/runtime.h"

namespace tare::checker {

// What all the trials of one check share. What it refers to must outlive them.
struct Bench {
  const targets::Target& target;
  bool is_simulated = false;
  Precision precision{};
  passes::Quantization quantization;
  const std::vector<TensorView>& inputs;
  LoadOptions load;

  std::vector<Tensor> run(const format::Image& image) const;
};

// How one value that the engine stores compares with its FP32 twin.
struct Reading {
  double error = 0;  // 0 if the engine does not store it
  double peak = 0;   // in FP32
};

// One build of the model, with the stages that let its values be compared.
class Trial {
 public:
  Trial(const Bench& bench, ir::Graph imported);

  // The graph just before its types are chosen. The engine's values have the same numbers and layouts.
  const ir::Graph& fused() const { return fused_; }
  DataType stored_type(ir::ValueId value) const { return engine_[value].type; }
  // The type in which a product of fused() takes its operands.
  DataType operand_type(const ir::Node& product) const {
    return operand_types_.at(product.outputs().front());
  }

  bool uses_tf32() const;
  // Whether it quantises what it computes.
  bool stores_codes() const;

  // The ONNX node that gives the value, or "".
  std::string author_of(ir::ValueId value) const;
  // Whether the ONNX node is a product.
  bool multiplies(const std::string& origin) const { return products_.contains(origin); }

  std::vector<Tensor> run() const { return run(engine_, bench_.target); }
  // One for each value of fused(). Values are exposed only after the passes, so this changes no fusion or
  // rounding.
  std::vector<Reading> observe() const;

 private:
  std::vector<Tensor> run(ir::Graph finished, const targets::Target& target) const;
  std::map<ir::ValueId, Tensor> read(ir::Graph finished, const targets::Target& target,
                                     const std::vector<ir::ValueId>& values) const;

  const Bench& bench_;
  ir::Graph fused_, engine_;
  std::map<ir::ValueId, DataType> operand_types_;  // by a product's first result
  std::map<ir::ValueId, std::string> output_authors_;
  std::set<std::string> origins_, products_;
};

}  // namespace tare::checker
