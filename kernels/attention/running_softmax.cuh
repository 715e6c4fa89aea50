// What the attention templates share: scores, a softmax that runs over blocks of keys, and the epilogue. A
// warp has 16 queries, and a thread's scores and sums lie as tensor cores leave them.
//
// Config: kKeyBlock, a multiple of 16; kValueDepth; kZeroesNanRows; kZeroesMaskedRows; queries(), keys().
//   to_power()   log2(e) times a positive factor of every score, which Score leaves out
//   kLoadsEarly  there are registers to hold all of a block's loads while its products run
//   kSkipsKeys   key_spans(batch, query) gives the row's KeySpan
//   kHasClearKeys  in a clear span, a key's score is its product times clear_factor()
//   kQuantizes   Weight quantises the softmax's results. It needs their total, so keys that fill several
//                blocks take two passes, of which the first only finds that
// Score: a body over (batch, query, pair of keys) whose finish() replaces each product by its score.
// Weight: a body with no loads, whose finish() replaces one result of the softmax.
// Epilogue: see tile_epilogue.cuh.
#pragma once

#include "attention/key_spans.cuh"
#include "gemm/tile_epilogue.cuh"

namespace tare {

struct QueryTile {
  int batch, query;
};

// The tile that comes `number`th of `count`. Under a causal mask the last queries take longest, so they go
// first, for as many matrices at a time as stay in L2.
template <int kQueries, class Config>
TARE_INLINE QueryTile locate_queries(const Config& config, unsigned number, unsigned count) {
  const unsigned each = ceil_div(config.queries(), kQueries);
  if constexpr (Config::kSkipsKeys) {
    constexpr unsigned kSection = 16;
    const unsigned first = number / each / kSection * kSection, place = number - first * each,
                   matrices = least(kSection, count / each - first);
    return {static_cast<int>(first + place % matrices),
            static_cast<int>((each - 1 - place / matrices) * kQueries)};
  } else {
    const unsigned place = in_order(config, number, count);
    return {static_cast<int>(place / each), static_cast<int>(place % each * kQueries)};
  }
}

// Blocks of keys.
struct BlockRange {
  int first, count;
};

template <class Config, class Score, class Weight>
class RunningSoftmax {
  using C = Config;
  using Index = typename C::Index;
  static constexpr int kScores = C::kKeyBlock / 2, kVectorSize = 2, kPacks = kScores / 2 / kVectorSize;
  static constexpr float kSlack = C::kQuantizes ? 0 : 6;

  const C& config;
  const Score& score;
  const Weight& weight;
  const int batch, own_query;
  float peaks[2] = {minus_infinity(), minus_infinity()}, totals[2] = {}, inverses[2] = {}, shrinks[2] = {};
  int first_block = 0;                          // the calls below count from it
  KeySpan own_spans[2] = {}, shared_span = {};  // of this thread's rows, and what all the warp's rows have
  typename Score::Columns by_key[kPacks];
  typename Score::Loaded by_query[kPacks][2];

  static TARE_INLINE float minus_infinity() { return __uint_as_float(0xFF800000); }
  static TARE_INLINE float base_of(float peak) { return peak == minus_infinity() ? 0 : peak; }

  TARE_INLINE Index key_of(int block, int column) const {
    return Index(first_block + block) * C::kKeyBlock + column / 2 * 8 + threadIdx.x % 4 * 2 + column % 2;
  }
  TARE_INLINE Index vector_of(int block, int pack) const {
    const Index vector = key_of(block, pack * kVectorSize) / unsigned{kVectorSize};
    return config.keys() % C::kKeyBlock == 0 ? vector
                                             : least<Index>(vector, (config.keys() - 1) / kVectorSize);
  }
  TARE_INLINE Index row_of(int query) const { return least<Index>(query, config.queries() - 1); }

  // A warp whose spans are clear leaves their factor out of its scores too.
  TARE_INLINE float left_out() const { return shared_span.is_clear ? config.clear_factor() : 1; }
  TARE_INLINE float to_power() const { return left_out() * config.to_power(); }

  TARE_INLINE KeySpan span_of(int query) const { return KeySpan::of(config.key_spans(batch, row_of(query))); }

  TARE_INLINE void turn_into_clear_scores(int block, float (&scores)[kScores]) const {
    const int start = (first_block + block) * C::kKeyBlock;
    if (start >= shared_span.first && start + C::kKeyBlock <= shared_span.end) return;
    TARE_UNROLL for (int i = 0; i < kScores; ++i) {
      const KeySpan& span = own_spans[i / 2 % 2];
      const int own_start = key_of(block, 0), offset = i / 4 * 8 + i % 2;
      if (offset < span.first - own_start || offset >= span.end - own_start) scores[i] = minus_infinity();
    }
  }

