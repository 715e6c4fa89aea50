#include "onnx/shapes/shared_size.h"

#include <algorithm>
#include <map>

#include "ir/routines/read_size.h"

namespace tare::onnx {
namespace {

// Finds values that come from the same sources by the same steps. It takes a graph as importers leave it.
class Twins {
 public:
  explicit Twins(const ir::Graph& graph) : graph_(graph), writers_(graph.values.size()) {
    for (const ir::Node& node : graph.nodes) {
      for (const ir::ValueId output : node.outputs()) writers_[output] = &node;
    }
  }

  const ir::Node* writer(ir::ValueId value) const { return writers_[value]; }

  bool are_twins(ir::ValueId a, ir::ValueId b, int depth = 0) {
    constexpr int kDeepest = 64;
    if (a == b) return true;
    if (depth > kDeepest || graph_[a].type != graph_[b].type || graph_[a].shape != graph_[b].shape)
      return false;
    const auto [known, is_new] = known_.try_emplace({a, b});
    if (is_new) known->second = are_made_alike(a, b, depth);
    return known->second;
  }

 private:
  bool are_made_alike(ir::ValueId a, ir::ValueId b, int depth) {
    if (graph_[a].data && graph_[b].data)
      return std::ranges::equal(graph_[a].data->span(), graph_[b].data->span());
    const ir::Node *first = writers_[a], *second = writers_[b];
    if (first == nullptr || second == nullptr || first->axes != second->axes) return false;
    const auto are_same = [&](ir::ValueId x, ir::ValueId y) { return are_twins(x, y, depth + 1); };
    const ir::Invoke *one = first->as<ir::Invoke>(), *other = second->as<ir::Invoke>();
    if (one != nullptr && other != nullptr) {
      return can_fold(*first) && one->routine->text() == other->routine->text() &&
             std::ranges::find(one->results, a) - one->results.begin() ==
                 std::ranges::find(other->results, b) - other->results.begin() &&
             std::ranges::equal(one->operands, other->operands, are_same);
    }
    return first->is_map_or_reduce() && first->primitive == second->primitive &&
           first->body.stores.front().value == second->body.stores.front().value &&
           std::ranges::equal(first->body.code, second->body.code, [&](ir::Instr x, const ir::Instr& y) {
             const ir::ValueId source = std::exchange(x.source, y.source);
             return x == y && are_same(source, y.source);
           });
  }

  const ir::Graph& graph_;
  std::vector<const ir::Node*> writers_;
  std::map<std::pair<ir::ValueId, ir::ValueId>, bool> known_;
};

}  // namespace

Dim read_shared_size(ir::GraphBuilder& builder, ir::ValueId count, const Dim& bound) {
  const ir::Graph& graph = builder.graph();
  Twins twins(graph);
  for (const ir::Node& node : graph.nodes) {
    const auto* read = node.routine<ir::ReadSize>();
    if (read == nullptr) continue;
    const ir::Node* copy = twins.writer(node.inputs().front());
    if (copy != nullptr && copy->body.code.size() == 1 && copy->body.code[0].op == ir::Op::Load &&
        twins.are_twins(copy->inputs()[0], count))
      return read->symbol - read->offset;
  }
  return read_size(builder, count, bound);
}

}  // namespace tare::onnx
