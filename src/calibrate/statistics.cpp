#include "calibrate/statistics.h"

#include <cstring>
#include <limits>

#include "base/parallel.h"
#include "calibrate/sensitivity.h"
#include "ir/core/graph_builder.h"
#include "passes/passes.h"
#include "passes/quantization/lazy_constants.h"

namespace tare::calibrator {
namespace {

using namespace ir;

ValueId add_peak(GraphBuilder& builder, ValueId value) {
  const Dims shape = builder.shape(value);
  return builder.reduce(Op::ReduceMax, DataType::Float32, {}, shape, [&](BodyBuilder& body, const Dims& at) {
    const Ref size = body.apply(Op::Abs, body.load(value, at));
    const Ref is_finite =
        body.apply(Op::Less, size, body.number(DataType::Float32, std::numeric_limits<double>::infinity()));
    return body.select(is_finite, size, body.number(DataType::Float32, 0));
  });
}

}  // namespace

Statistics::Observer Statistics::make_observer(Graph graph) {
  passes::remove_dead_code(graph);
  const std::vector<passes::LayerInput> layer_inputs =
      has_histograms_ ? passes::find_layer_inputs(graph) : std::vector<passes::LayerInput>();
  std::vector<ValueId> values = graph.inputs;
  for (const Node& node : graph.nodes) std::ranges::copy(node.outputs(), std::back_inserter(values));
  passes::LazyConstants constants(graph);
  std::erase_if(values, [&](ValueId id) {
    const DataType type = graph[id].type;
    return graph[id].tensor.empty() || (type != DataType::Float32 && !is_half(type)) ||
           constants.can_fold(id);
  });
  GraphBuilder builder(graph);
  std::vector<Entry*> peaks, wholes;
  const auto observe = [&](ValueId value) {
    builder.output(fmt::format("observed {}", graph.outputs.size()), value);
  };
  for (const ValueId value : values) {
    peaks.push_back(&tensors_[graph[value].tensor]);
    observe(add_peak(builder, value));
  }
  for (const passes::LayerInput& input : layer_inputs) {
    Entry& entry = *wholes.emplace_back(&tensors_[graph[input.value].tensor]);
    if (std::ranges::count(wholes, &entry) > 1) {  // in an unrolled loop
      wholes.pop_back();
      continue;
    }
    if (!entry.histogram) entry.histogram.emplace();
    entry.is_unsigned = input.is_unsigned;
    observe(builder.map(DataType::Float32, builder.shape(input.value),
                        [&](BodyBuilder& body, const Dims& at) { return body.load(input.value, at); }));
  }
  return {load_on_cpu(std::move(graph), {}, load_).create_context(), std::move(peaks), std::move(wholes)};
}

void Statistics::add(const Batch& batch) {
  if (!observers_.contains(batch.profile))
    observers_.emplace(batch.profile, make_observer(profiles_[batch.profile]));
  Observer& observer = observers_.at(batch.profile);
  const std::vector<Tensor> outputs =
      with_context(batch.name, [&] { return observer.context.run(views_of(batch.inputs)); });
  const auto wholes = std::span(outputs).last(observer.wholes.size());
  const Tensor* output = wholes.data() - observer.peaks.size();
  for (Entry* entry : observer.peaks) {
    float peak = 0;
    std::memcpy(&peak, output++->data.data(), sizeof peak);
    entry->peak = std::max(entry->peak, peak);
  }
  parallel_for(wholes.size(), [&](std::size_t k) { observer.wholes[k]->histogram->add(wholes[k].data); });
}

}  // namespace tare::calibrator
