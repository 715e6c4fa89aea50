// Attention on 16-bit floats or FP32, for sm_75 and later. A block takes 16 queries for each of its warps
// through the keys, a block at a time. The next keys arrive while the values are in use, and the other way
// round.
//
// Config: Tier; Stored; kSplits; kWarps; kDepth; row_of_q(batch, row), row_of_k(batch, row),
//   row_of_v(batch, row), which give offsets; and what running_softmax.cuh needs.
#pragma once

#include "arch/warp_mma.cuh"
#include "attention/running_softmax.cuh"

namespace tare {

template <class Config, class Score, class Weight, class Epilogue>
class AmpereAttention {
  using C = Config;
  using Index = typename C::Index;
  using Stored = typename C::Stored;
  using Tier = typename C::Tier;
  static constexpr int kSize = sizeof(Stored), kQueries = 16 * C::kWarps, kScores = C::kKeyBlock / 2;
  static constexpr int kChunks = ceil_div(C::kDepth * kSize, 32), kValuePairs = ceil_div(C::kValueDepth, 16);
  // An odd number of vectors in a row puts neighbouring rows in different banks.
  static constexpr int kRowBytes = kChunks * 32 + 16, kValueRowBytes = kValuePairs * 16 * kSize + 16;

  using Sums = float[1][ceil_div(C::kValueDepth, 32) * 16];

  const C& config;
  const Stored *q, *k, *v;
  const unsigned query_tile = shared_memory(), key_tile = query_tile + kQueries * kRowBytes,
                 value_tile = key_tile + C::kKeyBlock * kRowBytes;
  const QueryTile tile = locate_queries<kQueries>(config, blockIdx.x, gridDim.x);
  const int batch = tile.batch, first_query = tile.query;

  // What lies beyond the tensor becomes zeros.
  template <int kRows, int kStride, int kDepth, class Locate>
  static TARE_INLINE void load_rows(unsigned to, int first, Index rows, Locate row_at) {
    constexpr unsigned kVectors = kStride / 16 - 1, kThreads = 32 * C::kWarps;
    typename Tier::Copy copies[ceil_div(kRows * kVectors, kThreads)];
    TARE_UNROLL for (int pass = 0; pass < ceil_div(kRows * kVectors, kThreads); ++pass) {
      const bool is_even = kThreads % kVectors == 0;
      const unsigned place = threadIdx.x + pass * kThreads;
      const int row = is_even ? threadIdx.x / kVectors + pass * (kThreads / kVectors) : place / kVectors;
      const int byte = (is_even ? threadIdx.x : place) % kVectors * 16;
      if (kRows * kVectors % kThreads != 0 && row >= kRows) continue;
      const int bytes = kDepth * kSize == 16 * kVectors ? 16 : most(0, least(16, kDepth * kSize - byte));
      copies[pass].start(to + row * kStride + byte, row_at(first + row) + byte / kSize,
                         first + row < rows ? bytes : 0);
    }
    TARE_UNROLL for (int pass = 0; pass < ceil_div(kRows * kVectors, kThreads); ++pass) {
      const unsigned place = threadIdx.x + pass * kThreads;
      if (kRows * kVectors % kThreads == 0 || place < kRows * kVectors)
        copies[pass].finish(to + place / kVectors * kStride + place % kVectors * 16);
    }
  }

  TARE_INLINE void load_keys(int block) const {
    load_rows<C::kKeyBlock, kRowBytes, C::kDepth>(key_tile, block * C::kKeyBlock, config.keys(),
                                                  [&](Index row) { return k + config.row_of_k(batch, row); });
    Tier::end_group_of_copies();
  }

  TARE_INLINE void load_values(int block) const {
    load_rows<C::kKeyBlock, kValueRowBytes, C::kValueDepth>(
        value_tile, block * C::kKeyBlock, config.keys(),
        [&](Index row) { return v + config.row_of_v(batch, row); });
    Tier::end_group_of_copies();
  }

  TARE_INLINE void multiply_keys(float (&scores)[kScores]) const {
    const unsigned queries =
        query_tile + (threadIdx.x / 32 * 16 + lane_row_of_a()) * kRowBytes + lane_vector_of_a() * 16;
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

  TARE_INLINE void add_halves(const float (&weights)[kScores], Sums& sums) const {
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
  TARE_INLINE void add_floats(const float (&weights)[kScores], Sums& sums) const {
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

 public:
  TARE_INLINE AmpereAttention(const C& sizes, const Stored* queries, const Stored* keys, const Stored* values)
      : config(sizes), q(queries), k(keys), v(values) {}

  TARE_INLINE void run(const Score& score, const Weight& weight, const Epilogue& epilogue) const {
    let_next_kernel_start();
    wait_for_inputs();
    load_rows<kQueries, kRowBytes, C::kDepth>(query_tile, first_query, config.queries(),
                                              [&](Index row) { return q + config.row_of_q(batch, row); });
    load_keys(0);
    load_values(0);
    RunningSoftmax<C, Score, Weight> softmax(config, score, weight, batch,
                                             first_query + threadIdx.x / 32 * 16);
    const int blocks = softmax.template count_blocks<kQueries>(first_query);
    Sums sums = {};
    _Pragma("unroll 1") for (int block = 0; block < softmax.count_surveyed(blocks); ++block) {
      float scores[kScores] = {};
      softmax.prepare(block);
      Tier::template wait_for_copies<0>();
      multiply_keys(scores);
      __syncthreads();
      load_keys(block + 1 < blocks ? block + 1 : 0);
      Tier::end_group_of_copies();  // in place of the values', which are there already
      softmax.survey(block, scores, sums);
    }
    _Pragma("unroll 1") for (int block = 0; block < blocks; ++block) {
      const bool is_last = block + 1 == blocks;
      float scores[kScores] = {};
      softmax.prepare(block);
      Tier::template wait_for_copies<1>();
      multiply_keys(scores);
      Tier::template wait_for_copies<0>();
      if (!is_last) load_keys(block + 1);
      softmax.weigh(block, scores, sums);
      if constexpr (kSame<Stored, float>) {
        add_floats(scores, sums);
      } else {
        add_halves(scores, sums);
      }
      if (is_last) break;
      __syncthreads();
      load_values(block + 1);
    }
    softmax.finish(epilogue, sums);
  }
};

template <class Config, class Score, class Weight, class Epilogue, class Stored>
TARE_INLINE void ampere_attention(const Config& config, const Score& score, const Weight& weight,
                                  const Epilogue& epilogue, const Stored* q, const Stored* k,
                                  const Stored* v) {
  AmpereAttention<Config, Score, Weight, Epilogue>(config, q, k, v).run(score, weight, epilogue);
}

}  // namespace tare
