#include <algorithm>
#include <map>

#include "ir/eval/repack.h"
#include "passes/fusion/columns.h"
#include "passes/passes.h"

namespace tare::passes {
namespace {

using namespace ir;

// More would keep many layers' results alive at once.
constexpr std::size_t kMostParts = 4;
// Each part must start on a 16-byte boundary for its readers' vector loads.
constexpr std::int64_t kColumnMultiple = 8;

// A product with constant weights, plus a bias at most.
struct Projection {
  int place = 0;
  View weights;  // (columns, depth)
  std::vector<float> bias;
};

std::optional<Projection> as_projection(const Graph& graph, int place) {
  const Node& node = graph.nodes[place];
  const auto* matmul = node.as<Matmul>();
  const auto weights = matmul != nullptr ? constant_columns(graph, *matmul) : std::nullopt;
  if (!weights || !has_dense_result(node) || !exact_div(node.axes[1], kColumnMultiple)) return std::nullopt;
  const ValueId result = node.body.stores[0].target;
  const std::vector<Instr>& code = node.body.code;
  if (graph.is_output(result) || code[0].op != Op::Result || code[0].type != DataType::Float32)
    return std::nullopt;
  if (code.size() == 1) return Projection{place, *weights, std::vector<float>(node.axes[1].constant())};
  if (code.size() != 3 || code[2].op != Op::Add) return std::nullopt;
  auto bias = column_constants(graph, node, code[1]);
  return bias ? std::optional(Projection{place, *weights, std::move(*bias)}) : std::nullopt;
}

ValueId result_of(const Graph& graph, const Projection& part) {
  return graph.nodes[part.place].body.stores[0].target;
}

bool can_join(const Graph& graph, const Projection& a, const Projection& b) {
  return graph.nodes[a.place].as<Matmul>()->a == graph.nodes[b.place].as<Matmul>()->a &&
         graph[result_of(graph, a)].type == graph[result_of(graph, b)].type;
}

// Returns the wide Matmul, and turns each part into a view of its result.
Node merge(Graph& graph, const std::vector<Projection>& parts) {
  const View a = graph.nodes[parts[0].place].as<Matmul>()->a;
  const Value first = graph[parts[0].weights.value], first_result = graph[result_of(graph, parts[0])];
  std::vector<std::byte> weights;
  std::vector<float> bias;
  for (const Projection& part : parts) {
    const Bytes bytes = repack(graph, part.weights, first.type);
    weights.insert(weights.end(), bytes.data(), bytes.data() + bytes.size());
    bytes.release_pages();
    bias.insert(bias.end(), part.bias.begin(), part.bias.end());
  }
  const Dim depth = a.shape[1], columns = static_cast<std::int64_t>(bias.size());
  const Dims axes{a.shape[0], columns};
  const ValueId b = graph.add_value({first.name, first.type, {columns, depth}, Bytes(std::move(weights))});
  const ValueId shift = add_floats(graph, first.name + " bias", DataType::Float32, {columns}, bias);
  const ValueId result = graph.add_value({first_result.name, first_result.type, axes});
  BodyBuilder body(graph);
  const Ref sum = body.result(DataType::Float32);
  body.store(result, dense_offset(axes),
             body.apply(Op::Add, sum, body.load_flat(shift, axis_variables(axes)[1])));
  Node wide{Matmul{a, {b, {depth, columns}, {1, depth}}}, axes, body.finish()};

  Dim end = columns;
  for (auto part = parts.rbegin(); part != parts.rend(); ++part) {
    Node& node = graph.nodes[part->place];
    inherit_origins(wide, node.origins);
    end = end - node.axes[1];
    node = copy_node(graph, {result, node.axes, {columns, 1}, end}, result_of(graph, *part));
  }
  return wide;
}

}  // namespace

void merge_matmuls(Graph& graph) {
  const Uses uses(graph);
  std::map<ValueId, std::vector<std::vector<Projection>>> groups_by_input;
  for (int place = 0; place < graph.nodes.size(); ++place) {
    auto part = as_projection(graph, place);
    if (!part || graph[part->weights.value].is_pinned || uses.readers(part->weights.value).size() != 1)
      continue;
    auto& groups = groups_by_input[graph.nodes[place].as<Matmul>()->a.value];
    if (groups.empty() || groups.back().size() == kMostParts || !can_join(graph, groups.back()[0], *part)) {
      groups.emplace_back();
    }
    groups.back().push_back(std::move(*part));
  }
  std::map<int, Node> wide_nodes;
  for (const auto& [input, groups] : groups_by_input) {
    for (const auto& parts : groups) {
      if (parts.size() > 1) wide_nodes[parts[0].place] = merge(graph, parts);
    }
  }
  int place = 0;
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (auto wide = wide_nodes.extract(place++)) graph.nodes.push_back(std::move(wide.mapped()));
    graph.nodes.push_back(std::move(node));
  }
  inline_views(graph);
}

}  // namespace tare::passes
