#include "device/cpu/panel_product.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "base/checked.h"
#include "device/cpu/own_products.h"
#include "device/cpu/panel_tiles.h"
#include "device/cpu/team_size.h"
#include "device/cpu/vectorize.h"
#include "format/validate.h"

namespace tare::device::cpu {
namespace {

// Elements [first, first + count) of the window of each of some rows.
struct Chunk {
  std::int64_t row, rows, first, count;
};

// Padding, and what is beyond the depth, becomes 0.
template <class Operands>
void gather_rows(const Windows& windows, const typename Operands::Input* input, const Chunk& chunk,
                 typename Operands::Row* block) {
  constexpr std::int64_t kPitch = kRowPitch<Operands>;
  const auto& [z, y, x] = windows.axes;
  const std::int64_t channels = windows.channels, run = x.dilation == 1 ? x.window : 1;
  std::int64_t at_x = chunk.row % x.output, at_y = chunk.row / x.output % y.output,
               at_z = chunk.row / x.output / y.output % z.output,
               image = chunk.row / x.output / y.output / z.output;
  for (auto* row = block; row < block + chunk.rows * kPitch; row += kPitch) {
    // In the chunk: what is written, and where the next taps lie.
    std::int64_t done = 0, start = -chunk.first;
    for (std::int64_t tap_z = 0; tap_z < z.window; ++tap_z) {
      for (std::int64_t tap_y = 0; tap_y < y.window; ++tap_y) {
        for (std::int64_t tap_x = 0; tap_x < x.window; tap_x += run, start += run * channels) {
          const std::int64_t in_z = at_z * z.stride - z.pad + tap_z * z.dilation,
                             in_y = at_y * y.stride - y.pad + tap_y * y.dilation,
                             in_x = at_x * x.stride - x.pad + tap_x * x.dilation;
          const std::int64_t begin = std::max<std::int64_t>(
                                 start + std::max<std::int64_t>(-in_x, 0) * channels, 0),
                             end = std::min(start + std::min(run, x.input - in_x) * channels, chunk.count);
          if (in_z < 0 || in_z >= z.input || in_y < 0 || in_y >= y.input || begin >= end) continue;
          const std::int64_t shift =
              (((image * z.input + in_z) * y.input + in_y) * x.input + in_x) * channels - start;
          std::fill(row + done, row + begin, 0);
#pragma omp simd
          for (std::int64_t i = begin; i < end; ++i) row[i] = input[shift + i];
          done = end;
        }
      }
    }
    std::fill(row + done, row + round_up(chunk.count, Operands::kTogether), 0);
    if (++at_x == x.output) at_x = 0, ++at_y;
    if (at_y == y.output) at_y = 0, ++at_z;
    if (at_z == z.output) at_z = 0, ++image;
  }
}

template <class Operands>
class PanelTask final : public Task {
 public:
  PanelTask(const format::CpuProduct& product, std::span<const std::int64_t> exprs,
            const WeightPanels& panels)
      : places_(product, exprs),
        windows_(windows_of(product, exprs)),
        panels_(panels),
        activation_(activation_of(product)) {}

  void run(std::span<std::byte* const> buffers) override {
    constexpr std::int64_t kLeastSharedWork = 1 << 18;
    const std::int64_t threads = windows_.rows * panels_.bytes() < kLeastSharedWork ? 1 : TeamSize::current();
    const std::int64_t tiles = ceil_div(windows_.rows, kPanelTileRows),
                       panels = ceil_div(panels_.columns, kPanelColumns);
    // Threads take equal numbers of blocks. With few rows they take columns instead, and so read no weight
    // twice.
    const bool shares_columns = windows_.rows < std::max(panels_.columns, threads * kPanelTileRows);
    const std::int64_t slices = shares_columns ? std::min(panels, threads) : 1,
                       blocks = std::min(tiles, round_up(ceil_div(tiles, kBlockTiles), threads / slices));
    const auto first_row = [&](std::int64_t block) {
      return std::min(tiles * block / blocks * kPanelTileRows, windows_.rows);
    };
#pragma omp parallel for schedule(static) if (threads > 1)
    for (std::int64_t part = 0; part < blocks * slices; ++part) {
      const std::int64_t block = part % blocks, slice = part / blocks;
      multiply_block(buffers, first_row(block), first_row(block + 1) - first_row(block),
                     panels * slice / slices * kPanelColumns,
                     std::min(panels * (slice + 1) / slices * kPanelColumns, panels_.columns));
    }
  }

 private:
  // A block's rows of one chunk take 111 KiB of the stack.
  static constexpr std::int64_t kBlockTiles = 9, kChunk = kChunkSteps * Operands::kTogether;

