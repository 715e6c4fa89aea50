#include "device/cpu/widening_product.h"

#include <oneapi/dnnl/dnnl.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "base/checked.h"
#include "device/cpu/team_size.h"
#include "device/cpu/vectorize.h"
#include "format/validate.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace tare::device::cpu {
namespace {

// A tile's sums take twelve of the sixteen registers. A panel's part of a chunk stays in L1, and a block of
// rows in L2.
constexpr std::int64_t kPanel = 16, kTileRows = 6, kBlockRows = 48, kChunk = 1024;
constexpr std::int64_t kPitch = kChunk + 32;  // keeps a tile's rows out of each other's cache sets

// Part of one panel's depth, for some rows.
struct Tile {
  const std::int16_t* rows = nullptr;
  const std::int8_t* weights = nullptr;
  float* output = nullptr;  // holds the integer sums between chunks
  std::int64_t pairs = 0, columns = 0, output_pitch = 0;
  bool is_first = true, is_last = true;
};

#ifdef __x86_64__
// NOLINTBEGIN(portability-simd-intrinsics): no loop is vectorised as a sum of two products
// With the intrinsic, GCC copies each sum in each round.
[[gnu::target("avx2")]] inline void add_to(__m256i& sum, __m256i term) {
  asm("vpaddd %1, %0, %0" : "+x"(sum) : "x"(term));
}

template <int kRows>
[[gnu::target("avx2")]] void multiply_in_avx2(const Tile& tile) {
  __m256i sums[kRows][2] = {};
  const auto* weights = reinterpret_cast<const __m128i*>(tile.weights);
  for (std::int64_t pair = 0; pair < tile.pairs; ++pair) {
    const __m256i left = _mm256_cvtepi8_epi16(_mm_loadu_si128(weights + 2 * pair)),
                  right = _mm256_cvtepi8_epi16(_mm_loadu_si128(weights + 2 * pair + 1));
#pragma GCC unroll 6
    for (int row = 0; row < kRows; ++row) {
      const __m256i codes = _mm256_broadcastd_epi32(_mm_loadu_si32(tile.rows + row * kPitch + 2 * pair));
      add_to(sums[row][0], _mm256_madd_epi16(codes, left));
      add_to(sums[row][1], _mm256_madd_epi16(codes, right));
    }
  }
#pragma GCC unroll 12
  for (int i = 0; i < 2 * kRows; ++i) {
    const int count = static_cast<int>(tile.columns) - i % 2 * 8;
    if (count <= 0) continue;
    float* const place = tile.output + i / 2 * tile.output_pitch + i % 2 * 8;
    const __m256i mask =
        _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
    __m256i sum = sums[i / 2][i % 2];
    if (!tile.is_first) sum = _mm256_add_epi32(sum, _mm256_castps_si256(_mm256_maskload_ps(place, mask)));
    const __m256 result = tile.is_last ? _mm256_cvtepi32_ps(sum) : _mm256_castsi256_ps(sum);
    count >= 8 ? _mm256_storeu_ps(place, result) : _mm256_maskstore_ps(place, mask, result);
  }
}
// NOLINTEND(portability-simd-intrinsics)

// By the number of rows, less one.
constexpr std::array kMultiplies{multiply_in_avx2<1>, multiply_in_avx2<2>, multiply_in_avx2<3>,
                                 multiply_in_avx2<4>, multiply_in_avx2<5>, multiply_in_avx2<6>};
#else
constexpr std::array<void (*)(const Tile&), kTileRows> kMultiplies{};
#endif

struct WindowAxis {
  std::int64_t input = 1, output = 1, window = 1, stride = 1, dilation = 1, pad = 0;
};

// A convolution over three axes. A matrix is one line of pixels.
struct Windows {
  std::array<WindowAxis, 3> axes;
  std::int64_t channels = 0, rows = 0;
};

Windows windows_of(const format::CpuProduct& product, std::span<const std::int64_t> exprs) {
  Windows windows;
  if (const format::CpuMatmul* matmul = product.geometry_as_CpuMatmul()) {
    windows.channels = exprs[matmul->k()];
    windows.rows = windows.axes[2].input = windows.axes[2].output = exprs[matmul->m()];
    return windows;
  }
  const format::CpuConv& conv = *product.geometry_as_CpuConv();
  const auto at = [&](const auto* list, std::uint32_t place) { return exprs[list->Get(place)]; };
  const std::uint32_t rank = conv.strides()->size();
  windows.channels = at(conv.input_shape(), rank + 1);
  windows.rows = at(conv.output_shape(), 0);
  format::require(at(conv.input_shape(), 0) == windows.rows &&
                      at(conv.weights_shape(), rank + 1) == windows.channels &&
                      at(conv.weights_shape(), 0) == at(conv.output_shape(), rank + 1),
                  "a convolution's shapes do not agree");
  for (std::uint32_t i = 0; i < rank; ++i) {
    windows.axes[3 - rank + i] = {at(conv.input_shape(), i + 1),   at(conv.output_shape(), i + 1),
                                  at(conv.weights_shape(), i + 1), at(conv.strides(), i),
                                  at(conv.dilations(), i),         at(conv.pads(), i)};
    windows.rows *= at(conv.output_shape(), i + 1);
  }
  return windows;
}

// Elements [first, first + count) of the window of each of some rows. Padding, and what is beyond the depth,
// is 0.
struct Chunk {
  std::int64_t row, rows, first, count;
};

void widen_rows(const Windows& windows, const std::uint8_t* input, const Chunk& chunk, std::int16_t* block) {
  const auto& [z, y, x] = windows.axes;
  const std::int64_t channels = windows.channels, run = x.dilation == 1 ? x.window : 1;
  std::int64_t at_x = chunk.row % x.output, at_y = chunk.row / x.output % y.output,
               at_z = chunk.row / x.output / y.output % z.output,
               image = chunk.row / x.output / y.output / z.output;
  for (std::int16_t* row = block; row < block + chunk.rows * kPitch; row += kPitch) {
    std::int64_t done = 0,
                 start = -chunk.first;  // in the chunk: what is written, and where the next taps lie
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
    std::fill(row + done, row + round_up(chunk.count, 2), 0);
    if (++at_x == x.output) at_x = 0, ++at_y;
    if (at_y == y.output) at_y = 0, ++at_z;
    if (at_z == z.output) at_z = 0, ++image;
  }
}

class WideningTask final : public Task {
 public:
  WideningTask(const format::CpuProduct& product, std::span<const std::int64_t> exprs,
               const WeightPanels& panels)
      : product_(product),
        windows_(windows_of(product, exprs)),
        panels_(panels),
        input_offset_(exprs[product.input()->offset()]),
        output_offset_(exprs[product.output()->offset()]) {}

