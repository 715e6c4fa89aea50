#include "passes/layout/inline_views.h"

#include <algorithm>

#include "ir/core/indexing.h"
#include "passes/editing.h"
#include "passes/passes.h"

namespace tare::passes {

using namespace ir;

namespace {

bool is_contiguous(const View& view, std::size_t from_end) {
  const std::size_t axis = view.shape.size() - 1 - from_end;
  return view.shape[axis] == 1 || view.strides[axis] == 1;
}

// Otherwise the copy stays, and fusion makes the producer write the better layout.
bool suits_kernels(const Graph& graph, const Node& node, const View& operand, const View& candidate) {
  if (graph[candidate.value].data) return true;
  if (std::any_of(candidate.strides.begin(), candidate.strides.end(),
                  [](auto& s) { return s.lowest() < 0; })) {
    return false;
  }
  if (const auto* conv = node.as<Conv>()) {
    const bool is_graph_input = std::count(graph.inputs.begin(), graph.inputs.end(), candidate.value) != 0;
    return &operand == &conv->weights || is_graph_input || is_contiguous(candidate, 0);
  }
  return is_contiguous(candidate, 0) || (node.as<Matmul>() != nullptr && is_contiguous(candidate, 1));
}

}  // namespace

bool ViewInliner::remember(const Node& node) {
  if (node.as<Map>() == nullptr || node.body.code.size() != 1 || !has_dense_result(node)) return false;
  const Instr& only = node.body.code[0];
  if (only.op == Op::Load && graph_[node.body.stores[0].target].is_pinned)
    graph_.values[only.source].is_pinned = true;
  views_.emplace(node.body.stores[0].target, node);
  return true;
}

void ViewInliner::inline_into(Node& node, Body& part) const {
  const auto reads_view = [&](const Instr& instr) {
    return instr.op == Op::Load && views_.contains(instr.source) && can_inline(views_.at(instr.source), node);
  };
  if (std::none_of(part.code.begin(), part.code.end(), reads_view)) return;
  BodyBuilder body(graph_);
  body.append_with_stores(part, axis_variables(node.axes_of(part)), [&](const Instr& instr, Ref) {
    std::optional<Ref> element;
    if (!reads_view(instr)) return element;
    const Node& view = views_.at(instr.source);
    element = inline_element(graph_, body, view, instr.index);
    if (at_position(view.body.code[0].index, unflatten(instr.index, view.axes)).weight() > kHeaviestIndex) {
      return std::optional<Ref>();
    }
    inherit_origins(node, view.origins);
    return element;
  });
  part = body.finish();
}

void ViewInliner::inline_into(Node& node, View& operand) const {
  const auto found = views_.find(operand.value);
  if (found == views_.end()) return;
  const Node& view = found->second;
  const Instr& load = view.body.code[0];
  if (load.op != Op::Load || graph_[load.source].type != graph_[operand.value].type) return;
  const Dims position = unflatten(operand.offset_at(axis_variables(operand.shape)), view.axes);
  const auto direct = as_view(load.source, operand.shape, at_position(load.index, position));
  if (!direct || !suits_kernels(graph_, node, operand, *direct)) return;
  operand = *direct;
  inherit_origins(node, view.origins);
}

void ViewInliner::inline_into(Node& node) const {
  for (Body* part : node.bodies()) inline_into(node, *part);
  for (View* operand : node.views()) inline_into(node, *operand);
}

void inline_views(Graph& graph) {
  ViewInliner views(graph);
  for (Node& node : graph.nodes) {
    views.inline_into(node);
    views.remember(node);
  }
  remove_dead_code(graph);
}

}  // namespace tare::passes
