#include "device/cpu/loop_nest.h"

#include <algorithm>
#include <cstdlib>
#include <limits>

#include "base/checked.h"
#include "format/fields.h"

namespace tare::device::cpu {
namespace {

using format::CpuOp;
using format::items;

constexpr std::int64_t kCacheLineElements = 16;
// A reduction over so many rows fills its tiles with them. A pool's window is shorter.
constexpr std::int64_t kLongSweep = 32;
constexpr std::int64_t kLargestGroup = 64;

struct Axis {
  std::int64_t extent = 1;
  bool reduced = false;
  std::vector<std::int64_t> strides;  // one for each instruction
  std::int64_t group = 1;             // as in LoopNest
  int source = -1;                    // the loop's axis, unless it joins several
};

bool is_access(const format::CpuInstr& instr) {
  return instr.op() == CpuOp::Load || instr.op() == CpuOp::Store;
}

bool continues(const Axis& outer, const Axis& inner) {
  return std::ranges::equal(outer.strides, inner.strides, [&](std::int64_t far, std::int64_t near) {
    return far == checked_mul(near, inner.extent);
  });
}

// Leaves out axes of extent 1, and joins those that every index treats as one.
std::vector<Axis> merged_axes(const format::CpuLoop& loop, std::span<const std::int64_t> exprs) {
  std::vector<Axis> axes;
  for (std::uint32_t k = 0; k < items(loop.axes()).size(); ++k) {
    Axis axis{.extent = std::max<std::int64_t>(exprs[loop.axes()->Get(k)], 0),
              .reduced = k >= loop.kept(),
              .source = static_cast<int>(k)};
    if (axis.extent == 1) continue;
    for (const format::CpuInstr* instr : items(loop.code())) {
      const bool moves = has_index(*instr) && items(instr->index()->strides()).size() != 0;
      axis.strides.push_back(moves ? exprs[instr->index()->strides()->Get(k)] : 0);
    }
    if (!axes.empty() && axes.back().reduced == axis.reduced && continues(axes.back(), axis)) {
      axis.extent = checked_mul(axis.extent, axes.back().extent);
      axis.source = -1;
      axes.pop_back();
    }
    axes.push_back(std::move(axis));
  }
  return axes;
}

// Roughly the cycles that an element takes with `axis` as the columns. `kept_count` is the size of the
// result, and `reduced_count` the number of elements that make each of its own.
double cost_as_columns(const Axis& axis, const format::CpuLoop& loop, double kept_count,
                       double reduced_count) {
  constexpr double kStridedLoad = 1, kStridedStore = 1.5, kComputedOffset = 1, kRow = 8, kFold = 30,
                   kTile = 100;
  const auto& code = items(loop.code());
  const double length = std::min(axis.extent, kTileElements);
  const double swept = reduced_count >= kLongSweep ? reduced_count : 1;
  const double tile = std::min<double>(kept_count * (axis.reduced ? length : swept), kTileElements);
  double cost = kTile / tile + (axis.reduced ? kFold / length : 0);
  std::vector<bool> varies(code.size());
  for (std::uint32_t i = 0; i < code.size(); ++i) {
    const bool stores = code[i]->op() == CpuOp::Store;
    const auto& operands = items(code[i]->operands());
    bool computed = false;
    for (std::uint32_t k = stores ? 1 : 0; k < operands.size(); ++k)
      computed = computed || varies[operands[k]];
    varies[i] = computed || axis.strides[i] != 0;
    if (!is_access(*code[i])) continue;
    cost += kRow / length;
    if (computed) {
      cost += kComputedOffset;
    } else if (axis.strides[i] != 0 && axis.strides[i] != 1) {
      cost += stores ? kStridedStore : kStridedLoad;
    }
  }
  return cost;
}

Axis take_column_axis(std::vector<Axis>& axes, const format::CpuLoop& loop) {
  double kept_count = 1, reduced_count = 1;
  for (const Axis& axis : axes)
    (axis.reduced ? reduced_count : kept_count) *= std::max<double>(axis.extent, 1);
  Axis best{.strides = std::vector<std::int64_t>(items(loop.code()).size())};
  std::vector<std::ptrdiff_t> taken;  // the last first
  double lowest = std::numeric_limits<double>::infinity();
  const auto consider = [&](const Axis& axis, std::vector<std::ptrdiff_t> parts) {
    const double cost = cost_as_columns(axis, loop, kept_count, reduced_count);
    if (cost > lowest) return;
    lowest = cost;
    best = axis;
    taken = std::move(parts);
  };
  for (std::ptrdiff_t i = 0; i < std::ssize(axes); ++i) {
    const Axis& axis = axes[i];
    if (axis.extent == 0) continue;
    consider(axis, {i});
    // A GroupNorm's few channels lie beside the next group's.
    if (!axis.reduced || axis.extent > kLargestGroup ||
        reduced_count < static_cast<double>(axis.extent * kLongSweep))
      continue;
    for (std::ptrdiff_t outer = 0; !axes[outer].reduced; ++outer) {
      if (axes[outer].extent != 0 && continues(axes[outer], axis))
        consider({checked_mul(axes[outer].extent, axis.extent), false, axis.strides, axis.extent},
                 {i, outer});
    }
  }
  for (const std::ptrdiff_t part : taken) axes.erase(axes.begin() + part);
  return best;
}

}  // namespace

bool has_index(const format::CpuInstr& instr) { return is_access(instr) || instr.op() == CpuOp::Index; }

std::int64_t LoopNest::count(std::size_t first_axis, std::size_t end_axis) const {
  std::int64_t product = 1;
  for (std::size_t axis = first_axis; axis < end_axis; ++axis) product = checked_mul(product, extents[axis]);
  return product;
}

LoopNest arrange_axes(const format::CpuLoop& loop, std::span<const std::int64_t> exprs) {
  const auto& code = items(loop.code());
  std::vector<Axis> axes = merged_axes(loop, exprs);
  Axis column = take_column_axis(axes, loop);
  LoopNest nest;
  nest.row_axes = std::ranges::count(axes, false, &Axis::reduced);
  nest.reduces_columns = column.reduced;
  nest.group = column.group;

  // Where an access jumps between columns, let neighbouring rows share its cache lines.
  for (std::uint32_t i = 0; i < code.size() && !nest.transposes && !column.reduced; ++i) {
    if (!is_access(*code[i]) || std::abs(column.strides[i]) < kCacheLineElements) continue;
    const auto rows_end = axes.begin() + static_cast<std::ptrdiff_t>(nest.row_axes);
    const auto near =
        std::find_if(axes.begin(), rows_end, [i](const Axis& axis) { return axis.strides[i] == 1; });
    nest.transposes = near != rows_end;
    if (nest.transposes) std::rotate(near, near + 1, rows_end);
  }

  nest.row_axis_of.assign(items(loop.axes()).size(), -1);
  for (int axis = 0; axis < nest.row_axes; ++axis) {
    if (axes[axis].source >= 0) nest.row_axis_of[axes[axis].source] = axis;
  }
  axes.push_back(std::move(column));
  bool indexes_sweeps = false;
  for (const Axis& axis : axes) nest.extents.push_back(axis.extent);
  for (std::uint32_t i = 0; i < code.size(); ++i) {
    Affine& index = nest.indices.emplace_back();
    if (!has_index(*code[i])) continue;
    index.offset = exprs[code[i]->index()->offset()];
    for (const Axis& axis : axes) index.strides.push_back(axis.strides[i]);
    if (code[i]->op() != CpuOp::Index) continue;
    nest.indexes_columns |=
        index.strides.back() != 0 && std::ranges::count(index.strides, 0) + 1 == std::ssize(axes);
    indexes_sweeps |=
        std::ranges::any_of(axes, [i](const Axis& axis) { return axis.reduced && axis.strides[i] != 0; });
  }
  // A padded window is better swept by a tile of results, which skips the padding.
  nest.reduces_rows = !nest.reduces_columns && !nest.transposes && nest.sweeps() >= kLongSweep &&
                      (!indexes_sweeps || nest.rows() < kCacheLineElements);
  return nest;
}

TileShape choose_tile(const LoopNest& nest, TileSize size, int threads) {
  const std::int64_t rows = std::max<std::int64_t>(nest.rows(), 1), columns = nest.columns();
  std::int64_t widest = size.usual;
  if (nest.reduces_columns) {
    // A row that fits one tile is computed once, however many reductions it goes through.
    widest = columns <= size.longest_row ? columns : std::min(widest, kTileElements);
  } else {
    // Arithmetic on a column's index is repeated in each tile, unless the tiles are whole rows.
    if (nest.transposes || (nest.indexes_columns && columns > widest))
      widest = std::max<std::int64_t>(widest / std::min(rows, kCacheLineElements), 1);
    const std::int64_t share = ceil_div(columns, ceil_div(threads, rows));
    widest = round_up(std::min(widest, round_up(share, kCacheLineElements)), nest.group);
  }
  TileShape tile{.columns = std::min(columns, widest)};
  if (nest.reduces_rows) {
    // A tile's own sum is in Float32, so it is kept short.
    tile.rows = std::clamp<std::int64_t>(size.usual / columns, 1, kLongSweep);
  } else {
    const std::int64_t most_rows = std::max<std::int64_t>(size.usual / tile.columns, 1);
    tile.rows = ceil_div(rows, round_up(ceil_div(rows, most_rows), threads));
  }
  return tile;
}

}  // namespace tare::device::cpu
