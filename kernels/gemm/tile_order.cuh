// The order in which a product's tiles are taken.
#pragma once

#include "arch/common.cuh"

namespace tare {

struct TilePlace {
  unsigned batch, row, column;  // counted in tiles
};

// Numbers run down a band of kBand rows, then along it. Blocks that run together then share those rows of A
// and a few columns of B, which come from L2.
template <unsigned kBand>
TARE_INLINE TilePlace place_tile(unsigned number, bool is_one_matrix, unsigned rows, unsigned columns) {
  const unsigned batch = is_one_matrix ? 0 : number / columns / rows,
                 within = number - batch * rows * columns;
  if constexpr (kBand == 1) return {batch, within / columns, within % columns};
  const unsigned top = within / columns / kBand * kBand, in_band = within - top * columns;
  if (top + kBand <= rows) return {batch, top + in_band % kBand, in_band / kBand};
  const unsigned height = most(rows % kBand, 1u);
  return {batch, top + in_band % height, in_band / height};
}

}  // namespace tare
