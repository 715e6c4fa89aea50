#include "passes/quantization/lazy_constants.h"

#include <algorithm>

#include "ir/core/indexing.h"
#include "ir/eval/evaluate.h"
#include "ir/routines/routine.h"
#include "passes/editing.h"

namespace tare::passes {

using namespace ir;

bool LazyConstants::can_fold(ValueId value) {
  const auto is_known = [&](ValueId id) { return graph_[id].data || writers_.contains(id); };
  for (; nodes_seen_ < graph_.nodes.size(); ++nodes_seen_) {
    const Node& node = graph_.nodes[nodes_seen_];
    if (!std::ranges::all_of(node.inputs(), is_known) || !is_static(node) || !ir::can_fold(node)) continue;
    for (const ValueId output : node.outputs()) {
      if (!graph_.is_output(output)) writers_[output] = nodes_seen_;
    }
  }
  return is_known(value);
}

bool LazyConstants::fold(ValueId value) {
  if (!can_fold(value)) return false;
  if (graph_[value].data) return true;
  Node& writer = graph_.nodes[writers_.at(value)];
  for (const ValueId input : writer.inputs()) fold(input);
  fold_node(graph_, writer);
  return true;
}

Parameter LazyConstants::fold(const Parameter& parameter) {
  if (parameter.source == kNoValue || !fold(parameter.source)) return parameter;
  if (!parameter.index.is_constant() && !is_uniform(graph_[parameter.source])) return parameter;
  BodyBuilder body(graph_);
  const Parameter first{.source = parameter.source,
                        .index = parameter.index.is_constant() ? parameter.index : 0};
  return {body[first.load(body)].constant.real};
}

std::vector<float> LazyConstants::elements(const Parameter& parameter, const Dims& axes) const {
  const std::int64_t count = product(axes).constant();
  if (parameter.source == kNoValue) return std::vector(count, static_cast<float>(parameter.number));
  if (const auto view = as_view(parameter.source, axes, parameter.index)) return read_floats(graph_, *view);
  const std::vector<float> all = read_floats(graph_, graph_.view_of(parameter.source));
  const Dims strides = dense_strides(axes);
  std::vector<float> picked(count);
  for (std::int64_t i = 0; i < count; ++i) {
    picked[i] = all.at(parameter.index.evaluate(
        [&](const Atom& axis) { return i / strides[axis.id].constant() % axes[axis.id].constant(); }));
  }
  return picked;
}

}  // namespace tare::passes
