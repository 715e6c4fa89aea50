#include "ir/core/print.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "ir/routines/routine.h"

namespace tare::ir {
namespace {

std::string value_text(const Graph& graph, ValueId id) {
  if (id == kNoValue) return "score";
  return fmt::format("{}{}:{}", graph[id].data ? "c" : "v", id, name_of(graph[id].type));
}

std::string instr_text(const Graph& graph, const Instr& instr) {
  std::string text(name_of(instr.op));
  for (const Ref operand : instr.operands()) text += fmt::format(" %{}", operand);
  switch (instr.op) {
    case Op::Constant:
      return is_float(instr.type) ? fmt::format("{:#}", instr.constant.real)
                                  : std::to_string(instr.constant.integer);
    case Op::Load: return fmt::format("{}[{}]", value_text(graph, instr.source), instr.index.text());
    case Op::Result: return instr.index == 0 ? text : text + " " + instr.index.text();
    case Op::Index:
    case Op::AsIndex: return text + " " + instr.index.text();
    case Op::Check: return fmt::format("{}  # {}", text, instr.site->subject);
    case Op::Convert: return fmt::format("{} {}", text, name_of(instr.type));
    case Op::Narrow: return fmt::format("{} {}", text, name_of(instr.narrow));
    default: return text;
  }
}

}  // namespace

std::string_view kind_name(const Node& node) {
  constexpr std::array kNames{"map", "reduce", "matmul", "conv", "attention", "invoke", "check"};
  return kNames.at(node.primitive.index());
}

std::string to_text(const Graph& graph, const Node& node) {
  std::string text = fmt::format("{} {}", kind_name(node), shape_text(node.axes));
  if (const auto* reduce = node.as<Reduce>()) text += fmt::format(" keeping {}", reduce->kept);
  if (const auto* conv = node.as<Conv>()) {
    text += fmt::format(" groups {} strides {} dilations {} pads {}", conv->groups, shape_text(conv->strides),
                        shape_text(conv->dilations), shape_text(conv->pads));
  }
  text += fmt::format("  # {}\n", join(node.origins, ", "));
  if (const auto* invoke = node.as<Invoke>()) {
    text += "  " + invoke->routine->text() + "\n";
    for (const ValueId id : invoke->operands) text += fmt::format("  operand {}\n", value_text(graph, id));
    for (const ValueId id : invoke->results) text += fmt::format("  result {}\n", value_text(graph, id));
  }
  for (const View* view : node.views()) {
    text += fmt::format("  view {} {} strides {} from {}\n", value_text(graph, view->value),
                        shape_text(view->shape), shape_text(view->strides), view->offset.text());
  }
  std::vector<const Body*> bodies = node.bodies();
  if (const auto* attention = node.as<Attention>()) bodies.insert(bodies.begin() + 1, &attention->weight);
  for (const Body* body : bodies) {
    for (std::size_t ref = 0; ref < body->code.size(); ++ref) {
      text += fmt::format("  %{} = {}\n", ref, instr_text(graph, body->code[ref]));
    }
    for (const Store& store : body->stores) {
      text += fmt::format("  {}[{}] {}= %{}\n", value_text(graph, store.target), store.offset.text(),
                          store.peak ? name_of(*store.peak) : "", store.value);
    }
  }
  return text;
}

std::string to_text(const Graph& graph) {
  const auto declare = [&](std::string_view role, ValueId id) {
    return fmt::format("{} {} {}  # {}\n", role, value_text(graph, id), shape_text(graph[id].shape),
                       graph[id].name);
  };
  std::string text;
  for (const ValueId input : graph.inputs) text += declare("input", input);
  for (const Node& node : graph.nodes) text += to_text(graph, node);
  for (const ValueId output : graph.outputs) text += declare("output", output);
  return text;
}

std::string types_text(const Graph& graph, const Node& first, const Node& last) {
  const auto distinct = [&](const std::vector<ValueId>& values, bool has_constants) {
    std::vector<std::string> names;
    for (const ValueId id : values) {
      const std::string name(name_of(graph[id].type));
      if ((has_constants || !graph[id].data) && std::ranges::count(names, name) == 0) names.push_back(name);
    }
    return join(names, ", ");
  };
  std::vector<std::string> operands;
  for (const View* view : first.views()) operands.emplace_back(name_of(graph[view->value].type));
  std::string read = operands.empty() ? distinct(first.inputs(), false) : join(operands, " x ");
  if (read.empty()) read = distinct(first.inputs(), true);
  const std::string stored = distinct(last.results().empty() ? last.outputs() : last.results(), true);
  return read.empty() || stored.empty() ? read + stored : read + " -> " + stored;
}

}  // namespace tare::ir
