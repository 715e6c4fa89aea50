#include "check/simulate.h"

#include <algorithm>
#include <limits>

#include "ir/core/indexing.h"
#include "ir/core/matrices.h"
#include "passes/editing.h"
#include "passes/passes.h"

namespace tare::checker {
namespace {

using namespace ir;

// A loop's state may be overwritten by a product or a Reduce that reads it, which only the GPU's kernels
// allow.
void read_from_copies(Graph& graph, Node& node) {
  if (node.as<Map>() != nullptr) return;
  for (const Store& store : node.body.stores) {
    if (std::ranges::count(node.body.code, store.target, &Instr::source) == 0) continue;
    const ValueId copy = graph.add_value(Value(graph[store.target]));
    graph.nodes.push_back(passes::copy_node(graph, graph.view_of(store.target), copy));
    for (Instr& instr : node.body.code) {
      if (instr.source == store.target) instr.source = copy;
    }
  }
}

// Veltkamp's split keeps the upper 11 bits. What would overflow it stays as it is.
Ref round_to_tf32(BodyBuilder& body, Ref x) {
  const auto number = [&](double value) { return body.number(DataType::Float32, value); };
  const Ref scaled = body.apply(Op::Mul, x, number(8193));
  const Ref rounded = body.apply(Op::Sub, scaled, body.apply(Op::Sub, scaled, x));
  return body.select(body.apply(Op::Less, body.apply(Op::Abs, x), number(1e34)), rounded, x);
}

void round_operands(Graph& graph, Node& node) {
  for (View* view : node.views()) {
    const Dims axes{graph[view->value].count()};
    const ValueId copy =
        graph.add_value({graph[view->value].name, DataType::Float32, graph[view->value].shape});
    BodyBuilder body(graph);
    body.store(copy, dense_offset(axes),
               round_to_tf32(body, body.load_flat(view->value, dense_offset(axes))));
    graph.nodes.push_back({Map{}, axes, body.finish()});
    view->value = copy;
  }
}

// The CPU's quick products take FP32, or UInt8 by Int8. They widen constant weights themselves.
void add_widened(Graph& graph, Node node) {
  const bool is_quick = node.views().empty() || graph[node.views()[0]->value].type == DataType::UInt8;
  for (View* view : node.views()) {
    const Value operand = graph[view->value];
    if (is_quick || size_of(operand.type) > 2 ||
        (operand.data && is_half(operand.type) && view != node.views().front()))
      continue;
    const Dims axes{operand.count()};
    const ValueId original =
        std::exchange(view->value, graph.add_value({operand.name, DataType::Float32, operand.shape}));
    BodyBuilder body(graph);
    body.store(view->value, dense_offset(axes),
               body.convert(body.load_flat(original, dense_offset(axes)), DataType::Float32));
    graph.nodes.push_back({Map{}, axes, body.finish()});
  }
  if (!is_quick) {
    BodyBuilder body(graph);
    const DataType type = graph[node.views()[0]->value].type;
    body.append_with_stores(node.body, axis_variables(node.axes), [&](const Instr& instr, Ref) {
      return instr.op == Op::Result ? std::optional(body.convert(body.result(type), instr.type))
                                    : std::nullopt;
    });
    node.body = body.finish();
  }
  graph.nodes.push_back(std::move(node));
}

// As the kernels do, this rounds the weights before they are divided by their total.
Node weigh_scores(const Graph& graph, const Body& quantizer, ValueId scores, DataType stored, ValueId weights,
                  ValueId totals) {
  const Dims& axes = graph[scores].shape;
  const DataType type = graph[scores].type;
  BodyBuilder body(graph);
  const Ref score = body.load_flat(scores, dense_offset(axes)), peak = body.apply(Op::ReduceMax, score);
  const Ref is_masked =
      body.apply(Op::Equal, peak, body.number(type, -std::numeric_limits<double>::infinity()));
  const Ref base = body.select(is_masked, body.number(type, 0), peak);
  const Ref weight = body.apply(Op::Exp, body.apply(Op::Sub, score, base));
  const Ref total = body.apply(Op::ReduceSum, weight);
  Ref rounded = stored == DataType::Float32 ? round_to_tf32(body, weight) : body.narrow(weight, stored);
  if (!quantizer.code.empty()) {
    const Ref share = body.apply(Op::Div, weight, total);
    rounded = body.append(quantizer, {}, [&](const Instr& instr, Ref) {
      return instr.op == Op::Result ? std::optional(share) : std::nullopt;
    })[quantizer.stores[0].value];
  }
  body.store(weights, dense_offset(axes), rounded);
  body.store(totals, dense_offset(graph[totals].shape), total);
  return {Reduce{static_cast<int>(axes.size()) - 1}, axes, body.finish()};
}

Body with_division(const Graph& graph, const Node& node, ValueId totals) {
  const Attention& attention = *node.as<Attention>();
  BodyBuilder body(graph);
  body.append_with_stores(node.body, axis_variables(node.axes), [&](const Instr& instr, Ref) {
    if (instr.op != Op::Result) return std::optional<Ref>();
    const Ref total = body.load_flat(totals, dense_offset(graph[totals].shape)),
              zero = body.number(instr.type, 0);
    Ref mean = body.result(instr.type);
    if (attention.weight.code.empty()) mean = body.apply(Op::Div, mean, total);
    if (attention.zeroes_nan_rows) mean = body.select(body.apply(Op::Less, zero, total), mean, zero);
    if (attention.zeroes_masked_rows) mean = body.select(body.apply(Op::Equal, total, zero), zero, mean);
    return std::optional(mean);
  });
  return body.finish();
}

void add_in_steps(Graph& graph, const Node& node) {
  const Attention& attention = *node.as<Attention>();
  const DataType stored = graph[attention.v.value].type, type = compute_type(stored);
  const Dims axes = node.axes_of(attention.score);
  const ValueId scores = graph.add_value({"scores", type, axes}),
                weights = graph.add_value({"weights", type, axes});
  const ValueId totals = graph.add_value({"totals", type, Dims(axes.begin(), axes.end() - 1)});
  Node product{Matmul{attention.q, transposed(attention.k)}, axes, attention.score, node.origins};
  product.body.stores.front().target = scores;
  product.body.stores.front().offset = dense_offset(axes);
  add_widened(graph, std::move(product));
  graph.nodes.push_back(weigh_scores(graph, attention.weight, scores, stored, weights, totals));
  add_widened(graph, {Matmul{graph.view_of(weights), attention.v}, node.axes,
                      with_division(graph, node, totals), node.origins});
}

}  // namespace

Graph adapt_to_cpu(Graph graph, const std::function<bool(const Graph&, const Node&)>& rounds_to_tf32) {
  passes::expand_weights(graph, {});
  for (Node& node : std::exchange(graph.nodes, {})) {
    read_from_copies(graph, node);
    if (rounds_to_tf32 && rounds_to_tf32(graph, node)) round_operands(graph, node);
    if (node.as<Attention>() != nullptr) {
      add_in_steps(graph, node);
    } else {
      add_widened(graph, std::move(node));
    }
  }
  return graph;
}

}  // namespace tare::checker
