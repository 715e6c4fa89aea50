#include <map>
#include <numeric>

#include "ir/core/indexing.h"
#include "passes/editing.h"
#include "passes/passes.h"

namespace tare::passes {
namespace {

using namespace ir;

void redirect(const Graph& graph, Node& node, const std::vector<ValueId>& replacement) {
  for (View* view : node.views()) view->value = replacement[view->value];
  if (auto* invoke = node.as<Invoke>()) {
    for (ValueId& operand : invoke->operands) operand = replacement[operand];
  }
  for (Body* part : node.bodies()) {
    bool changed = false;
    for (Instr& instr : part->code) {
      if (instr.op != Op::Load || replacement[instr.source] == instr.source) continue;
      instr.source = replacement[instr.source];
      changed = true;
    }
    if (!changed) continue;
    BodyBuilder body(graph);  // loads that have become equal are shared
    body.append_with_stores(*part, axis_variables(node.axes_of(*part)));
    *part = body.finish();
  }
}

bool same_store(const Graph& graph, const Store& a, const Store& b) {
  return a.value == b.value && a.offset == b.offset && graph[a.target].type == graph[b.target].type;
}

}  // namespace

void merge_common_subexpressions(Graph& graph) {
  std::vector<ValueId> replacement(graph.values.size());
  std::iota(replacement.begin(), replacement.end(), 0);
  std::map<std::vector<ValueId>, std::vector<const Node*>> by_inputs;
  for (Node& node : graph.nodes) {
    redirect(graph, node, replacement);
    std::vector<const Node*>& candidates = by_inputs[node.inputs()];
    candidates.push_back(&node);
    // A graph output must be written, so it may stand in for other values but is never replaced.
    const auto find_twin = [&](const Store& store) {
      for (const Node* other : candidates) {
        if (other->axes != node.axes || other->body.code != node.body.code ||
            other->primitive != node.primitive)
          continue;
        for (const Store& twin : other->body.stores) {
          const bool precedes = other != &node || &twin < &store || graph.is_output(twin.target);
          if (precedes && same_store(graph, store, twin)) return replacement[twin.target];
        }
      }
      return store.target;
    };
    for (const Store& store : node.body.stores) {
      if (!graph.is_output(store.target)) replacement[store.target] = find_twin(store);
      if (graph[store.target].is_pinned) graph.values[replacement[store.target]].is_pinned = true;
    }
  }
  remove_dead_code(graph);
}

}  // namespace tare::passes
