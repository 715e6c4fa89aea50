#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "format/cpu_generated.h"

namespace tare::device::cpu {

// offset + the sum of strides[k] * (the position on axis k of the nest).
struct Affine {
  std::int64_t offset = 0;
  std::vector<std::int64_t> strides;
};

// A loop's axes at one set of sizes, merged and put in running order: the row axes, the swept axes, and last
// the column axis. A tile is a run of rows, counted across all the row axes, by a run of columns. A reduction
// keeps its tile's rows and sweeps over the swept axes, and over the columns too if their axis is reduced.
// With `reduces_rows`, a tile's rows run along the swept axes instead, at one position on the row axes.
struct LoopNest {
  std::vector<std::int64_t> extents;
  std::size_t row_axes = 0;
  bool reduces_columns = false, reduces_rows = false;
  std::int64_t group = 1;        // a reduction also combines each so many neighbouring columns
  bool transposes = false;       // some access is far from contiguous along the columns
  bool indexes_columns = false;  // it has integer arithmetic that is the same for every row
  // For each of the loop's axes, the row axis that it alone became, or else -1.
  std::vector<int> row_axis_of;
  std::vector<Affine> indices;  // one for each instruction

  std::size_t column_axis() const { return extents.size() - 1; }
  // The axes that a tile's rows run along.
  std::size_t first_tile_axis() const { return reduces_rows ? row_axes : 0; }
  std::size_t end_tile_axis() const { return reduces_rows ? column_axis() : row_axes; }
  std::int64_t rows() const { return count(0, row_axes); }
  std::int64_t sweeps() const { return count(row_axes, column_axis()); }
  std::int64_t columns() const { return extents.back(); }

 private:
  std::int64_t count(std::size_t first_axis, std::size_t end_axis) const;
};

// Blocks of this many floats leave room for several in the first-level cache.
constexpr std::int64_t kTileElements = 1024;

struct TileShape {
  std::int64_t rows = 1, columns = 1;
};

bool has_index(const format::CpuInstr& instr);

LoopNest arrange_axes(const format::CpuLoop& loop, std::span<const std::int64_t> exprs);

struct TileSize {
  std::int64_t usual = 1;
  std::int64_t longest_row = 1;  // that a reduction keeps whole
};

// A tile of about that size, and small enough to give each of `threads` as many. A reduction's result
// does not depend on `threads`. Where a reduced column axis is cut, the tile has one row.
TileShape choose_tile(const LoopNest& nest, TileSize size, int threads);

}  // namespace tare::device::cpu
