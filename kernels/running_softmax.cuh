// What the attention templates share: scores, a softmax that runs over blocks of keys, and the epilogue. A
// warp has 16 queries, and a thread's scores and sums lie as tensor cores leave them.
//
// Config: kKeyBlock, a multiple of 16; kValueDepth; kZeroesNanRows; kZeroesMaskedRows; queries(), keys().
// Score: a body over (batch, query, key) whose finish() replaces each product by its score.
// Epilogue: see tile_epilogue.cuh.
#pragma once

#include "tile_epilogue.cuh"

namespace tare {

template <class Config, class Score>
class RunningSoftmax {
  using C = Config;
  using Index = typename C::Index;
  static constexpr int kScores = C::kKeyBlock / 2, kLanes = Score::kLanes, kPacks = kScores / 2 / kLanes;

  const C& config;
  const Score& score;
  const int batch, own_query;
  float peaks[2] = {minus_infinity(), minus_infinity()}, totals[2] = {};
  typename Score::Columns by_key[kPacks];

  static TARE_INLINE float minus_infinity() { return __uint_as_float(0xFF800000); }

  static TARE_INLINE auto key_of(int block, int pack) {
    return block * C::kKeyBlock + pack * kLanes / 2 * 8 + threadIdx.x % 4 * 2 + pack * kLanes % 2;
  }
  TARE_INLINE Index vector_of(int block, int pack) const {
    return least<Index>(key_of(block, pack) / kLanes, config.keys() / kLanes - 1);
  }

  TARE_INLINE void turn_into_scores(int block, float (&scores)[kScores]) const {
    TARE_UNROLL for (int pack = 0; pack < kPacks; ++pack) {
      const bool is_key = config.keys() % C::kKeyBlock == 0 || key_of(block, pack) < config.keys();
      const Index vector = vector_of(block, pack);
      TARE_UNROLL for (int half = 0; half < 2; ++half) {
        const Index query = least<Index>(own_query + 8 * half, config.queries() - 1);
        const int first = pack * kLanes / 2 * 4 + 2 * half + pack * kLanes % 2;
        float values[kLanes];
        TARE_EACH_LANE values[lane] = scores[first + lane];
        score.finish(by_key[pack], score.load(batch, query, vector), values, batch, query, vector);
        TARE_EACH_LANE scores[first + lane] = is_key ? values[lane] : minus_infinity();
      }
    }
  }

  // Turns one row's scores into weights, and returns the factor by which its earlier sums shrink.
  static TARE_INLINE float weigh_row(float (&scores)[kScores], int half, float& peak, float& total) {
    float new_peak = peak;
    TARE_UNROLL for (int i = 2 * half; i < kScores; i += 4) {
      new_peak = fmaxf(new_peak, fmaxf(scores[i], scores[i + 1]));
    }
    new_peak = fmaxf(new_peak, __shfl_xor_sync(~0u, new_peak, 1));
    new_peak = fmaxf(new_peak, __shfl_xor_sync(~0u, new_peak, 2));
    // Subtracting before scaling keeps a mask of the lowest float finite.
    const float base = new_peak == minus_infinity() ? 0 : new_peak, shrink = quick_exp(peak - base);
    peak = new_peak;
    total *= shrink;
    TARE_UNROLL for (int i = 2 * half; i < kScores; i += 4) {
      scores[i] = quick_exp(unfused_sub(scores[i], base));
      scores[i + 1] = quick_exp(unfused_sub(scores[i + 1], base));
      total += scores[i] + scores[i + 1];
    }
    return shrink;
  }

 public:
  TARE_INLINE RunningSoftmax(const C& sizes, const Score& scorer, int matrix, int first_query_of_warp)
      : config(sizes), score(scorer), batch(matrix), own_query(first_query_of_warp + threadIdx.x % 32 / 4) {}

  TARE_INLINE int blocks() const { return ceil_div(config.keys(), C::kKeyBlock); }

  // Starts the loads that the block's scores need, so that they overlap its products.
  TARE_INLINE void prepare(int block) {
    TARE_UNROLL for (int pack = 0; pack < kPacks; ++pack) {
      by_key[pack] = score.load_columns(batch, vector_of(block, pack));
    }
  }

  // Turns the block's products into weights, and scales the sums so far to match.
  template <int kChunks, int kCount>
  TARE_INLINE void weigh(int block, float (&scores)[kScores], float (&sums)[kChunks][kCount]) {
    turn_into_scores(block, scores);
    TARE_UNROLL for (int half = 0; half < 2; ++half) {
      const float shrink = weigh_row(scores, half, peaks[half], totals[half]);
      if (blocks() == 1) continue;
      TARE_UNROLL for (auto& chunk : sums) {
        TARE_UNROLL for (int i = 2 * half; i < kCount; i += 4) chunk[i] *= shrink, chunk[i + 1] *= shrink;
      }
    }
  }

  template <class Epilogue, int kChunks, int kCount>
  TARE_INLINE void finish(const Epilogue& epilogue, const float (&sums)[kChunks][kCount]) {
    constexpr int kUnits = 2 * ceil_div(C::kValueDepth, 32), kGroups = kCount / 16;
    TileEpilogue<Epilogue, Index, kUnits, 2, 32> finisher(epilogue, batch, own_query, config.queries(), 0,
                                                          C::kValueDepth);
    TARE_UNROLL for (float& total : totals) {
      total += __shfl_xor_sync(~0u, total, 1);
      total += __shfl_xor_sync(~0u, total, 2);
    }
    TARE_UNROLL for (int unit = 0; unit < kUnits; ++unit) {
      float values[8];
      take_unit(sums[unit / 2 / kGroups], unit / 2 % kGroups, unit % 2, values);
      const float total = totals[unit % 2], scale = quick_div(1, total);
      const bool is_zero = (C::kZeroesNanRows && !(total > 0)) || (C::kZeroesMaskedRows && total == 0);
      TARE_UNROLL for (float& value : values) value = is_zero ? 0 : value * scale;
      ColumnRuns<Epilogue>::gather(values);
      finisher.finish(unit, values);
    }
  }
};

}  // namespace tare
