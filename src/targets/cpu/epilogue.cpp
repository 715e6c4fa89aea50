#include "targets/cpu/epilogue.h"

#include <algorithm>

#include "ir/core/body_builder.h"
#include "ir/core/indexing.h"

namespace tare::targets::cpu {
namespace {

using ir::Op;
using ir::Ref;

// The instruction that uses `value`, if nothing else does and it does so once; otherwise -1.
Ref sole_user(const ir::Body& body, Ref value) {
  if (std::ranges::count(body.stores, value, &ir::Store::value) != 0) return -1;
  std::ptrdiff_t uses = 0;
  Ref user = -1;
  for (Ref ref = value + 1; ref < body.code.size(); ++ref) {
    const auto count = std::ranges::count(body.code[ref].operands(), value);
    uses += count;
    if (count != 0) user = ref;
  }
  return uses == 1 ? user : -1;
}

std::optional<Slice> as_bias(const ir::Graph& graph, const ir::Node& node, const ir::Instr& instr) {
  if (instr.op != Op::Load || graph[instr.source].type != DataType::Float32) return std::nullopt;
  const Dim start = instr.index - ir::axis_variables(node.axes).back();
  if (start.has_variables()) return std::nullopt;
  return Slice{instr.source, start};
}

}  // namespace

// Min and Max are left to the tail on purpose: oneDNN's ReLU and clip turn NaN into a number.
EpilogueHead find_head(const ir::Graph& graph, const ir::Node& node) {
  const auto& code = node.body.code;
  EpilogueHead head;
  const auto result = std::ranges::find(code, Op::Result, &ir::Instr::op);
  if (result == code.end()) return head;
  head.last = static_cast<Ref>(result - code.begin());

  Ref next = result->type == DataType::Float32 ? sole_user(node.body, head.last) : -1;
  if (next >= 0 && code[next].op == Op::Add) {
    head.bias = as_bias(graph, node, code[code[next].args[code[next].args[0] == head.last ? 1 : 0]]);
    if (!head.bias) return head;
    head.last = next;
    next = sole_user(node.body, head.last);
  }
  if (next >= 0 && (code[next].op == Op::Gelu || code[next].op == Op::GeluTanh)) {
    head.activation =
        code[next].op == Op::Gelu ? format::CpuActivation::Gelu : format::CpuActivation::GeluTanh;
    head.last = next;
  }
  return head;
}

ir::Node epilogue_tail(const ir::Graph& graph, const ir::Node& node, const EpilogueHead& head,
                       ir::ValueId product) {
  ir::BodyBuilder body(graph);
  const Ref computed = body.load_flat(product, ir::dense_offset(node.axes));
  body.append_with_stores(
      node.body, ir::axis_variables(node.axes), [&](const ir::Instr& /*translated*/, Ref original) {
        const ir::Instr& instr = node.body.code[original];
        // An integer product's sums are floats already.
        if (instr.op == Op::Convert && instr.args[0] == head.last)
          return std::optional(body.convert(computed, instr.type));
        return original == head.last ? std::optional(body.convert(computed, instr.type)) : std::nullopt;
      });
  return {.primitive = ir::Map{}, .axes = node.axes, .body = body.finish()};
}

}  // namespace tare::targets::cpu
