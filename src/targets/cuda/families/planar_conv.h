#pragma once

#include <optional>

#include "ir/core/graph.h"

namespace tare::targets::cuda {

// A Conv over one or two spatial axes, given as over two, with fixed weights.
struct PlanarConv : ir::Conv {
  Dim output_height, output_width;

  std::int64_t window_y() const { return weights.shape[1].constant(); }
  std::int64_t window_x() const { return weights.shape[2].constant(); }
  std::int64_t group_channels() const { return weights.shape[3].constant(); }
  std::int64_t outputs() const { return weights.shape[0].constant(); }
  Dims output_sizes() const { return {output_height, output_width}; }

  static std::optional<PlanarConv> of(const ir::Graph& graph, const ir::Node& node) {
    const auto* conv = node.as<ir::Conv>();
    if (conv == nullptr || conv->strides.size() > 2 || !graph[conv->weights.value].data ||
        !ir::is_static(conv->weights)) {
      return std::nullopt;
    }
    PlanarConv planar{*conv, node.axes[1], node.axes[node.axes.size() - 2]};
    if (conv->strides.size() == 2) return planar;
    planar.output_height = 1;
    for (ir::View* view : {&planar.input, &planar.weights}) {
      view->shape.insert(view->shape.begin() + 1, 1);
      view->strides.insert(view->strides.begin() + 1, 0);
    }
    planar.strides.insert(planar.strides.begin(), 1);
    planar.dilations.insert(planar.dilations.begin(), 1);
    planar.pads.insert(planar.pads.begin(), 0);
    return planar;
  }
};

}  // namespace tare::targets::cuda
