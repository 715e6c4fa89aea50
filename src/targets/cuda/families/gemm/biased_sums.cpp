#include "targets/cuda/families/gemm/biased_sums.h"

#include <algorithm>

#include "ir/core/body_builder.h"
#include "ir/core/indexing.h"

namespace tare::targets::cuda {

BiasedSums::BiasedSums(const ir::Graph& graph, const ir::Node& node, bool must_be_static) : rest(node.body) {
  const std::vector<ir::Instr>& code = node.body.code;
  const auto is_result = [&](ir::Ref ref) { return code[ref].op == ir::Op::Result; };
  const auto uses_result = [&](const ir::Instr& instr) {
    return std::ranges::any_of(instr.operands(), is_result);
  };
  const auto add = std::ranges::find_if(code, uses_result);
  if (!is_half(graph[node.views()[0]->value].type) || std::ranges::count_if(code, uses_result) != 1 ||
      add->op != ir::Op::Add || std::ranges::any_of(node.body.stores, is_result, &ir::Store::value))
    return;
  const bool is_first = is_result(add->args[0]);
  const ir::Instr& load = code[add->args[is_first ? 1 : 0]];
  const Dims at = ir::axis_variables(node.axes);
  const ir::View columns{load.source, {node.axes.back()}, {1}, load.index - at.back()};
  if (load.op != ir::Op::Load || !graph[load.source].data || columns.offset.has_variables() ||
      (must_be_static && !is_static(columns)))
    return;
  bias = columns;
  ir::BodyBuilder body(graph);
  body.append_with_stores(node.body, at, [&](const ir::Instr& instr, ir::Ref ref) {
    return &code[ref] == &*add ? std::optional(instr.args[is_first ? 0 : 1]) : std::nullopt;
  });
  rest = body.finish();
}

}  // namespace tare::targets::cuda
