// Products in a row, in the terms of kernels/gemm/hopper_chain.cuh.
#pragma once

#include <optional>

#include "targets/cuda/codegen/tile_body.h"
#include "targets/cuda/families/family.h"

namespace tare::targets::cuda {

struct ChainLayer {
  const ir::Node* node = nullptr;
  ir::View weights;  // (column, window..., depth)
  DataType type{};   // of its input
  EpilogueCost epilogue;
  std::int64_t taps = 1, groups = 1;
  bool is_stored = true;  // or else only the next layer reads its result

  std::int64_t columns() const { return weights.shape[0].constant() / groups; }
  int padded_columns() const { return static_cast<int>(round_up(columns(), kColumnGroup)); }
  // That divides the columns.
  int widest_tile(int most) const {
    while (padded_columns() % most != 0) most -= kColumnGroup;
    return most;
  }
  int element_bytes() const { return static_cast<int>(size_of(type)); }
  // A result in registers has whole groups of columns.
  std::int64_t depth_bytes(bool is_first) const {
    return round_up(weights.shape.back().constant(), is_first ? 1 : kColumnGroup) * element_bytes();
  }

  int row_bytes = 128;      // of its depth in one tile
  std::int64_t chunks = 1;  // the tiles in a tap
  std::int64_t weight_bytes() const { return taps * chunks * row_bytes * padded_columns(); }
};

struct ProductChain {
  std::vector<ChainLayer> layers;
  std::optional<PlanarConv> image;  // if the first has a window
  ir::View matrix;                  // its input, if not
  bool is_sliced = false;           // then its groups all read the same channels

  std::int64_t pixel_bytes() const { return layers[0].chunks * layers[0].row_bytes; }
  double load_cycles(std::int64_t pixels) const { return 3.0 * layers[0].chunks * pixels; }
  std::int64_t patch_x() const { return image ? 8 + (image->window_x() - 1) * image->dilations[1] : 8; }
  std::int64_t patch_y(int row_blocks) const {
    return 8 * row_blocks + (image ? (image->window_y() - 1) * image->dilations[0] : 0);
  }
  Dim rows() const { return Matrices::of_pixels(layers[0].node->axes, 1).rows; }
  Dim tiles_y(int row_blocks) const { return ceil_div(image->output_height, 8 * row_blocks); }
  Dim tiles(int row_blocks) const {
    return image ? image->input.shape[0] * tiles_y(row_blocks) * ceil_div(image->output_width, 8)
                 : ceil_div(rows(), 64 * row_blocks);
  }
  std::int64_t groups() const { return layers[0].groups; }
  std::int64_t weight_bytes() const;  // of one group

  // A lone convolution, as groups of `width` columns each.
  ProductChain in_slices_of(std::int64_t width) const {
    ProductChain sliced = *this;
    sliced.is_sliced = width < layers[0].columns();
    if (sliced.is_sliced) sliced.layers[0].groups = layers[0].columns() / width;
    return sliced;
  }

  // The longest that the workload starts with, whether or not it fits on the chip.
  static std::optional<ProductChain> of(const Workload& workload);
};

// For the first node, in the better of the families that take it alone.
double estimate_cycles_alone(const Workload& workload);

}  // namespace tare::targets::cuda
