#pragma once

#include <functional>
#include <string_view>

#include "passes/passes.h"
#include "passes/quantization/quantize_model.h"
#include "passes/schedule/memory.h"

namespace tare::passes {

// The name of the pass before which nothing is rounded.
constexpr std::string_view kAssignTypes = "assign types";

// Of that after which the graph is the model's, without its dead code, and that after which it is fused.
constexpr std::string_view kIsolateChecks = "isolate checks", kFused = "merge checks";

struct PipelineOptions {
  Storage storage = Storage::AsModelled;
  Quantization quantization;
  // Off, only the passes that a target needs run. Tests compare the two.
  bool optimize = true;
  // The target's own rules; see targets::Target.
  std::function<bool(const ir::Node&, DataType)> runs_attention;
  NarrowProducts narrow_products;
  std::function<bool(const ir::Graph&, const ir::Node&)> unpacks_weights;
  std::function<void(ir::Graph&)> legalize;
  bool gathers_peaks = false, coalesces_stores = false;
  CanWorkInPlace can_work_in_place;
  Foresight foresight = Foresight::RefuseAll;
  Logger logger;
  // Called with the verified graph after each pass.
  std::function<void(std::string_view pass, const ir::Graph&)> after_pass;
};

void run_pipeline(ir::Graph& graph, const PipelineOptions& options);

}  // namespace tare::passes
