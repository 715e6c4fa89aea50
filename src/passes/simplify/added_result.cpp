#include "passes/simplify/added_result.h"

#include "passes/fusion/columns.h"

namespace tare::passes {
namespace {

using namespace ir;

bool has_one_use(const Body& body, Ref ref) {
  auto count = std::ranges::count(body.stores, ref, &Store::value);
  for (const Instr& instr : body.code) count += std::ranges::count(instr.operands(), ref);
  return count == 1;
}

// The bias, if the instruction is the node's product plus that, and no other instruction sees either.
std::optional<std::vector<float>> bias_of(const Graph& graph, const Node& node, Ref ref) {
  const Instr& instr = node.body.code[ref];
  if (!has_one_use(node.body, ref)) return std::nullopt;
  if (instr.op == Op::Result) return std::vector<float>(node.axes.back().constant());
  if (instr.op != Op::Add) return std::nullopt;
  const bool is_first = node.body.code[instr.args[0]].op == Op::Result;
  const Ref sum = instr.args[is_first ? 0 : 1];
  if (node.body.code[sum].op != Op::Result || !has_one_use(node.body, sum)) return std::nullopt;
  return column_constants(graph, node, node.body.code[instr.args[is_first ? 1 : 0]]);
}

}  // namespace

std::optional<AddedResult> find_added_result(const Graph& graph, const Uses& uses, int place,
                                             const std::function<bool(const Node& earlier)>& accepts) {
  const Node& node = graph.nodes[place];
  const ValueId operand = node.views()[0]->value;
  for (Ref ref = 0; ref < node.body.code.size(); ++ref) {
    const Instr& add = node.body.code[ref];
    if (add.op != Op::Add) continue;
    for (const int side : {0, 1}) {
      const Instr& load = node.body.code[add.args[side]];
      if (load.op != Op::Load || load.index != dense_offset(node.axes) || uses.writer(load.source) < 0 ||
          !uses.is_private_to(load.source, place) || !has_one_use(node.body, add.args[side]) ||
          std::ranges::count(node.body.code, load.source, &Instr::source) != 1 || operand == load.source) {
        continue;
      }
      const Node& earlier = graph.nodes[uses.writer(load.source)];
      if (earlier.axes != node.axes || !has_dense_result(earlier) || graph[load.source].is_pinned ||
          graph[load.source].type != graph[operand].type || !accepts(earlier)) {
        continue;
      }
      auto bias = bias_of(graph, node, add.args[1 - side]);
      const auto other = bias_of(graph, earlier, earlier.body.stores[0].value);
      const auto parameter =
          parameter_of(graph, node) ? parameter_of(graph, node) : parameter_of(graph, earlier);
      if (!bias || !other || (!parameter && (has_huge_shift(*bias) || has_huge_shift(*other)))) continue;
      std::ranges::transform(*bias, *other, bias->begin(), std::plus());
      return AddedResult{ref, uses.writer(load.source), std::move(*bias), parameter};
    }
  }
  return std::nullopt;
}

}  // namespace tare::passes
