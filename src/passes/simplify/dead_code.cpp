#include <algorithm>

#include "ir/routines/routine.h"
#include "passes/editing.h"
#include "passes/passes.h"

namespace tare::passes {

void remove_dead_code(ir::Graph& graph) {
  std::vector<bool> needed(graph.values.size());
  for (const ir::ValueId output : graph.outputs) needed[output] = true;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    std::erase_if(node->body.stores, [&](const ir::Store& store) { return !needed[store.target]; });
    if (node->routine() != nullptr && !ir::sets_symbols(*node) &&
        std::ranges::none_of(node->outputs(), [&](ir::ValueId result) { return needed[result]; })) {
      *node = {};
    }
    if (is_removed(*node)) continue;
    ir::remove_dead_code(node->body);
    for (const ir::ValueId input : node->inputs()) needed[input] = true;
  }
  drop_removed(graph);
  for (std::size_t id = 0; id < needed.size(); ++id) {
    if (!needed[id]) graph.values[id].data.reset();
  }
}

}  // namespace tare::passes
