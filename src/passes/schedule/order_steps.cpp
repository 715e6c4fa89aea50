#include <algorithm>
#include <numeric>
#include <set>

#include "ir/routines/routine.h"
#include "passes/schedule/memory.h"

namespace tare::passes {
namespace {

using namespace ir;
using Order = std::vector<int>;

// For each node, the nodes whose results or symbols it may read.
std::vector<Order> find_needs(const Graph& graph) {
  std::vector<Order> writers(graph.values.size()), needs(graph.nodes.size());
  int last_setter = -1;
  for (int place = 0; place < graph.nodes.size(); ++place) {
    if (last_setter >= 0) needs[place].push_back(last_setter);
    if (sets_symbols(graph.nodes[place])) last_setter = place;
    for (const ValueId input : graph.nodes[place].inputs()) {
      needs[place].insert(needs[place].end(), writers[input].begin(), writers[input].end());
    }
    for (const ValueId output : graph.nodes[place].outputs()) writers[output].push_back(place);
  }
  return needs;
}

// Runs each node only when a reader is waiting for it, and the longest branch first.
Order on_demand(const Graph& graph) {
  std::vector<Order> needs = find_needs(graph);
  Order depth(needs.size()), order, stack;
  std::vector<bool> is_read(needs.size()), is_seen(needs.size());
  for (std::size_t place = 0; place < needs.size(); ++place) {
    std::stable_sort(needs[place].begin(), needs[place].end(),
                     [&](int a, int b) { return depth[a] < depth[b]; });
    if (!needs[place].empty()) depth[place] = depth[needs[place].back()] + 1;
    for (const int need : needs[place]) is_read[need] = true;
  }
  for (int root = 0; root < needs.size(); ++root) {
    if (!is_read[root]) stack.push_back(root);
    while (!stack.empty()) {
      Order& pending = needs[stack.back()];
      if (pending.empty()) {
        order.push_back(stack.back());
        stack.pop_back();
        continue;
      }
      if (!is_seen[pending.back()]) stack.push_back(pending.back());
      is_seen[pending.back()] = true;
      pending.pop_back();
    }
  }
  return order;
}

// Of the nodes that can run, runs the one that adds least to what is alive.
Order least_growth(const Graph& graph) {
  constexpr int kMostConsidered = 32;  // keeps a wide graph's time linear
  const std::vector<Span> spans = find_spans(graph);
  const std::vector<Order> needs = find_needs(graph);
  std::vector<Order> followers(needs.size());
  Order waiting(needs.size()), readers(graph.values.size()), order;
  std::vector<std::int64_t> bytes(graph.values.size());
  std::vector<bool> is_alive(graph.values.size());
  std::set<int> ready;
  for (int place = 0; place < needs.size(); ++place) {
    for (const int need : needs[place]) followers[need].push_back(place), ++waiting[place];
    for (const ValueId input : graph.nodes[place].inputs()) ++readers[input];
    for (const ValueId id : graph.nodes[place].outputs())
      bytes[id] = spans[id].is_in_arena() ? graph[id].bytes().highest() : 0;
    if (needs[place].empty()) ready.insert(place);
  }
  const auto growth = [&](int place) {
    std::int64_t change = 0;
    for (const ValueId id : graph.nodes[place].outputs()) change += is_alive[id] ? 0 : bytes[id];
    for (const ValueId id : graph.nodes[place].inputs()) change -= readers[id] == 1 ? bytes[id] : 0;
    return change;
  };
  while (!ready.empty()) {
    const auto end = std::next(ready.begin(), std::min<int>(kMostConsidered, ready.size()));
    const int place = ready
                          .extract(std::min_element(ready.begin(), end,
                                                    [&](int a, int b) { return growth(a) < growth(b); }))
                          .value();
    order.push_back(place);
    for (const ValueId input : graph.nodes[place].inputs()) --readers[input];
    for (const ValueId output : graph.nodes[place].outputs()) is_alive[output] = true;
    for (const int follower : followers[place]) {
      if (--waiting[follower] == 0) ready.insert(follower);
    }
  }
  return order;
}

}  // namespace

void order_steps(Graph& graph, const CanWorkInPlace& in_place) {
  if (graph.nodes.empty()) return;
  const auto peak = [&] { return std::ranges::max(live_bytes(graph, in_place)); };
  for (const auto schedule : {on_demand, least_growth}) {
    const std::int64_t before = peak();
    std::vector<Node> other;
    for (const int place : schedule(graph)) other.push_back(graph.nodes[place]);
    std::swap(graph.nodes, other);
    if (peak() >= before) std::swap(graph.nodes, other);
  }
}

}  // namespace tare::passes
