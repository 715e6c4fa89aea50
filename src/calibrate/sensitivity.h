#pragma once

#include "base/tensor_views.h"
#include "ir/core/graph.h"
#include "passes/quantization/quantize_model.h"
#include "tare/check.h"
#include "tare/runtime.h"

namespace tare::calibrator {

// An FP32 engine of an imported graph on the CPU, but for what is quantised.
Engine load_on_cpu(ir::Graph graph, const passes::Quantization& quantization, const LoadOptions& load);

// Measures what quantising costs a model: how far its outputs are from FP32's, on a few runs' inputs. The
// graph and the inputs' data outlive it.
class Sensitivity {
 public:
  using Progress = std::function<void(std::size_t done, std::size_t total)>;

  Sensitivity(const ir::Graph& imported, std::vector<std::vector<TensorView>> runs, LoadOptions load);

  // The largest of the outputs' errors, as `check` gives them, and at most 1.
  double error_of(const passes::Quantization& quantization) const { return error_of(quantization, load_); }

  struct Layer : CheckReport::Layer {
    std::string input;  // the tensor whose range has it quantised; empty for weights alone
  };
  // Of each layer that it quantises, with the others left in FP32. The largest comes first.
  std::vector<Layer> rank(const passes::Quantization& quantization, const Progress& progress) const;

 private:
  double error_of(const passes::Quantization& quantization, const LoadOptions& load) const;

  const ir::Graph& graph_;
  std::vector<std::vector<TensorView>> runs_;
  LoadOptions load_;
  std::vector<int> detection_axes_;
  std::vector<std::vector<Tensor>> expected_;
};

}  // namespace tare::calibrator
