// Attention of a few queries to many keys, for sm_75 and later. Heads that share their keys are more queries
// of one matrix. The blocks of keys go in turn to the kKeySplits thread blocks of a tile of queries, and
// within those to the warps. Each block merges its warps' parts, and merge_attention.cuh those of several
// blocks.
//
// Config: kKeySplits; kRows, the most queries in a tile, up to 16; and what ampere_attention.cuh needs.
#pragma once

#include "attention/partial_softmax.cuh"
#include "attention/running_softmax.cuh"
#include "attention/warp_attention.cuh"

namespace tare {

template <class Config, class Score, class Weight, class Epilogue>
class SplitAttention {
  using C = Config;
  using Index = typename C::Index;
  using Stored = typename C::Stored;
  using Tier = typename C::Tier;
  using Warp = WarpAttention<C>;
  using Partial = PartialSoftmax<C::kValueDepth>;
  static constexpr int kKeys = C::kWarps * C::kKeyBlock, kThreads = 32 * C::kWarps, kRows = C::kRows;

  const C& config;
  const Stored *q, *k, *v;
  const unsigned query_tile = shared_memory(), key_tile = query_tile + 16 * Warp::kRowBytes,
                 value_tile = key_tile + kKeys * Warp::kRowBytes;
  const int split = blockIdx.x % C::kKeySplits, tile = blockIdx.x / C::kKeySplits, warp = threadIdx.x / 32;
  const int each = ceil_div(config.queries(), kRows), batch = tile / each, first_query = tile % each * kRows;

  TARE_INLINE int block_of(int round, int of_warp) const {
    return (round * C::kWarps + of_warp) * C::kKeySplits + split;
  }
  TARE_INLINE Index key_of(int round, unsigned row) const {
    return Index(block_of(round, row / C::kKeyBlock)) * C::kKeyBlock + row % C::kKeyBlock;
  }

  // What is stale in L2 does no harm, so this need not wait for the inputs.
  TARE_INLINE void prefetch_first_round() const {
    for (unsigned row = threadIdx.x; row < kKeys && key_of(0, row) < config.keys(); row += kThreads) {
      TARE_UNROLL for (int i = 0; i < C::kDepth; i += 64 / Warp::kSize)
          prefetch_to_l2(k + config.row_of_k(batch, key_of(0, row)) + i);
      TARE_UNROLL for (int i = 0; i < C::kValueDepth; i += 64 / Warp::kSize)
          prefetch_to_l2(v + config.row_of_v(batch, key_of(0, row)) + i);
    }
  }

  TARE_INLINE void load_keys(int round, Index start, Index end) const {
    Warp::template load_rows<kKeys, Warp::kRowBytes, C::kDepth>(
        key_tile, end, [&](int row) { return start + key_of(round, row); },
        [&](Index row) { return k + config.row_of_k(batch, row); });
    Tier::end_group_of_copies();
  }

  TARE_INLINE void load_values(int round, Index start, Index end) const {
    Warp::template load_rows<kKeys, Warp::kValueRowBytes, C::kValueDepth>(
        value_tile, end, [&](int row) { return start + key_of(round, row); },
        [&](Index row) { return v + config.row_of_v(batch, row); });
    Tier::end_group_of_copies();
  }

  // Calls visit(row, vector) for each vector of the tile's queries.
  template <int kVectors, class Visit>
  TARE_INLINE void each_vector(Visit visit) const {
    const int count = least<Index>(kRows, config.queries() - first_query) * kVectors;
    for (int place = threadIdx.x; place < count; place += kThreads) visit(place / kVectors, place % kVectors);
  }

  TARE_INLINE void finish(const Epilogue& epilogue, const Partial* of_warps) const {
    each_vector<C::kValueDepth / Epilogue::kVectorSize>([&](int row, int vector) {
      finish_query<C::kWarps>(config, epilogue, of_warps + row, kRows, Index(batch), Index(first_query + row),
                              vector);
    });
  }

  TARE_INLINE void merge(const Partial* of_warps, Partial* of_blocks) const {
    each_vector<ceil_div(C::kValueDepth, 4)>([&](int row, int vector) {
      const MergedSoftmax<C::kWarps, 4, C> own(config, of_warps + row, kRows, 4 * vector);
      Partial& part = of_blocks[split * kRows + row];
      store_pack(part.sums + 4 * vector, own.sums);
      if (vector == 0) part.peak = own.peak, part.total = own.total;
    });
  }

 public:
  TARE_INLINE SplitAttention(const C& sizes, const Stored* queries, const Stored* keys, const Stored* values)
      : config(sizes), q(queries), k(keys), v(values) {}

  TARE_INLINE void run(const Score& score, const Weight& weight, const Epilogue& epilogue,
                       void* scratch) const {
    let_next_kernel_start();
    prefetch_first_round();
    wait_for_inputs();
    Warp::template load_rows<16, Warp::kRowBytes, C::kDepth>(
        query_tile, config.queries(), [&](int row) { return first_query + row; },
        [&](Index row) { return q + config.row_of_q(batch, row); });
    RunningSoftmax<C, Score, Weight> softmax(config, score, weight, batch, first_query);
    const auto [first, blocks] = softmax.template find_blocks<16>(first_query);
    const Index start = Index(first) * C::kKeyBlock,
                end = least<Index>(config.keys(), start + Index(blocks) * C::kKeyBlock);
    load_keys(0, start, end);
    load_values(0, start, end);
    typename Warp::Sums sums = {};
    _Pragma("unroll 1") for (int round = 0;; ++round) {
      const int block = block_of(round, warp);
      const bool is_last = block_of(round + 1, 0) >= blocks, has_keys = block < blocks;
      float scores[Warp::kScores] = {};
      if (has_keys) softmax.prepare(block);
      Tier::template wait_for_copies<1>();
      if (has_keys) Warp::multiply_keys(query_tile, key_tile + warp * C::kKeyBlock * Warp::kRowBytes, scores);
      if (has_keys) softmax.weigh(block, scores, sums);
      Tier::template wait_for_copies<0>();
      if (!is_last) load_keys(round + 1, start, end);
      if (has_keys) Warp::add_values(value_tile + warp * C::kKeyBlock * Warp::kValueRowBytes, scores, sums);
      __syncthreads();
      if (is_last) break;
      load_values(round + 1, start, end);
    }
    Partial* const of_warps = shared_array<Partial>();
    softmax.store(of_warps + warp * kRows, sums);
    __syncthreads();
    if constexpr (C::kKeySplits == 1) return finish(epilogue, of_warps);
    merge(of_warps, static_cast<Partial*>(scratch) + Int64(tile) * C::kKeySplits * kRows);
  }
};

template <class Config, class Score, class Weight, class Epilogue, class Stored>
TARE_INLINE void split_attention(const Config& config, const Score& score, const Weight& weight,
                                 const Epilogue& epilogue, const Stored* q, const Stored* k, const Stored* v,
                                 void* scratch = nullptr) {
  SplitAttention<Config, Score, Weight, Epilogue>(config, q, k, v).run(score, weight, epilogue, scratch);
}

}  // namespace tare
