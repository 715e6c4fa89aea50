#include "calibrate/sensitivity.h"

#include <algorithm>
#include <cmath>

#include "base/parallel.h"
#include "base/text.h"
#include "builder/compile.h"
#include "check/detections.h"
#include "check/difference.h"
#include "targets/cpu/cpu_target.h"

namespace tare::calibrator {

Engine load_on_cpu(ir::Graph graph, const passes::Quantization& quantization, const LoadOptions& load) {
  const builder::CompileOptions options{.precision = Precision::Fp32,
                                        .logger = load.logger,
                                        .tolerate_gathers = true,
                                        .quantization = quantization};
  return Engine::load(
      format::serialize_engine(builder::compile(std::move(graph), *targets::cpu::make_target(), options)),
      load);
}

Sensitivity::Sensitivity(const ir::Graph& imported, std::vector<std::vector<TensorView>> runs,
                         LoadOptions load)
    : graph_(imported),
      runs_(std::move(runs)),
      load_(std::move(load)),
      detection_axes_(checker::detection_axes(imported)) {
  Context context = load_on_cpu(graph_, {}, load_).create_context();
  for (const std::vector<TensorView>& inputs : runs_) expected_.push_back(context.run(inputs));
}

double Sensitivity::error_of(const passes::Quantization& quantization, const LoadOptions& load) const {
  Context context = load_on_cpu(graph_, quantization, load).create_context();
  double squares = 0;
  for (std::size_t run = 0; run < runs_.size(); ++run) {
    const std::vector<Tensor> actual = context.run(runs_[run]);
    const auto outputs = checker::compare_outputs(actual, expected_[run], detection_axes_);
    squares += std::pow(std::min(std::ranges::max(outputs, {}, &CheckReport::Output::error).error, 1.0), 2);
  }
  return std::sqrt(squares / static_cast<double>(runs_.size()));
}

std::vector<Sensitivity::Layer> Sensitivity::rank(const passes::Quantization& quantization,
                                                  const Progress& progress) const {
  ir::Graph graph = graph_;
  std::vector<Layer> layers;
  std::vector<passes::Quantization> trials;
  std::set<std::string> whole;
  for (const passes::LayerInput& input : passes::find_layer_inputs(graph)) {
    const auto range = quantization.ranges.find(graph[input.value].tensor);
    if (!quantization.layers || input.layers.empty() || range == quantization.ranges.end()) continue;
    layers.push_back({{join(input.layers, ", ")}, range->first});
    trials.push_back({.layers = quantization.layers, .ranges = {*range}});
    whole.insert(input.layers.begin(), input.layers.end());
  }
  for (const std::string& name : passes::find_weighted_layers(graph)) {
    if (!quantization.weights || whole.contains(name)) continue;
    layers.push_back({{name}});
    trials.push_back({.weights = quantization.weights, .only_weights_of = name});
  }
  // Building takes one thread, so a few trials run at once. Each holds the model's weights twice.
  constexpr int kMostAtOnce = 4;
  const int cores = load_.threads > 0 ? load_.threads : usable_cores(),
            at_once = std::min(cores, kMostAtOnce);
  LoadOptions share = load_;
  share.threads = cores / at_once;
  for (std::size_t first = 0; first < trials.size(); first += at_once) {
    progress(first, trials.size());
    parallel_for(std::min<std::size_t>(at_once, trials.size() - first),
                 [&](std::size_t i) { layers[first + i].error = error_of(trials[first + i], share); });
  }
  std::ranges::stable_sort(layers, std::greater(), &Layer::error);
  return layers;
}

}  // namespace tare::calibrator
