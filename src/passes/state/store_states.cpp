#include <algorithm>

#include "ir/core/indexing.h"
#include "ir/core/regions.h"
#include "ir/routines/write_rows.h"
#include "passes/editing.h"
#include "passes/state/states.h"

namespace tare::passes {
namespace {

using namespace ir;

// Copies `rows` into a state, from `start` on along `axis`.
Node store_rows(const Graph& graph, ValueId rows, const Dims& shape, ValueId state, int axis,
                const Dim& start) {
  Dims position = axis_variables(shape);
  BodyBuilder body(graph);
  const Ref element = body.load_flat(rows, dense_offset(shape));
  if (start != 0) position[axis] += start;
  body.store(state, flatten(position, graph[state].shape), element);
  return {Map{}, shape, body.finish()};
}

// Whether the new value can be computed straight into the memory of the old.
bool is_written_after_it_is_read(const Graph& graph, const State& state) {
  if (state.next_shape != graph[state.before].shape) return false;
  bool is_written = false;
  for (const Node& node : graph.nodes) {
    if (node.routine<RegionStart>() != nullptr) return false;  // its nodes may run again
    const bool writes = std::ranges::count(node.outputs(), state.after) > 0;
    if (writes && node.as<Invoke>() != nullptr) return false;
    is_written = is_written || writes;
    if (is_written && std::ranges::count(node.inputs(), state.before) > 0) return false;
  }
  return true;
}

}  // namespace

void lower_appends(Graph& graph) {
  for (Node& node : graph.nodes) {
    const auto* append = node.routine<Append>();
    if (append == nullptr) continue;
    Node map = store_rows(graph, node.as<Invoke>()->operands[1], node.axes, node.outputs()[0], append->axis,
                          append->start);
    map.origins = std::move(node.origins);
    node = std::move(map);
  }
}

void store_states(Graph& graph) {
  std::vector<Node> copies;
  for (State& state : graph.states) {
    if (state.update != State::Update::Whole || is_written_after_it_is_read(graph, state)) continue;
    const ValueId whole = state.after;
    state.after = graph.add_value({graph[whole].name, graph[state.before].type, graph[state.before].shape});
    std::ranges::replace(graph.outputs, whole, state.after);
    if (graph[whole].count() == 0)
      std::erase(graph.outputs, state.after);
    else
      copies.push_back(store_rows(graph, whole, state.next_shape, state.after, 0, 0));
  }
  std::ranges::move(copies, std::back_inserter(graph.nodes));
}

}  // namespace tare::passes
