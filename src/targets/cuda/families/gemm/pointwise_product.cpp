#include "targets/cuda/families/gemm/pointwise_product.h"

#include <algorithm>

#include "ir/core/indexing.h"
#include "ir/core/matrices.h"

namespace tare::targets::cuda {

std::optional<ir::View> as_rows(const ir::View& view) {
  const auto outer = std::span(view.shape).first(view.shape.size() - 1);
  const auto inner = std::find_if(outer.rbegin(), outer.rend(), [](const Dim& size) { return size != 1; });
  const Dim stride = view.strides[inner == outer.rend() ? outer.size() - 1 : outer.rend() - inner - 1];
  const ir::View rows{
      view.value, {product(outer), view.shape.back()}, {stride, view.strides.back()}, view.offset};
  const Dims at = ir::axis_variables(view.shape);
  return view.offset_at(at) == rows.offset_at(Dims{ir::dense_offset(outer), at.back()}) ? std::optional(rows)
                                                                                        : std::nullopt;
}

std::optional<PointwiseProduct> PointwiseProduct::of(const ir::Graph& graph, const ir::Node& node) {
  const auto* matmul = node.as<ir::Matmul>();
  if (matmul != nullptr && matmul->sums_per_element != 1) return std::nullopt;
  const auto weights =
      matmul != nullptr ? ir::weight_matrix(graph, *matmul) : ir::pointwise_weights(graph, node);
  const auto input = weights ? as_rows(*node.views()[0]) : std::nullopt;
  return input && input->shape[0] == product(std::span(node.axes).first(node.axes.size() - 1))
             ? std::optional(PointwiseProduct{*input, *weights})
             : std::nullopt;
}

bool stores_as_read(const ir::Node& node, const ir::View& rows) {
  const auto outer = std::span(node.axes).first(node.axes.size() - 1);
  const auto store = std::ranges::find(node.body.stores, rows.value, &ir::Store::target);
  return std::ranges::count(node.body.stores, rows.value, &ir::Store::target) == 1 &&
         rows.shape == Dims{product(outer), node.axes.back()} &&
         store->offset == rows.offset_at(Dims{ir::dense_offset(outer), ir::axis_variables(node.axes).back()});
}

bool is_same_in_every_row(const ir::Node& node) {
  const auto depends_on_row = [&](const ir::Instr& instr) {
    for (int axis = 0; axis + 1 < std::ssize(node.axes); ++axis) {
      if (instr.op != ir::Op::Result && instr.index.uses_variable(axis)) return true;
    }
    return false;
  };
  return !ir::has_checks(node.body) && std::ranges::none_of(node.body.code, depends_on_row);
}

}  // namespace tare::targets::cuda
