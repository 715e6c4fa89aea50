#include "targets/tied_weights.h"

#include <algorithm>
#include <set>

#include "ir/core/matrices.h"
#include "ir/eval/repack.h"

namespace tare::targets {
namespace {

using namespace ir;

// Packed weights make a slightly quicker kernel, which is worth more than a copy of a small table.
constexpr std::int64_t kLeastBytes = 1 << 20;
constexpr std::int64_t kVectorBytes = 16;  // a GPU loads rows in these

bool have_equal_contents(const Graph& graph, const View& weights, const Value& table) {
  View first_row = weights;
  first_row.shape[0] = 1;
  for (const View& part : {first_row, weights}) {
    const Bytes own = repack(graph, part, table.type);
    const bool are_equal = std::ranges::equal(own.span(), table.data->span().first(own.size()));
    own.release_pages();
    table.data->release_pages();
    if (!are_equal) return false;
  }
  return true;
}

}  // namespace

void tie_weights(Graph& graph) {
  std::set<ValueId> tables;
  for (const Node& node : graph.nodes) {
    for (const Instr& instr : node.body.code) {
      if (instr.op == Op::Load && graph[instr.source].data && graph[instr.source].data->size() >= kLeastBytes)
        tables.insert(instr.source);
    }
  }
  for (Node& node : graph.nodes) {
    auto* matmul = node.as<Matmul>();
    const auto weights = matmul != nullptr ? weight_matrix(graph, *matmul) : std::nullopt;
    if (!weights || is_narrow(graph[weights->value].type)) continue;
    const DataType type = graph[weights->value].type;
    const auto table = std::ranges::find_if(tables, [&](ValueId id) {
      return graph[id].type == type && graph[id].count() == product(weights->shape) &&
             graph[id].parameter == graph[weights->value].parameter &&
             have_equal_contents(graph, *weights, graph[id]);
    });
    if (table == tables.end() || !exact_div(weights->shape[1] * size_of(type), kVectorBytes)) continue;
    View& b = matmul->b;
    b = {*table, b.shape, Dims(b.shape.size())};
    b.strides.back() = weights->shape[1];
    b.strides[b.shape.size() - 2] = 1;
    graph.values[*table].is_tied = true;
  }
}

std::optional<View> weights_to_pack(const Graph& graph, const Matmul& matmul) {
  return graph[matmul.b.value].is_tied ? std::nullopt : weight_matrix(graph, matmul);
}

}  // namespace tare::targets