  void multiply_block(std::span<std::byte* const> buffers, std::int64_t first_row, std::int64_t rows,
                      std::int64_t first_column, std::int64_t end_column) const {
    const auto* input = places_.input.in<typename Operands::Input>(buffers);
    const auto* weights = places_.weights.in<typename Operands::Weight>(buffers);
    const float* bias = places_.bias.in(buffers);
    const std::int64_t columns = panels_.columns, depth = panels_.depth;
    float* const output = places_.output.in(buffers) + first_row * columns;
    const auto weights_at = [&](std::int64_t column, std::int64_t k) {
      return weights + column * round_up(depth, Operands::kTogether) + k * kPanelColumns;
    };
    const bool outgrows_l2 = panels_.bytes() > 512 << 10;
    alignas(64) typename Operands::Row block[kBlockTiles * kPanelTileRows * kRowPitch<Operands>];
    for (std::int64_t first = 0; first < depth; first += kChunk) {
      const std::int64_t count = std::min(kChunk, depth - first);
      gather_(windows_, input, {first_row, rows, first, count}, block);
      for (std::int64_t column = first_column; column < end_column; column += kPanelColumns) {
        const auto* next =
            column + kPanelColumns < end_column ? weights_at(column + kPanelColumns, first) : nullptr;
        const std::int64_t share =
            next != nullptr && outgrows_l2 ? count * kPanelColumns / ceil_div(rows, kPanelTileRows) : 0;
        for (std::int64_t row = 0; row < rows; row += kPanelTileRows) {
          // Each tile fetches a share of the next panel, which that one's first tile would else wait for.
          for (std::int64_t i = 0; i < share; i += 64 / sizeof(*next))
            __builtin_prefetch(next + row / kPanelTileRows * share + i, 0, 2);
          kernels_[std::min(kPanelTileRows, rows - row) - 1](
              {.rows = block + row * kRowPitch<Operands>,
               .weights = weights_at(column, first),
               .bias = bias != nullptr ? bias + column : nullptr,
               .output = output + row * columns + column,
               .steps = ceil_div(count, Operands::kTogether),
               .columns = std::min(kPanelColumns, columns - column),
               .output_pitch = columns,
               .is_first = first == 0,
               .is_last = first + count == depth});
        }
      }
    }
    for (std::int64_t row = 0; activation_ != nullptr && row < rows; ++row) {
      float* const results = output + row * columns + first_column;
      activation_(results, results, nullptr, nullptr, end_column - first_column);
    }
  }

  OperandPlaces places_;
  Windows windows_;
  WeightPanels panels_;
  Kernel activation_;
  TileKernels<Operands> kernels_ = tile_kernels<Operands>();
  decltype(&gather_rows<Operands>) gather_ = vectorized<gather_rows<Operands>>();
};

template <class Operands>
void pack_panels(const WeightPanels& panels, std::byte* place) {
  constexpr std::int64_t kTogether = Operands::kTogether;
  const std::int64_t columns = panels.columns, depth = panels.depth;
  auto* const weights = reinterpret_cast<typename Operands::Weight*>(place);
  const std::vector dense(weights, weights + columns * depth);
  std::fill_n(place, panels.bytes(), std::byte{});
  for (std::int64_t first = 0; first < columns; first += kPanelColumns) {
    auto* const panel = weights + first * round_up(depth, kTogether);
    for (std::int64_t k = 0; k < depth; ++k) {
      for (std::int64_t column = first; column < std::min(first + kPanelColumns, columns); ++column)
        panel[(k / kTogether * kPanelColumns + column - first) * kTogether + k % kTogether] =
            dense[panels.is_conv ? column * depth + k : k * columns + column];
    }
  }
}

}  // namespace

std::optional<WeightPanels> WeightPanels::of(const format::CpuProduct& product,
                                             std::span<const std::int64_t> exprs) {
  WeightPanels panels{.are_codes = product.is_integer()};
  if (const format::CpuMatmul* matmul = product.geometry_as_CpuMatmul()) {
    if (exprs[matmul->batch()] != 1) return std::nullopt;
    panels.columns = exprs[matmul->n()], panels.depth = panels.channels = exprs[matmul->k()];
  } else {
    const format::CpuConv& conv = *product.geometry_as_CpuConv();
    if (exprs[conv.groups()] != 1) return std::nullopt;
    const auto& shape = *conv.weights_shape();
    panels.columns = exprs[shape[0]], panels.depth = 1, panels.is_conv = true;
    for (std::uint32_t axis = 1; axis < shape.size(); ++axis)
      panels.depth *= panels.channels = exprs[shape[axis]];
  }
  return panels.bytes() > 0 ? std::optional(panels) : std::nullopt;
}

bool WeightPanels::beat_onednn(const format::CpuProduct& product) const {
  if (vector_level() != VectorLevel::Avx2) return false;
  // oneDNN does as well on floats with no window, or with few channels.
  return are_codes ? !has_vnni() && !product.has_7_bit_weights()
                   : depth > channels && channels >= kPanelColumns && columns >= 2 * kPanelColumns;
}

std::int64_t WeightPanels::bytes() const {
  return round_up(columns, kPanelColumns) *
         (are_codes ? round_up(depth, CodeOperands::kTogether) : depth * 4);
}

void WeightPanels::pack(std::byte* weights) const {
  are_codes ? pack_panels<CodeOperands>(*this, weights) : pack_panels<FloatOperands>(*this, weights);
}

std::unique_ptr<Task> make_panel_task(const format::CpuProduct& product, std::span<const std::int64_t> exprs,
                                      const WeightPanels& panels) {
  format::require(WeightPanels::of(product, exprs) == panels,
                  "products of different shapes share their weights");
  if (panels.are_codes) return std::make_unique<PanelTask<CodeOperands>>(product, exprs, panels);
  return std::make_unique<PanelTask<FloatOperands>>(product, exprs, panels);
}

}  // namespace tare::device::cpu