  void run(std::span<std::byte* const> buffers) override {
    constexpr std::int64_t kLeastSharedWork = 1 << 18;
    const std::int64_t threads = windows_.rows * panels_.bytes() < kLeastSharedWork ? 1 : TeamSize::current();
    const std::int64_t tiles = ceil_div(windows_.rows, kTileRows), panels = ceil_div(panels_.columns, kPanel),
                       blocks = ceil_div(windows_.rows, kBlockRows);
    // A few blocks of rows are cut along their columns too, so that each thread has as much to do.
    const std::int64_t slices =
        blocks >= 8 * threads ? 1 : std::min(panels, threads / std::gcd(blocks, threads));
#pragma omp parallel for schedule(static) if (threads > 1)
    for (std::int64_t part = 0; part < blocks * slices; ++part) {
      const std::int64_t block = part % blocks, slice = part / blocks;
      const auto first_row = [&](std::int64_t of) {
        return std::min(tiles * of / blocks * kTileRows, windows_.rows);
      };
      multiply_block(buffers, first_row(block), first_row(block + 1) - first_row(block),
                     panels * slice / slices, panels * (slice + 1) / slices);
    }
  }

 private:
  void multiply_block(std::span<std::byte* const> buffers, std::int64_t first_row, std::int64_t rows,
                      std::int64_t first_panel, std::int64_t end_panel) const {
    const auto* input =
        reinterpret_cast<const std::uint8_t*>(buffers[product_.input()->buffer()]) + input_offset_;
    const auto* weights = reinterpret_cast<const std::int8_t*>(buffers[product_.weights()->buffer()]);
    float* const output = reinterpret_cast<float*>(buffers[product_.output()->buffer()]) + output_offset_;
    const auto [columns, depth, is_conv] = panels_;
    alignas(64) std::int16_t block[kBlockRows * kPitch];
    for (std::int64_t first = 0; first < depth; first += kChunk) {
      const std::int64_t count = std::min(kChunk, depth - first);
      widen_rows_(windows_, input, {first_row, rows, first, count}, block);
      for (std::int64_t panel = first_panel; panel < end_panel; ++panel) {
        for (std::int64_t row = 0; row < rows; row += kTileRows) {
          kMultiplies[std::min(kTileRows, rows - row) - 1](
              {.rows = block + row * kPitch,
               .weights = weights + (panel * round_up(depth, 2) + first) * kPanel,
               .output = output + (first_row + row) * columns + panel * kPanel,
               .pairs = ceil_div(count, 2),
               .columns = std::min(kPanel, columns - panel * kPanel),
               .output_pitch = columns,
               .is_first = first == 0,
               .is_last = first + count == depth});
        }
      }
    }
  }

