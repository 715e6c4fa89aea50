// A Concat is a Map that selects by comparing an axis with constants. Between those constants the comparisons
// fold away, which leaves one plain Map for each part, and that can join its producer.
#include <algorithm>
#include <set>

#include "ir/core/indexing.h"
#include "passes/editing.h"
#include "passes/layout/axis_maps.h"
#include "passes/passes.h"

namespace tare::passes {
namespace {

using namespace ir;

struct Cuts {
  int axis = -1;
  std::set<std::int64_t> places;
};

Cuts find_cuts(const Node& map) {
  Cuts cuts;
  for (const Instr& instr : map.body.code) {
    if (instr.op != Op::Less) continue;
    const Instr &index = map.body.code[instr.args[0]], &bound = map.body.code[instr.args[1]];
    const Atom* axis = index.op == Op::Index && bound.op == Op::Constant ? index.index.as_atom() : nullptr;
    if (axis == nullptr || axis->kind != Atom::Kind::Variable || axis->id >= map.axes.size()) continue;
    if ((cuts.axis < 0 || cuts.axis == axis->id) && bound.constant.integer > 0 &&
        always_less(bound.constant.integer, axis->left)) {
      cuts.axis = axis->id;
      cuts.places.insert(bound.constant.integer);
    }
  }
  return cuts;
}

std::vector<Node> split(const Graph& graph, const Node& map, const Cuts& cuts) {
  Dims ends(cuts.places.begin(), cuts.places.end());
  ends.push_back(map.axes[cuts.axis]);
  std::vector<Node> parts;
  Dim start = 0;
  for (const Dim& end : ends) {
    Dims axes = map.axes;
    axes[cuts.axis] = end - start;
    Dims position = axis_variables(axes);
    position[cuts.axis] += std::exchange(start, end);
    BodyBuilder body(graph);
    body.append_with_stores(map.body, position);
    parts.push_back({Map{}, axes, body.finish(), map.origins});
  }
  return parts;
}

// The node that a part would join, or -1.
int find_host(const Graph& graph, const Uses& uses, const Node& part) {
  int host = -1;
  for (const Instr& load : part.body.code) {
    const int writer = load.op == Op::Load ? uses.writer(load.source) : -1;
    if (writer < 0 || !takes_epilogue(graph.nodes[writer])) continue;
    const auto inverse = InverseOffset::of(part.axes, load.index, graph[load.source].count());
    if (inverse && inverse->repeats() == 1) host = std::max(host, writer);
  }
  return host;
}

}  // namespace

void write_into_slices(Graph& graph) {
  const Uses uses(graph);
  std::vector<Node> nodes;
  std::vector<std::size_t> guests(graph.nodes.size());  // parts that will join each node
  for (const Node& node : graph.nodes) {
    const Cuts cuts = node.as<Map>() != nullptr ? find_cuts(node) : Cuts();
    const std::vector<Node> parts = cuts.axis < 0 ? std::vector<Node>() : split(graph, node, cuts);
    std::vector<int> hosts;
    for (const Node& part : parts) {
      const int host = find_host(graph, uses, part);
      if (host < 0) continue;
      const std::size_t stores =
          graph.nodes[host].body.stores.size() + guests[host] + std::ranges::count(hosts, host);
      if (stores < kMostStores) hosts.push_back(host);
    }
    // Never more steps than before.
    if (!parts.empty() && hosts.size() + 1 >= parts.size()) {
      for (const int host : hosts) ++guests[host];
      nodes.insert(nodes.end(), parts.begin(), parts.end());
    } else {
      nodes.push_back(node);
    }
  }
  graph.nodes = std::move(nodes);
  fuse_into_producers(graph);
}

}  // namespace tare::passes