  TARE_INLINE void turn_into_scores(int block, float (&scores)[kScores]) const {
    if (shared_span.is_clear) return turn_into_clear_scores(block, scores);
    TARE_UNROLL for (int pack = 0; pack < kPacks; ++pack) {
      const Index vector = vector_of(block, pack);
      TARE_UNROLL for (int half = 0; half < 2; ++half) {
        const Index query = row_of(own_query + 8 * half);
        const int first = 4 * pack + 2 * half;
        float values[kVectorSize];
        TARE_EACH_COMPONENT values[component] = scores[first + component];
        score.finish(by_key[pack], C::kLoadsEarly ? by_query[pack][half] : score.load(batch, query, vector),
                     values, batch, query, vector);
        TARE_EACH_COMPONENT scores[first + component] = values[component];
      }
    }
  }

  TARE_INLINE void drop_keys_past_the_end(int block, float (&scores)[kScores]) const {
    if (config.keys() % C::kKeyBlock == 0 || Index(first_block + block + 1) * C::kKeyBlock <= config.keys())
      return;
    TARE_UNROLL for (int i = 0; i < kScores; ++i) {
      if (key_of(block, i / 4 * 2 + i % 2) >= config.keys()) scores[i] = minus_infinity();
    }
  }

  // Returns the factor by which the row's earlier sums shrink, and what to take from its scores. A peak that
  // would rise only a little stays, so that most blocks leave the sums alone. Weights then reach 2^kSlack.
  TARE_INLINE float raise_peak(const float (&scores)[kScores], int half, float& base) {
    float peak = peaks[half];
    TARE_UNROLL for (int i = 2 * half; i < kScores; i += 4) peak =
        fmaxf(peak, fmaxf(scores[i], scores[i + 1]));
    peak = fmaxf(peak, __shfl_xor_sync(~0u, peak, 1));
    peak = fmaxf(peak, __shfl_xor_sync(~0u, peak, 2));
    const float rise = (peak - peaks[half]) * to_power();
    const bool rises = config.keys() <= C::kKeyBlock || rise > kSlack;
    peaks[half] = rises ? peak : peaks[half];
    base = base_of(peaks[half]);
    return rises ? exp2_quick(-rise) : 1;
  }

  // One fused multiply-add gives each power, unless a base is so large that scaling it would lose digits, or
  // overflow, as a mask of the lowest float would.
  TARE_INLINE void turn_into_weights(float (&scores)[kScores], float (&bases)[2]) {
    if (fmaxf(fabsf(bases[0]), fabsf(bases[1])) * to_power() > 512) {
      TARE_UNROLL for (int i = 0; i < kScores; ++i) scores[i] = unfused_sub(scores[i], bases[i / 2 % 2]);
      bases[0] = bases[1] = 0;
    }
    TARE_UNROLL for (int i = 0; i < kScores; ++i) {
      scores[i] = exp2_quick(fmaf(scores[i], to_power(), -bases[i / 2 % 2] * to_power()));
      if (i % 2 == 1) totals[i / 2 % 2] += scores[i - 1] + scores[i];
    }
  }

  TARE_INLINE float total_of(int half) const {
    const float total = totals[half] + __shfl_xor_sync(~0u, totals[half], 1);
    return total + __shfl_xor_sync(~0u, total, 2);
  }

  TARE_INLINE void quantize(float (&scores)[kScores]) const {
    TARE_UNROLL for (int i = 0; i < kScores; ++i) {
      float share[1] = {scores[i] * inverses[i / 2 % 2]};
      weight.finish({}, {}, share, 0, 0, 0);
      scores[i] = share[0];
    }
  }

 public:
  TARE_INLINE RunningSoftmax(const C& sizes, const Score& scorer, const Weight& quantizer, int matrix,
                             int first_query_of_warp)
      : config(sizes),
        score(scorer),
        weight(quantizer),
        batch(matrix),
        own_query(first_query_of_warp + threadIdx.x % 32 / 4) {}

  // The blocks that some of these queries need: at least one, if there are any keys. It comes before the
  // other calls.
  template <int kQueries>
  TARE_INLINE BlockRange find_blocks(int first_query) {
    if constexpr (C::kSkipsKeys) {
      KeySpan all = span_of(first_query + threadIdx.x % least(kQueries, 32));
      TARE_UNROLL for (int i = 32; i < kQueries; i += 32) {
        const KeySpan other = span_of(first_query + i + threadIdx.x % 32);
        all = {most(all.end, other.end), least(all.first, other.first)};
      }
      if constexpr (C::kHasClearKeys) {
        const auto &upper = own_spans[0] = span_of(own_query), &lower = own_spans[1] = span_of(own_query + 8);
        shared_span = {least_in_warp(least(upper.end, lower.end)),
                       most_in_warp(most(upper.first, lower.first)),
                       least_in_warp(upper.is_clear && lower.is_clear) != 0};
      }
      // The spans are checked, since a tuner makes them up.
      const int end = ceil_div(most(1, least<int>(most_in_warp(all.end), config.keys())), C::kKeyBlock);
      first_block = least(least_in_warp(all.first) / C::kKeyBlock, end - 1);
      return {first_block, end - first_block};
    } else {
      return {0, static_cast<int>(ceil_div(config.keys(), C::kKeyBlock))};
    }
  }

