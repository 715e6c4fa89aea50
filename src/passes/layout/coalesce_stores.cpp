// A product that has taken in a pixel shuffle or a channel shuffle stores no two neighbouring sums side by
// side. On a GPU each then takes a sector of its own, which costs ten times as much as a pass over memory.
#include <algorithm>

#include "ir/core/indexing.h"
#include "ir/core/matrices.h"
#include "passes/editing.h"
#include "passes/layout/axis_maps.h"
#include "passes/passes.h"

namespace tare::passes {
namespace {

using namespace ir;

// The next column is not the next element, and four rows do not lie side by side either.
bool is_scattered(const Node& node, const Store& store) {
  int seen = 0;
  for (std::size_t axis = node.axes.size(); axis-- > 0 && seen < 2;) {
    if (node.axes[axis] == 1) continue;
    Dims ahead(node.axes.size());
    ahead[axis] = seen++ == 0 ? 1 : std::min<std::int64_t>(3, node.axes[axis].highest() - 1);
    if (at_position(store.offset, ahead) - at_position(store.offset, Dims(ahead.size())) == ahead[axis])
      return false;
  }
  return seen > 0;
}

// As (column, ...), if they are the node's own to reorder.
std::optional<View> own_weights(const Graph& graph, const Uses& uses, const Node& node) {
  std::optional<View> weights;
  if (const auto* conv = node.as<Conv>(); conv != nullptr && conv->groups == 1) weights = conv->weights;
  if (const auto* matmul = node.as<Matmul>(); matmul != nullptr && matmul->sums_per_element == 1)
    weights = weight_matrix(graph, *matmul);
  if (!weights || !is_static(*weights)) return std::nullopt;
  const Value& value = graph[weights->value];
  return value.data && value.blocks == nullptr && uses.readers(weights->value).size() == 1 ? weights
                                                                                           : std::nullopt;
}

// Has the node compute its columns in the order of its one store, if that makes them adjacent.
bool reorder_columns(Graph& graph, Node& node, View weights) {
  const Dim& offset = node.body.stores[0].offset;
  const Refinement fine = refine(node.axes, offset);
  const auto affine = as_affine(at_position(offset, fine.position), fine.axes.size());
  if (!affine) return false;
  std::vector<int> parts;  // of the columns, outermost in memory first
  for (int axis = 0; axis < fine.axes.size(); ++axis) {
    if (fine.parent[axis] + 1 == node.axes.size()) parts.push_back(axis);
  }
  std::ranges::stable_sort(parts, std::greater(), [&](int axis) { return affine->strides[axis].typical(); });
  if (affine->strides[parts.back()] != 1) return false;

  const Dims steps = as_affine(fine.position.back(), fine.axes.size())->strides;
  Dims extents, at = axis_variables(node.axes);
  for (const int axis : parts) extents.push_back(fine.axes[axis]);
  const Dims places = unflatten(std::exchange(at.back(), 0), extents);
  View source{weights.value, extents, {}, weights.offset};
  for (std::size_t i = 0; i < parts.size(); ++i) {
    at.back() += places[i] * steps[parts[i]];
    source.strides.push_back(weights.strides[0] * steps[parts[i]]);
  }
  source.shape.insert(source.shape.end(), weights.shape.begin() + 1, weights.shape.end());
  source.strides.insert(source.strides.end(), weights.strides.begin() + 1, weights.strides.end());
  Value reordered = graph[weights.value];
  reordered.shape = weights.shape, reordered.data.reset();
  const ValueId id = graph.add_value(std::move(reordered));
  Node copy = copy_node(graph, source, id);
  fold_node(graph, copy);

  View& operand = *node.views()[1];
  operand =
      node.as<Conv>() != nullptr ? graph.view_of(id) : View{id, operand.shape, Dims(operand.shape.size())};
  if (node.as<Matmul>() != nullptr)
    operand.strides.back() = weights.shape[1], operand.strides.rbegin()[1] = 1;
  BodyBuilder body(graph);
  body.append_with_stores(node.body, at);
  node.body = body.finish();
  return true;
}

// Makes the store dense, and returns a Map that gathers its old target from that.
std::optional<Node> peel_store(Graph& graph, const Node& node, Store& store) {
  constexpr std::int64_t kLeastElements = 1 << 17;  // below this, a launch costs more
  const Value target = graph[store.target];
  const auto inverse = InverseOffset::of(node.axes, store.offset, target.count());
  if (!inverse || inverse->repeats() != 1 || target.count().typical() < kLeastElements) return std::nullopt;
  const ValueId dense = graph.add_value({target.name, target.type, node.axes, {}, target.is_pinned});
  BodyBuilder body(graph);
  body.store(store.target, dense_offset(target.shape),
             body.load(dense, inverse->position(dense_offset(target.shape))));
  store.target = dense, store.offset = dense_offset(node.axes);
  return Node{Map{}, target.shape, body.finish(), node.origins};
}

}  // namespace

void coalesce_stores(Graph& graph) {
  const Uses uses(graph);
  for (Node& node : std::exchange(graph.nodes, {})) {
    std::vector<Node> gathers;
    for (std::size_t i = 0; i < node.body.stores.size() && !node.views().empty(); ++i) {
      if (!is_scattered(node, node.body.stores[i])) continue;
      const auto weights = node.body.stores.size() == 1 ? own_weights(graph, uses, node) : std::nullopt;
      if (weights && reorder_columns(graph, node, *weights)) continue;
      if (auto gather = peel_store(graph, node, node.body.stores[i])) gathers.push_back(*std::move(gather));
    }
    graph.nodes.push_back(std::move(node));
    std::ranges::move(gathers, std::back_inserter(graph.nodes));
  }
}

}  // namespace tare::passes
