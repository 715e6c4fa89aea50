// An expansion, a depthwise convolution and a projection, for sm_80 and later. A block takes four patches
// through expand_depthwise.cuh with all their channels, and leaves the results in shared memory. Its warps
// then multiply those by the projection's weights, 16 pixels by 32 columns at a time.
//
// Config: as expand_depthwise.cuh's, and
//   Middle       the type of the depthwise result
//   kGroups      of eight vectors. They cover the projection's depth, which is padded to 32 bytes
//   kPitch       of a pixel, and of a column of the last weights, which pack_weights() lays out. It is an odd
//                multiple of 16 bytes, so that eight rows share no bank
//   kPatchRows   in shared memory for each patch
//   kColumns     of the projection
// Activation: the depthwise layer's epilogue, which leaves its result in the sums.
#pragma once

#include "gemm/expand_depthwise.cuh"
#include "gemm/tile_epilogue.cuh"

namespace tare {

template <class Config, class Expansion, class Activation, class Epilogue>
class InvertedBottleneck {
  using C = Config;
  using Index = typename C::Index;
  using Middle = typename C::Middle;
  using Front = ExpandDepthwise<C, Expansion, Activation>;
  struct Operands {
    using Stored = Middle;
    using Tier = Ampere;
    static constexpr bool kSplits = false;
  };
  static constexpr int kWarps = C::kThreads / 32, kVectorSize = Activation::kVectorSize,
                       kVectorBytes = kVectorSize * sizeof(Middle), kDepthBytes = C::kPitch - 16;
  static constexpr int kColumnGroups = ceil_div(C::kColumns, 32),
                       kWeightBytes = 32 * kColumnGroups * C::kPitch,
                       kUnits = ceil_div(4 * C::kPatchRows, 16) * kColumnGroups;

  const C& config;
  const Index quad = in_order(config);
  const unsigned lane = threadIdx.x % 32, warp = threadIdx.x / 32;

  TARE_INLINE void fetch_weights(const char* weights) const {
    for (int at = 16 * threadIdx.x; at < kWeightBytes; at += 16 * C::kThreads)
      Ampere::Copy().start(shared_memory() + at, weights + at, 16);
    Ampere::end_group_of_copies();
  }

  TARE_INLINE void keep(unsigned group, int pixel, float (&values)[kVectorSize]) const {
    const unsigned byte = (8 * group + lane / 4) * kVectorBytes;
    if constexpr (C::kGroups * 8 * kVectorSize > C::kChannels) {
      if (byte >= kDepthBytes) return;
      TARE_EACH_COMPONENT values[component] = byte < C::kChannels * sizeof(Middle) ? values[component] : 0;
    }
    store_pack(shared_array<Middle>(kWeightBytes + (lane % 4 * C::kPatchRows + pixel) * C::kPitch + byte),
               values);
  }

  // The result's row for one in shared memory, or the count of rows if there is none.
  TARE_INLINE Index row_of(unsigned row) const {
    const unsigned place = row / C::kPatchRows, pixel = row % C::kPatchRows;
    const auto patch = Front::patch_of(config, quad, place);
    const Index y = patch.y + pixel / C::kPatchX, x = patch.x + pixel % C::kPatchX;
    const bool is_real = place < 4 && pixel < C::kPatchY * C::kPatchX && patch.image < config.images() &&
                         y < config.output_height() && x < config.output_width();
    return is_real ? (patch.image * config.output_height() + y) * config.output_width() + x : rows();
  }
  TARE_INLINE Index rows() const { return config.images() * config.output_height() * config.output_width(); }

  // Every warp makes its first call, where the epilogue's loads overlap the wait for the others.
  template <bool kIsFirst>
  TARE_INLINE void project(const Epilogue& epilogue, unsigned unit) const {
    using Finisher = TileEpilogue<Epilogue, Index, 1, 1, 32>;
    const unsigned row = unit / kColumnGroups * 16, column = unit % kColumnGroups * 32;
    Finisher halves[2] = {{epilogue, 0, row_of(row + lane / 4), rows(), Index(column), C::kColumns},
                          {epilogue, 0, row_of(row + lane / 4 + 8), rows(), Index(column), C::kColumns}};
    if constexpr (kIsFirst) Ampere::wait_for_copies<0>();
    if (unit >= kUnits) return;
    const unsigned a = shared_memory() + kWeightBytes + (row + lane_row_of_a()) * C::kPitch +
                       16 * lane_vector_of_a(),
                   b = shared_memory() + (column + lane_row_of_b()) * C::kPitch + 16 * lane_vector_of_b();
    SumOf<Middle> sums[16] = {};
    _Pragma("unroll 6") for (int byte = 0; byte < kDepthBytes; byte += 32) {
      unsigned left[4], right[2][4];
      load_matrices(left, a + byte);
      TARE_UNROLL for (int i = 0; i < 2; ++i) load_matrices(right[i], b + 16 * i * C::kPitch + byte);
      TARE_UNROLL for (int i = 0; i < 4; ++i)
          multiply_in_warp<Operands>(sums + 4 * i, left, right[i / 2] + i % 2 * 2);
    }
    TARE_UNROLL for (int half = 0; half < 2; ++half) {
      SumOf<Middle> values[8];
      take_unit(sums, 0, half, values);
      halves[half].finish(0, values);
    }
  }

 public:
  TARE_INLINE explicit InvertedBottleneck(const C& sizes) : config(sizes) {}

  TARE_INLINE void run(const Expansion& expansion, const Activation& activation, const Epilogue& epilogue,
                       const typename C::Stored* input, const char* first_weights, const float* window,
                       const float* biases, const char* last_weights) const {
    let_next_kernel_start();
    fetch_weights(last_weights);
    _Pragma("unroll 1") for (int pass = 0; pass < ceil_div(C::kGroups, kWarps); ++pass) {
      const unsigned group = pass * kWarps + warp;
      if (C::kGroups % kWarps != 0 && group >= C::kGroups) break;
      Front(config, expansion, input, quad, group)
          .run(activation, first_weights, window, biases,
               [&](int pixel, float(&values)[kVectorSize]) { keep(group, pixel, values); });
    }
    project<true>(epilogue, warp);
    _Pragma("unroll 1") for (unsigned unit = warp + kWarps; unit < kUnits; unit += kWarps)
        project<false>(epilogue, unit);
  }
};

template <class Config, class Expansion, class Activation, class Epilogue>
TARE_INLINE void inverted_bottleneck(const Config& config, const Expansion& expansion,
                                     const Activation& activation, const Epilogue& epilogue,
                                     const typename Config::Stored* input, const char* first_weights,
                                     const float* window, const float* biases, const char* last_weights) {
  InvertedBottleneck<Config, Expansion, Activation, Epilogue>(config).run(
      expansion, activation, epilogue, input, first_weights, window, biases, last_weights);
}

}  // namespace tare
