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

}  // namespace tare::ir
