// The two products of an Attention with mma.sync: a warp's 16 queries by a block of keys, from shared memory.
//
// Config: Tier; Stored; kSplits; kWarps; kDepth; kValueDepth; kKeyBlock.
#pragma once

#include "arch/warp_mma.cuh"

namespace tare {

template <class C>
struct WarpAttention {
  using Index = typename C::Index;
  using Stored = typename C::Stored;
  using Tier = typename C::Tier;
  static constexpr int kSize = sizeof(Stored), kScores = C::kKeyBlock / 2;
  static constexpr int kChunks = ceil_div(C::kDepth * kSize, 32), kValuePairs = ceil_div(C::kValueDepth, 16);
  // An odd number of vectors in a row puts neighbouring rows in different banks.
  static constexpr int kRowBytes = kChunks * 32 + 16, kValueRowBytes = kValuePairs * 16 * kSize + 16;

  using Sums = float[1][ceil_div(C::kValueDepth, 32) * 16];

  // Row r of the tile is row number_of(r) of the tensor. What lies beyond the tensor becomes zeros.
  template <int kRows, int kStride, int kDepth, class Number, class Locate>
  static TARE_INLINE void load_rows(unsigned to, Index rows, Number number_of, Locate row_at) {
    constexpr unsigned kVectors = kStride / 16 - 1, kThreads = 32 * C::kWarps;
    typename Tier::Copy copies[ceil_div(kRows * kVectors, kThreads)];
    TARE_UNROLL for (int pass = 0; pass < ceil_div(kRows * kVectors, kThreads); ++pass) {
      const bool is_even = kThreads % kVectors == 0;
      const unsigned place = threadIdx.x + pass * kThreads;
      const int row = is_even ? threadIdx.x / kVectors + pass * (kThreads / kVectors) : place / kVectors;
      const int byte = (is_even ? threadIdx.x : place) % kVectors * 16;
      if (kRows * kVectors % kThreads != 0 && row >= kRows) continue;
      const int bytes = kDepth * kSize == 16 * kVectors ? 16 : most(0, least(16, kDepth * kSize - byte));
      copies[pass].start(to + row * kStride + byte, row_at(number_of(row)) + byte / kSize,
                         number_of(row) < rows ? bytes : 0);
    }
    TARE_UNROLL for (int pass = 0; pass < ceil_div(kRows * kVectors, kThreads); ++pass) {
      const unsigned place = threadIdx.x + pass * kThreads;
      if (kRows * kVectors % kThreads == 0 || place < kRows * kVectors)
        copies[pass].finish(to + place / kVectors * kStride + place % kVectors * 16);
    }
  }

  static TARE_INLINE void multiply_keys(unsigned query_tile, unsigned key_tile, float (&scores)[kScores]) {
    const unsigned queries = query_tile + lane_row_of_a() * kRowBytes + lane_vector_of_a() * 16;
    const unsigned keys = key_tile + lane_row_of_b() * kRowBytes + lane_vector_of_b() * 16;
    TARE_UNROLL for (int chunk = 0; chunk < kChunks; ++chunk) {
      unsigned left[4], right[4];
      load_matrices(left, queries + 32 * chunk);
      round_operand<C>(left);
      TARE_UNROLL for (int i = 0; i < C::kKeyBlock / 16; ++i) {
        load_matrices(right, keys + i * 16 * kRowBytes + 32 * chunk);
        round_operand<C>(right);
        multiply_in_warp<C>(scores + 8 * i, left, right);
        multiply_in_warp<C>(scores + 8 * i + 4, left, right + 2);
      }
    }
  }

  static TARE_INLINE void add_halves(unsigned value_tile, const float (&weights)[kScores], Sums& sums) {
    const unsigned values = value_tile + lane_row_of_a() * kValueRowBytes + lane_vector_of_a() * 16;
    TARE_UNROLL for (int i = 0; i < C::kKeyBlock / 16; ++i) {
      unsigned left[4], right[4];
      TARE_UNROLL for (int word = 0; word < 4; ++word) {
        left[word] = narrow_pair<Stored>(weights[8 * i + 2 * word], weights[8 * i + 2 * word + 1]);
      }
      TARE_UNROLL for (int pair = 0; pair < kValuePairs; ++pair) {
        load_transposed_matrices(right, values + i * 16 * kValueRowBytes + 32 * pair);
        multiply_in_warp<C>(sums[0] + 8 * pair, left, right);
        multiply_in_warp<C>(sums[0] + 8 * pair + 4, left, right + 2);
      }
    }
  }

  // Lane t of four holds the weights of keys 2t and 2t + 1, so those stand for depths t and t + 4.
  static TARE_INLINE void add_floats(unsigned value_tile, const float (&weights)[kScores], Sums& sums) {
    const unsigned values = value_tile + threadIdx.x % 4 * 2 * kValueRowBytes + threadIdx.x % 32 / 4 * 4;
    TARE_UNROLL for (int i = 0; i < C::kKeyBlock / 8; ++i) {
      unsigned left[4];
      TARE_UNROLL for (int word = 0; word < 4; ++word) {
        left[word] = __float_as_uint(weights[4 * i + word % 2 * 2 + word / 2]);
      }
      round_operand<C>(left);
      TARE_UNROLL for (int j = 0; j < ceil_div(C::kValueDepth, 8); ++j) {
        const unsigned first = values + i * 8 * kValueRowBytes + 32 * j;
        unsigned right[2] = {load_word(first), load_word(first + kValueRowBytes)};
        round_operand<C>(right);
        multiply_in_warp<C>(sums[0] + 4 * j, left, right);
      }
    }
  }

  static TARE_INLINE void add_values(unsigned value_tile, const float (&weights)[kScores], Sums& sums) {
    if constexpr (kSame<Stored, float>) {
      add_floats(value_tile, weights, sums);
    } else {
      add_halves(value_tile, weights, sums);
    }
  }
};

}  // namespace tare
