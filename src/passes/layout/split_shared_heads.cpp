// Where heads or samples share keys, exporters repeat those for each. With the heads as two axes, the repeat
// is a stride of 0, and a product can read the keys where they lie. So can an Attention whose exporter has
// made one axis of its samples and heads.
#include <algorithm>

#include "ir/core/indexing.h"
#include "passes/editing.h"
#include "passes/layout/axis_maps.h"
#include "passes/passes.h"

namespace tare::passes {
namespace {

using namespace ir;

// Finer axes for the product, over which `operand` is a view of what its writer copies.
std::optional<Refinement> find_split(const Graph& graph, const Uses& uses, const Node& product,
                                     const View& operand, bool splits_samples) {
  const int writer = uses.writer(operand.value);
  if (writer < 0) return std::nullopt;
  const Node& copy = graph.nodes[writer];
  const Instr* load = copied_load(copy);
  if (load == nullptr) return std::nullopt;
  const Dim offset =
      at_position(load->index, unflatten(operand.offset_at(axis_variables(operand.shape)), copy.axes));
  const Refinement fine = refine(operand.shape, offset);
  const std::size_t rank = fine.axes.size();
  const bool splits_batches =
      rank == operand.shape.size() + 1 && fine.parent[rank - 3] + 3 == operand.shape.size();
  const auto affine = splits_batches ? as_affine(at_position(offset, fine.position), rank) : std::nullopt;
  const auto inner = std::ranges::adjacent_find(fine.parent) - fine.parent.begin() + 1;
  if (!affine) return std::nullopt;
  if (product.as<Attention>() != nullptr ? affine->strides.back() != 1
                                         : affine->strides[splits_samples ? inner - 1 : inner] != 0)
    return std::nullopt;
  Refinement result = fine;
  std::copy(product.axes.end() - 2, product.axes.end(), result.axes.end() - 2);
  const Dims variables = axis_variables(result.axes);
  std::copy(variables.end() - 2, variables.end(), result.position.end() - 2);
  return result;
}

void split(const Graph& graph, Node& product, const Refinement& fine) {
  const auto axis = std::ranges::adjacent_find(fine.parent) - fine.parent.begin();
  const Dim& inner = fine.axes[axis + 1];
  for (View* view : product.views()) {
    view->shape[axis] = inner;
    view->shape.insert(view->shape.begin() + axis, fine.axes[axis]);
    view->strides.insert(view->strides.begin() + axis, view->strides[axis] * inner);
  }
  product.axes = fine.axes;
  for (Body* part : product.bodies()) {
    Dims position = fine.position;
    position.back() = axis_variables(product.axes_of(*part)).back();
    BodyBuilder body(graph);
    body.append_with_stores(*part, position);
    *part = body.finish();
  }
}

void split_all(Graph& graph, bool splits_samples) {
  const Uses uses(graph);
  bool has_split = false;
  for (Node& node : graph.nodes) {
    if (node.axes.size() <= 2 || node.as<Conv>() != nullptr) continue;
    for (const View* operand : node.views()) {
      const bool counts = node.as<Attention>() != nullptr || operand == node.views().back();
      const auto fine = counts ? find_split(graph, uses, node, *operand, splits_samples) : std::nullopt;
      if (fine) split(graph, node, *fine), has_split = true;
    }
  }
  if (has_split) inline_views(graph);
}

}  // namespace

void split_shared_heads(Graph& graph) { split_all(graph, false); }
void split_shared_samples(Graph& graph) { split_all(graph, true); }

}  // namespace tare::passes
