#pragma once

#include <optional>

#include "ir/core/graph.h"

// Views as the operands of a product.
namespace tare::ir {

// Swaps the last two axes.
inline View transposed(View view) {
  for (Dims* dims : {&view.shape, &view.strides}) std::swap(dims->back(), (*dims)[dims->size() - 2]);
  return view;
}

// The second operand as (columns, depth), if it is one constant matrix.
inline std::optional<View> weight_matrix(const Graph& graph, const Matmul& matmul) {
  const View b = transposed(matmul.b);
  for (std::size_t axis = 0; axis + 2 < b.shape.size(); ++axis) {
    if (b.shape[axis] != 1 && b.strides[axis] != 0) return std::nullopt;
  }
  const View matrix{b.value, Dims(b.shape.end() - 2, b.shape.end()),
                    Dims(b.strides.end() - 2, b.strides.end()), b.offset};
  return graph[b.value].data && is_static(matrix) ? std::optional(matrix) : std::nullopt;
}

// The weights as (columns, depth), if the node is a Conv that multiplies each pixel by one constant matrix.
inline std::optional<View> pointwise_weights(const Graph& graph, const Node& node) {
  const auto* conv = node.as<Conv>();
  if (conv == nullptr || conv->groups != 1) return std::nullopt;
  const View& weights = conv->weights;
  if (!graph[weights.value].data || !is_static(weights)) return std::nullopt;
  for (std::size_t i = 0; i < conv->strides.size(); ++i) {
    if (weights.shape[i + 1] != 1 || conv->strides[i] != 1 || conv->pads[i] != 0 ||
        conv->input.shape[i + 1] != node.axes[i + 1])
      return std::nullopt;
  }
  return View{weights.value,
              {weights.shape[0], weights.shape.back()},
              {weights.strides[0], weights.strides.back()},
              weights.offset};
}

}  // namespace tare::ir
