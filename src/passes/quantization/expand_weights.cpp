#include "ir/core/indexing.h"
#include "ir/core/quantization.h"
#include "passes/editing.h"
#include "passes/passes.h"

namespace tare::passes {
namespace {

using namespace ir;

// A node that gives the floats for which narrow weights stand.
Node expansion(Graph& graph, ValueId id, DataType type) {
  Value weights = graph[id];
  const std::shared_ptr<const BlockScales> blocks = std::exchange(weights.blocks, nullptr);
  const ValueId codes = blocks != nullptr ? graph.add_value(weights) : id;
  const ValueId floats =
      graph.add_value({.name = weights.name, .type = type, .shape = weights.shape, .is_never_folded = true});
  Dims axes = weights.shape;
  Parameter scale{1}, zero;
  if (blocks != nullptr) {
    axes = {axes[0], floor_div(axes[1], blocks->block), blocks->block};
    const Dim block = dense_offset(std::span(axes).first(2));
    const auto table = [&](const std::vector<float>& numbers) {
      return Parameter{.source = add_floats(graph, weights.name + " scales", blocks->exact_type(),
                                            {std::ssize(numbers)}, numbers),
                       .index = block};
    };
    scale = table(blocks->scales);
    if (!blocks->zeros.empty()) zero = table(blocks->zeros);
  }
  BodyBuilder body(graph);
  const Ref code = body.load_flat(codes, dense_offset(axes)), step = scale.load(body);
  body.store(floats, dense_offset(axes), dequantize(body, code, step, zero.load(body)));
  return {Map{}, axes, body.finish()};
}

}  // namespace

void expand_weights(Graph& graph, const std::function<bool(const Graph&, const Node&)>& unpacks_weights) {
  std::map<std::pair<ValueId, DataType>, ValueId> expanded;
  for (Node& node : std::exchange(graph.nodes, {})) {
    const DataType type = node.views().empty() ? DataType{} : graph[node.views()[0]->value].type;
    if (has_narrow_operand(graph, node) && !is_narrow(type) &&
        !(unpacks_weights && unpacks_weights(graph, node))) {
      ValueId& weights = node.views()[1]->value;
      const auto [known, is_new] = expanded.try_emplace({weights, type});
      if (is_new) {
        Node& added = graph.nodes.emplace_back(expansion(graph, weights, type));
        added.origins = {graph[weights].name};
        known->second = added.body.stores[0].target;
      }
      weights = known->second;
    }
    graph.nodes.push_back(std::move(node));
  }
}

}  // namespace tare::passes
