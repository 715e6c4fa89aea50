// One product often gives Q, K and V, which are then quantised each in its own way. As three products they
// take that into their epilogues, and merge_matmuls() joins those again.
#include <algorithm>

#include "ir/core/indexing.h"
#include "ir/eval/repack.h"
#include "passes/editing.h"
#include "passes/fusion/columns.h"
#include "passes/passes.h"

namespace tare::passes {
namespace {

using namespace ir;

constexpr std::size_t kMostRuns = 4;

// By its first column, the number of columns in each part.
using Parts = std::map<std::int64_t, std::int64_t>;

// Empty unless Maps read the result, each a run of columns of its own, and one of them quantises.
Parts find_parts(const Graph& graph, const Uses& uses, const Node& product) {
  const ValueId result = product.body.stores[0].target;
  Parts parts;
  bool quantizes = false;
  for (const int place : uses.readers(result)) {
    const Node& reader = graph.nodes[place];
    if (reader.as<Map>() == nullptr || std::ranges::count(reader.body.code, result, &Instr::source) != 1)
      return {};
    const Dim column =
        floor_mod(std::ranges::find(reader.body.code, result, &Instr::source)->index, product.axes[1]);
    const std::int64_t count = column.highest() - column.lowest() + 1;
    if (!parts.emplace(column.lowest(), count).second || count % 16 != 0) return {};
    quantizes = quantizes || std::ranges::any_of(reader.body.code, &Instr::quantizes);
    for (const ValueId output : reader.outputs()) {
      for (const int next : uses.readers(output))
        quantizes = quantizes || std::ranges::any_of(graph.nodes[next].body.code, &Instr::quantizes);
    }
  }
  std::int64_t end = 0;
  for (const auto& [first, count] : parts) {
    if (first != std::exchange(end, first + count)) return {};
  }
  return quantizes && parts.size() > 1 && parts.size() <= kMostRuns ? parts : Parts();
}

Node part_of(Graph& graph, const Node& product, std::int64_t first, std::int64_t count) {
  const Dims axes{product.axes[0], count}, at = axis_variables(axes);
  View columns = *constant_columns(graph, *product.as<Matmul>());
  columns.shape[0] = count;
  columns.offset += first * columns.strides[0];
  Value weights = graph[columns.value], result = graph[product.body.stores[0].target];
  weights.data = repack(graph, columns, weights.type);
  weights.shape = columns.shape;
  result.shape = axes;
  const View b{graph.add_value(std::move(weights)), {columns.shape[1], count}, {1, columns.shape[1]}};
  const ValueId target = graph.add_value(std::move(result));
  BodyBuilder body(graph);
  const std::vector<Ref> moved = body.append(product.body, Dims{at[0], at[1] + first});
  body.store(target, dense_offset(axes), moved[product.body.stores[0].value]);
  return {Matmul{product.as<Matmul>()->a, b}, axes, body.finish(), product.origins};
}

bool can_split(const Graph& graph, const Uses& uses, const Node& node) {
  const auto* matmul = node.as<Matmul>();
  return matmul != nullptr && has_narrow_operand(graph, node) && constant_columns(graph, *matmul) &&
         graph[matmul->b.value].blocks == nullptr && uses.readers(matmul->b.value).size() == 1 &&
         has_dense_result(node) && !uses.is_output(node.body.stores[0].target);
}

}  // namespace

void split_products(Graph& graph) {
  const Uses uses(graph);
  std::map<int, std::vector<Node>> replacements;
  for (int place = 0; place < graph.nodes.size(); ++place) {
    const Node product = graph.nodes[place];
    const Parts parts = can_split(graph, uses, product) ? find_parts(graph, uses, product) : Parts();
    if (parts.empty()) continue;
    std::map<std::int64_t, ValueId> results;
    for (const auto& [first, count] : parts)
      results[first] =
          replacements[place].emplace_back(part_of(graph, product, first, count)).body.stores[0].target;
    const ValueId whole = product.body.stores[0].target;
    for (const int reader : uses.readers(whole)) {
      Instr& load = *std::ranges::find(graph.nodes[reader].body.code, whole, &Instr::source);
      const Dim column = floor_mod(load.index, product.axes[1]);
      load.source = results.at(column.lowest());
      load.index =
          floor_div(load.index, product.axes[1]) * parts.at(column.lowest()) + column - column.lowest();
    }
  }
  if (replacements.empty()) return;
  int place = 0;
  for (Node& node : std::exchange(graph.nodes, {})) {
    const auto parts = replacements.find(place++);
    if (parts == replacements.end())
      graph.nodes.push_back(std::move(node));
    else
      std::ranges::move(parts->second, std::back_inserter(graph.nodes));
  }
  fuse_into_producers(graph);
}

}  // namespace tare::passes