  // Starts the loads that the block's scores need, so that they overlap the products.
  TARE_INLINE void prepare(int block) {
    if (shared_span.is_clear) return;
    TARE_UNROLL for (int pack = 0; pack < kPacks; ++pack) {
      by_key[pack] = score.load_columns(batch, vector_of(block, pack));
      TARE_UNROLL for (int half = 0; half < (C::kLoadsEarly ? 2 : 0); ++half) {
        by_query[pack][half] = score.load(batch, row_of(own_query + 8 * half), vector_of(block, pack));
      }
    }
  }

  // Of so many blocks, how many are taken in a first pass.
  TARE_INLINE int count_surveyed(int blocks) const {
    return C::kQuantizes && config.keys() > C::kKeyBlock ? blocks : 0;
  }

  // Takes the block into the rows' peaks and totals. Its products become weights that are not yet divided by
  // the totals. The sums so far must then be given to shrink().
  TARE_INLINE void survey(int block, float (&scores)[kScores]) {
    turn_into_scores(block, scores);
    drop_keys_past_the_end(block, scores);
    float bases[2];
    TARE_UNROLL for (int half = 0; half < 2; ++half) {
      shrinks[half] = raise_peak(scores, half, bases[half]);
      if (config.keys() > C::kKeyBlock) totals[half] *= shrinks[half];
    }
    turn_into_weights(scores, bases);
  }

  template <int kChunks, int kCount>
  TARE_INLINE void shrink(float (&sums)[kChunks][kCount]) const {
    if (C::kQuantizes || config.keys() <= C::kKeyBlock || (shrinks[0] == 1 && shrinks[1] == 1)) return;
    TARE_UNROLL for (auto& chunk : sums) {
      TARE_UNROLL for (int i = 0; i < kCount; ++i) chunk[i] *= shrinks[i / 2 % 2];
    }
  }

  // Turns the block's products into what multiplies the values.
  template <int kChunks, int kCount>
  TARE_INLINE void weigh(int block, float (&scores)[kScores], float (&sums)[kChunks][kCount]) {
    const bool has_one_pass = count_surveyed(1) == 0;
    if (has_one_pass) survey(block, scores), shrink(sums);
    if constexpr (C::kQuantizes) {
      if (block == 0) inverses[0] = quick_div(1, total_of(0)), inverses[1] = quick_div(1, total_of(1));
      if (!has_one_pass) {
        turn_into_scores(block, scores);
        drop_keys_past_the_end(block, scores);
        float bases[2] = {base_of(peaks[0]), base_of(peaks[1])};
        turn_into_weights(scores, bases);
      }
      quantize(scores);
    }
  }

  // Writes what partial_softmax.cuh describes, for each of the warp's queries that there is.
  template <class Partial, int kCount>
  TARE_INLINE void store(Partial* rows, const float (&sums)[1][kCount]) const {
    TARE_UNROLL for (int half = 0; half < 2; ++half) {
      const float total = total_of(half);
      if (own_query + 8 * half >= config.queries()) continue;
      Partial& row = rows[threadIdx.x % 32 / 4 + 8 * half];
      if (threadIdx.x % 4 == 0) row.peak = peaks[half] * left_out(), row.total = total;
      TARE_UNROLL for (int i = 2 * half; i < ceil_div(C::kValueDepth, 8) * 4; i += 4) {
        const float pair[2] = {sums[0][i], sums[0][i + 1]};
        store_pack(row.sums + i / 4 * 8 + threadIdx.x % 4 * 2, pair);
      }
    }
  }

  template <class Epilogue, int kChunks, int kCount>
  TARE_INLINE void finish(const Epilogue& epilogue, const float (&sums)[kChunks][kCount]) {
    constexpr int kUnits = 2 * ceil_div(C::kValueDepth, 32), kGroups = kCount / 16;
    TileEpilogue<Epilogue, Index, kUnits, 2, 32> finisher(epilogue, batch, own_query, config.queries(), 0,
                                                          C::kValueDepth);
    TARE_UNROLL for (int half = 0; half < 2; ++half) totals[half] = total_of(half);
    TARE_UNROLL for (int unit = 0; unit < kUnits; ++unit) {
      float values[8];
      take_unit(sums[unit / 2 / kGroups], unit / 2 % kGroups, unit % 2, values);
      const float total = totals[unit % 2], scale = C::kQuantizes ? 1 : quick_div(1, total);
      const bool is_zero = (C::kZeroesNanRows && !(total > 0)) || (C::kZeroesMaskedRows && total == 0);
      TARE_UNROLL for (float& value : values) value = is_zero ? 0 : value * scale;
      ColumnRuns<Epilogue>::gather(values);
      finisher.finish(unit, values);
    }
  }
};

}  // namespace tare
