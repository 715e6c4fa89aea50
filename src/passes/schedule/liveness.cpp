#include <algorithm>
#include <numeric>

#include "passes/schedule/memory.h"

namespace tare::passes {

using namespace ir;

bool is_read_only_where_stored(const Node& node, ValueId value) {
  for (const View* view : node.views()) {
    if (view->value == value) return false;
  }
  for (const Body* part : node.bodies()) {
    for (const Instr& instr : part->code) {
      if (instr.source == value && (part != &node.body || instr.index != part->stores[0].offset))
        return false;
    }
  }
  return true;
}

std::vector<Span> find_spans(const Graph& graph) {
  std::vector<Span> spans(graph.values.size());
  for (int place = 0; place < graph.nodes.size(); ++place) {
    for (const ValueId input : graph.nodes[place].inputs()) spans[input].last = place;
    for (const ValueId output : graph.nodes[place].outputs()) {
      if (spans[output].stores++ == 0) spans[output].first = place;
      spans[output].last = place;
    }
  }
  for (const ValueId output : graph.outputs) spans[output].first = -1;
  return spans;
}

std::map<ValueId, ValueId> find_overwrites(const Graph& graph, const CanWorkInPlace& in_place) {
  const std::vector<Span> spans = find_spans(graph);
  std::map<ValueId, ValueId> overwrites;
  for (int place = 0; place < graph.nodes.size(); ++place) {
    const Node& node = graph.nodes[place];
    if (node.body.stores.empty()) continue;
    const ValueId result = node.body.stores[0].target;
    // With several stores, a later one might still need the input.
    if (std::ranges::count_if(node.body.stores, [](const Store& store) { return !store.peak; }) != 1 ||
        !spans[result].is_in_arena() || spans[result].stores != 1 || !in_place || !in_place(node))
      continue;
    for (const ValueId input : node.inputs()) {
      if (spans[input].is_in_arena() && spans[input].last == place &&
          graph[input].count() == graph[result].count() &&
          size_of(graph[input].type) == size_of(graph[result].type) &&
          is_read_only_where_stored(node, input)) {
        overwrites.try_emplace(result, input);
      }
    }
  }
  return overwrites;
}

std::vector<std::int64_t> live_bytes(const Graph& graph, const CanWorkInPlace& in_place) {
  const std::vector<Span> spans = find_spans(graph);
  const auto overwrites = find_overwrites(graph, in_place);
  std::vector<std::int64_t> live(graph.nodes.size() + 1);
  for (ValueId id = 0; id < spans.size(); ++id) {
    if (!spans[id].is_in_arena()) continue;
    live[spans[id].first + (overwrites.contains(id) ? 1 : 0)] += graph[id].bytes().highest();
    live[spans[id].last + 1] -= graph[id].bytes().highest();
  }
  std::partial_sum(live.begin(), live.end(), live.begin());
  live.pop_back();
  return live;
}

}  // namespace tare::passes
