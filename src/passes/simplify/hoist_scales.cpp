// Exporters scale Q and K before their product. As a factor of the result the scale costs no pass over
// memory, and leaves the Q, K and V projections alike.
#include <algorithm>
#include <cmath>

#include "ir/core/indexing.h"
#include "passes/editing.h"
#include "passes/passes.h"

namespace tare::passes {
namespace {

using namespace ir;

// If the Map is a load times a moderate constant, leaves it just the load and returns the constant.
std::optional<double> take_scale(Node& map) {
  if (map.as<Map>() == nullptr || map.body.code.size() != 3 || map.body.stores.size() != 1)
    return std::nullopt;
  const Instr& last = map.body.code[2];
  if ((last.op != Op::Mul && last.op != Op::Div) || !is_float(last.type)) return std::nullopt;
  Ref load = last.args[0], factor = last.args[1];
  if (last.op == Op::Mul && map.body.code[load].op == Op::Constant) std::swap(load, factor);
  if (map.body.code[load].op != Op::Load || map.body.code[factor].op != Op::Constant) return std::nullopt;
  const double value = map.body.code[factor].constant.real, scale = last.op == Op::Mul ? value : 1 / value;
  // An extreme scale may be what keeps the sum in range.
  if (!(std::fabs(scale) >= 0x1p-8 && std::fabs(scale) <= 0x1p8)) return std::nullopt;
  map.body.stores[0].value = load;
  ir::remove_dead_code(map.body);
  return scale;
}

// The writer of a value that only this reader needs, behind a copy if there is one. Else -1.
int private_source(const Graph& graph, const Uses& uses, ValueId value, int reader) {
  const int writer = uses.writer(value);
  if (writer < 0 || graph[value].is_pinned || !uses.is_private_to(value, reader)) return -1;
  const Instr* load = copied_load(graph.nodes[writer]);
  return load != nullptr && graph[load->source].type == graph[value].type
             ? private_source(graph, uses, load->source, writer)
             : writer;
}

}  // namespace

void hoist_scales(Graph& graph) {
  const Uses uses(graph);
  for (int place = 0; place < graph.nodes.size(); ++place) {
    Node& node = graph.nodes[place];
    const auto* matmul = node.as<Matmul>();
    if (matmul == nullptr || matmul->a.value == matmul->b.value) continue;
    double scale = 1;
    for (const View* operand : node.views()) {
      const auto loads_it = [&](const Instr& instr) { return instr.source == operand->value; };
      const int writer = private_source(graph, uses, operand->value, place);
      if (writer < 0 || std::ranges::any_of(node.body.code, loads_it)) continue;
      // It would end up in the weights, which profiles could not share if it is a mean's, and so depends on
      // the shape. Where the operand has a producer, it is free there.
      const auto is_computed = [&](ValueId source) { return uses.writer(source) >= 0; };
      if (graph[matmul->b.value].data && std::ranges::any_of(graph.nodes[writer].inputs(), is_computed))
        continue;
      scale *= take_scale(graph.nodes[writer]).value_or(1);
    }
    if (scale == 1) continue;
    BodyBuilder body(graph);
    body.append_with_stores(node.body, axis_variables(node.axes), [&](const Instr& instr, Ref) {
      if (instr.op != Op::Result) return std::optional<Ref>();
      const Ref result = body.result(instr.type);
      return std::optional(body.apply(Op::Mul, result, body.number(instr.type, scale)));
    });
    node.body = body.finish();
  }
}

}  // namespace tare::passes
