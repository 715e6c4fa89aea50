// a A + b B is (a b) times A stacked on B. Where the result is wider than its operands, one product of the
// joined operands moves less memory than two, since the first's result is never stored.
#include <algorithm>
#include <map>

#include "ir/core/matrices.h"
#include "passes/fusion/columns.h"
#include "passes/passes.h"
#include "passes/simplify/added_result.h"

namespace tare::passes {
namespace {

using namespace ir;

// A Matmul, or a Conv that is one.
struct Product {
  View rows;     // the node's axes, with the depth in place of the columns
  View weights;  // (columns, depth)

  std::int64_t depth() const { return weights.shape[1].constant(); }
};

std::optional<Product> as_product(const Graph& graph, const Uses& uses, const Node& node) {
  std::optional<Product> product;
  if (const auto* matmul = node.as<Matmul>()) {
    if (const auto weights = constant_columns(graph, *matmul)) product = {matmul->a, *weights};
  } else if (const auto weights = pointwise_weights(graph, node)) {
    product = {node.as<Conv>()->input, *weights};
  }
  const auto is_pinned = [&](ValueId value) { return graph[value].is_pinned; };
  // Shared weights would be stored twice, and a part must start at a whole vector.
  if (!product || has_narrow_operand(graph, node) || uses.readers(product->weights.value).size() != 1 ||
      product->depth() % 8 != 0 || compute_type(graph[product->rows.value].type) != DataType::Float32 ||
      std::ranges::any_of(node.inputs(), is_pinned)) {
    return std::nullopt;
  }
  return product;
}

struct Sum : AddedResult {
  Product first, second;
};

std::optional<Sum> find_sum(const Graph& graph, const Uses& uses, int place) {
  const Node& node = graph.nodes[place];
  const auto second = as_product(graph, uses, node);
  const auto can_join = [&](const Node& earlier) {
    const auto first = as_product(graph, uses, earlier);
    return first && graph[first->rows.value].type == graph[second->rows.value].type &&
           first->depth() + second->depth() <= node.axes.back().constant();
  };
  const auto added = second ? find_added_result(graph, uses, place, can_join) : std::nullopt;
  if (!added) return std::nullopt;
  return Sum{*added, *as_product(graph, uses, graph.nodes[added->earlier]), *second};
}

// A Concat, whose parts write_into_slices() later gives to their producers.
Node join_rows(Graph& graph, const Sum& sum) {
  Dims axes = sum.first.rows.shape;
  axes.back() = sum.first.depth() + sum.second.depth();
  const Value& part = graph[sum.first.rows.value];
  const ValueId joined = graph.add_value({part.name, part.type, axes});
  BodyBuilder body(graph);
  const Dims position = axis_variables(axes);
  const auto load = [&](const Product& product, std::int64_t start) {
    Dims at = position;
    at.back() = floor_mod(at.back() - start, product.depth());
    return body.load_flat(product.rows.value, product.rows.offset_at(at));
  };
  const Ref is_first = body.index_less(position.back(), sum.first.depth());
  const Ref first = load(sum.first, 0), second = load(sum.second, sum.first.depth());
  body.store(joined, dense_offset(axes), body.select(is_first, first, second));
  return {Map{}, axes, body.finish()};
}

ValueId join_weights(Graph& graph, const Sum& sum, const Dims& shape) {
  const std::vector<float> first = read_floats(graph, sum.first.weights),
                           second = read_floats(graph, sum.second.weights);
  std::vector<float> both;
  for (std::int64_t column = 0; column < shape[0].constant(); ++column) {
    std::copy_n(&first[column * sum.first.depth()], sum.first.depth(), std::back_inserter(both));
    std::copy_n(&second[column * sum.second.depth()], sum.second.depth(), std::back_inserter(both));
  }
  const Value& old = graph[sum.second.weights.value];
  const ValueId joined = add_floats(graph, old.name, old.type, shape, both);
  graph.values[joined].parameter = sum.parameter;
  return joined;
}

void take_both(Graph& graph, Node& node, const Sum& sum, ValueId rows) {
  const Dim columns = node.axes.back(), depth = graph[rows].shape.back();
  if (auto* conv = node.as<Conv>()) {
    Dims shape = conv->weights.shape;
    shape.back() = depth;
    conv->weights = graph.view_of(join_weights(graph, sum, shape));
    conv->input = graph.view_of(rows);
  } else {
    const ValueId weights = join_weights(graph, sum, {columns, depth});
    node.primitive = Matmul{graph.view_of(rows), transposed(graph.view_of(weights))};
  }
  replace_by_biased_result(graph, node, sum.add, sum.second.weights.value, sum.bias, sum.parameter);
}

}  // namespace

void join_sums(Graph& graph) {
  const Uses uses(graph);
  std::map<int, Sum> sums;
  for (int place = 0; place < graph.nodes.size(); ++place) {
    if (auto sum = find_sum(graph, uses, place)) sums.emplace(place, std::move(*sum));
  }
  std::vector<Node> nodes;
  for (int place = 0; place < graph.nodes.size(); ++place) {
    Node node = graph.nodes[place];
    if (const auto sum = sums.find(place); sum != sums.end()) {
      nodes.push_back(join_rows(graph, sum->second));
      take_both(graph, node, sum->second, nodes.back().body.stores[0].target);
      inherit_origins(node, graph.nodes[sum->second.earlier].origins);
    }
    nodes.push_back(std::move(node));
  }
  graph.nodes = std::move(nodes);
  remove_dead_code(graph);
}

}  // namespace tare::passes