  const format::CpuProduct& product_;
  Windows windows_;
  WeightPanels panels_;
  std::int64_t input_offset_, output_offset_;
  decltype(&widen_rows) widen_rows_ = vectorized<widen_rows>();
};

}  // namespace

std::optional<WeightPanels> WeightPanels::of(const format::CpuProduct& product,
                                             std::span<const std::int64_t> exprs) {
  const bool has_vnni = (dnnl_get_effective_cpu_isa() & dnnl_cpu_isa_avx2_vnni) == dnnl_cpu_isa_avx2_vnni;
  if (!product.is_integer() || product.has_7_bit_weights() || vector_level() != VectorLevel::Avx2 || has_vnni)
    return std::nullopt;
  WeightPanels panels;
  if (const format::CpuMatmul* matmul = product.geometry_as_CpuMatmul()) {
    if (exprs[matmul->batch()] == 1) panels = {exprs[matmul->n()], exprs[matmul->k()]};
  } else if (const format::CpuConv& conv = *product.geometry_as_CpuConv(); exprs[conv.groups()] == 1) {
    const auto& shape = *conv.weights_shape();
    panels = {exprs[shape[0]], 1, true};
    for (std::uint32_t axis = 1; axis < shape.size(); ++axis) panels.depth *= exprs[shape[axis]];
  }
  return panels.bytes() > 0 ? std::optional(panels) : std::nullopt;
}

std::int64_t WeightPanels::bytes() const { return round_up(columns, kPanel) * round_up(depth, 2); }

void WeightPanels::pack(std::byte* weights) const {
  const std::vector<std::byte> dense(weights, weights + columns * depth);
  std::fill_n(weights, bytes(), std::byte{});
  for (std::int64_t first = 0; first < columns; first += kPanel) {
    std::byte* const panel = weights + first * round_up(depth, 2);
    for (std::int64_t k = 0; k < depth; ++k) {
      for (std::int64_t column = first; column < std::min(first + kPanel, columns); ++column)
        panel[(k / 2 * kPanel + column - first) * 2 + k % 2] =
            dense[is_conv ? column * depth + k : k * columns + column];
    }
  }
}

std::unique_ptr<Task> make_widening_task(const format::CpuProduct& product,
                                         std::span<const std::int64_t> exprs, const WeightPanels& panels) {
  format::require(WeightPanels::of(product, exprs) == panels,
                  "products of different shapes share their weights");
  return std::make_unique<WideningTask>(product, exprs, panels);
}

}  // namespace tare::device::cpu
