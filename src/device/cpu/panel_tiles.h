// The inner loops of panel_product.cpp.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <type_traits>

#include "device/cpu/vectorize.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace tare::device::cpu {

// A tile's sums take twelve of the sixteen registers.
constexpr std::int64_t kPanelColumns = 16, kPanelTileRows = 6;

// `Row` is an input element as it is multiplied. So many of a column's weights lie together.
struct FloatOperands {
  using Input = float;
  using Row = float;
  using Weight = float;
  static constexpr std::int64_t kTogether = 1;
};
struct CodeOperands {
  using Input = std::uint8_t;
  using Row = std::int16_t;
  using Weight = std::int8_t;
  static constexpr std::int64_t kTogether = 2;
};

// A step takes 32 bits of each row. The pitch keeps a tile's rows out of each other's cache sets.
constexpr std::int64_t kChunkSteps = 512;
template <class Operands>
constexpr std::int64_t kRowPitch = (kChunkSteps + 16) * Operands::kTogether;

// One chunk of a panel, for some rows.
template <class Operands>
struct PanelTile {
  const typename Operands::Row* rows = nullptr;
  const typename Operands::Weight* weights = nullptr;
  const float* bias = nullptr;  // optional, and only for floats
  float* output = nullptr;      // holds the sums between chunks, which for codes are integers
  std::int64_t steps = 0, columns = 0, output_pitch = 0;
  bool is_first = true, is_last = true;
};

template <class Operands>
using TileKernels = std::array<void (*)(const PanelTile<Operands>&), kPanelTileRows>;

template <int kRows, class Operands>
void multiply_tile_portably(const PanelTile<Operands>& tile) {
  using Sum = std::conditional_t<std::is_same_v<Operands, FloatOperands>, float, std::int32_t>;
  constexpr std::int64_t kTogether = Operands::kTogether;
  for (int row = 0; row < kRows; ++row) {
    Sum sums[kPanelColumns] = {};
    for (std::int64_t k = 0; k < tile.steps * kTogether; ++k) {
      const auto* weights = tile.weights + k / kTogether * kPanelColumns * kTogether + k % kTogether;
#pragma omp simd
      for (std::int64_t i = 0; i < kPanelColumns; ++i)
        sums[i] += tile.rows[row * kRowPitch<Operands> + k] * weights[i * kTogether];
    }
    float* const output = tile.output + row * tile.output_pitch;
    for (std::int64_t i = 0; i < tile.columns; ++i) {
      const Sum sum = tile.is_first ? sums[i] : sums[i] + std::bit_cast<Sum>(output[i]);
      output[i] = tile.is_last ? static_cast<float>(sum) : std::bit_cast<float>(sum);
      if (tile.is_last && tile.bias != nullptr) output[i] += tile.bias[i];
    }
  }
}

#ifdef __x86_64__
// NOLINTBEGIN(portability-simd-intrinsics): no loop is vectorised with its sums in registers
[[gnu::target("avx2")]] inline __m256i first_lanes(std::int64_t count) {
  return _mm256_cmpgt_epi32(_mm256_set1_epi32(static_cast<int>(count)),
                            _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

[[gnu::target("avx2")]] inline __m256 load_lanes(const float* place, std::int64_t count) {
  return count >= 8 ? _mm256_loadu_ps(place) : _mm256_maskload_ps(place, first_lanes(count));
}

[[gnu::target("avx2")]] inline void store_lanes(float* place, std::int64_t count, __m256 values) {
  count >= 8 ? _mm256_storeu_ps(place, values) : _mm256_maskstore_ps(place, first_lanes(count), values);
}

template <int kRows>
[[gnu::target("avx2,fma")]] void multiply_tile(const PanelTile<FloatOperands>& tile) {
  __m256 sums[kRows][2] = {};
#pragma GCC unroll 4
  for (std::int64_t step = 0; step < tile.steps; ++step) {
    const __m256 left = _mm256_loadu_ps(tile.weights + step * kPanelColumns),
                 right = _mm256_loadu_ps(tile.weights + step * kPanelColumns + 8);
#pragma GCC unroll 6
    for (int row = 0; row < kRows; ++row) {
      const __m256 element = _mm256_set1_ps(tile.rows[row * kRowPitch<FloatOperands> + step]);
      sums[row][0] = _mm256_fmadd_ps(element, left, sums[row][0]);
      sums[row][1] = _mm256_fmadd_ps(element, right, sums[row][1]);
    }
  }
#pragma GCC unroll 12
  for (std::int64_t i = 0; i < 2 * kRows; ++i) {
    const std::int64_t first = i % 2 * 8, count = tile.columns - first;
    if (count <= 0) continue;
    float* const place = tile.output + i / 2 * tile.output_pitch + first;
    __m256 sum = sums[i / 2][i % 2];
    if (!tile.is_first) sum = _mm256_add_ps(sum, load_lanes(place, count));
    if (tile.is_last && tile.bias != nullptr) sum = _mm256_add_ps(sum, load_lanes(tile.bias + first, count));
    store_lanes(place, count, sum);
  }
}

template <int kRows>
[[gnu::target("avx2")]] void multiply_tile(const PanelTile<CodeOperands>& tile) {
  __m256i sums[kRows][2] = {};
  const auto* weights = reinterpret_cast<const __m128i*>(tile.weights);
  for (std::int64_t step = 0; step < tile.steps; ++step) {
    const __m256i left = _mm256_cvtepi8_epi16(_mm_loadu_si128(weights + 2 * step)),
                  right = _mm256_cvtepi8_epi16(_mm_loadu_si128(weights + 2 * step + 1));
#pragma GCC unroll 6
    for (int row = 0; row < kRows; ++row) {
      const __m256i pair =
          _mm256_broadcastd_epi32(_mm_loadu_si32(tile.rows + row * kRowPitch<CodeOperands> + 2 * step));
      // With the intrinsic, GCC copies each sum in each step.
      asm("vpaddd %1, %0, %0" : "+x"(sums[row][0]) : "x"(_mm256_madd_epi16(pair, left)));
      asm("vpaddd %1, %0, %0" : "+x"(sums[row][1]) : "x"(_mm256_madd_epi16(pair, right)));
    }
  }
#pragma GCC unroll 12
  for (std::int64_t i = 0; i < 2 * kRows; ++i) {
    const std::int64_t first = i % 2 * 8, count = tile.columns - first;
    if (count <= 0) continue;
    float* const place = tile.output + i / 2 * tile.output_pitch + first;
    __m256i sum = sums[i / 2][i % 2];
    if (!tile.is_first) sum = _mm256_add_epi32(sum, _mm256_castps_si256(load_lanes(place, count)));
    store_lanes(place, count, tile.is_last ? _mm256_cvtepi32_ps(sum) : _mm256_castsi256_ps(sum));
  }
}
// NOLINTEND(portability-simd-intrinsics)
#endif

// By the number of rows, less one.
template <class Operands>
TileKernels<Operands> tile_kernels() {
#ifdef __x86_64__
  if (vector_level() != VectorLevel::Baseline)
    return {multiply_tile<1>, multiply_tile<2>, multiply_tile<3>,
            multiply_tile<4>, multiply_tile<5>, multiply_tile<6>};
#endif
  return {multiply_tile_portably<1>, multiply_tile_portably<2>, multiply_tile_portably<3>,
          multiply_tile_portably<4>, multiply_tile_portably<5>, multiply_tile_portably<6>};
}

}  // namespace tare::device::cpu
