#pragma once

#include <optional>

#include "ir/core/graph.h"

namespace tare::targets::cuda {

// A Matmul or a 1 x 1 Conv that multiplies evenly spaced rows by one constant matrix.
struct PointwiseProduct {
  ir::View input, weights;  // (row, depth) and (column, depth)

  static std::optional<PointwiseProduct> of(const ir::Graph& graph, const ir::Node& node);
};

// The view as (row, last axis), if its rows are evenly spaced.
std::optional<ir::View> as_rows(const ir::View& view);

// Whether one of the node's stores puts each row of its result where `rows` has that row.
bool stores_as_read(const ir::Node& node, const ir::View& rows);

// Whether a product's epilogue checks nothing, and does not depend on the row but for its sums.
bool is_same_in_every_row(const ir::Node& node);

}  // namespace tare::targets::cuda
