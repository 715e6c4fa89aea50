// Attention on 16-bit floats, for sm_90a. Each warpgroup takes 64 queries through the keys a block at a
// time, with a running softmax, so the scores never leave its registers.
//
// Config: Stored; kStages; kDepth; tiles(), of queries in all; matrix_q(batch), matrix_k(batch),
//   matrix_v(batch); and what running_softmax.cuh needs.
//   kWarpgroups           the warpgroups of a block, which share its keys and values
//   kStreamsQueries  the keys are one block, and the blocks, however many, each take a run of tiles
#pragma once

#include "arch/hopper_copy.cuh"
#include "arch/hopper_mma.cuh"
#include "attention/running_softmax.cuh"

namespace tare {

template <class Config, class Score, class Weight, class Epilogue>
class HopperAttention {
  using C = Config;
  using Stored = typename C::Stored;
  // Tiles are split into chunks 64 elements wide. TMA fills what lies beyond the tensor with zeros.
  static constexpr int kChunks = ceil_div(C::kDepth, 64), kValueChunks = ceil_div(C::kValueDepth, 64);
  static constexpr int kQueries = 64 * C::kWarpgroups, kQueryChunkBytes = kQueries * 128,
                       kChunkBytes = C::kKeyBlock * 128;
  static constexpr int kStageBytes = (kChunks + kValueChunks) * kChunkBytes, kScores = C::kKeyBlock / 2;

  const C& config;
  const TensorMap &q, &k, &v;
  const unsigned query_tile = aligned_shared_memory(), ring = query_tile + kChunks * kQueryChunkBytes;
  const Barrier queries_ready{ring + C::kStages * kStageBytes}, keys_ready = queries_ready[1],
                                                                values_ready = keys_ready[C::kStages];
  const unsigned finished_warps = values_ready[C::kStages].address;  // a count for each stage
  const int warp = uniform_warp_index();

  TARE_INLINE QueryTile locate(unsigned number) const {
    return locate_queries<kQueries>(config, number, config.tiles());
  }

  TARE_INLINE void load_queries(const QueryTile& tile) const {
    queries_ready.arrive_and_expect(kChunks * kQueryChunkBytes);
    TARE_UNROLL for (int i = 0; i < kChunks; ++i) {
      load_tile(query_tile + i * kQueryChunkBytes, q, queries_ready, 64 * i, tile.query,
                config.matrix_q(tile.batch));
    }
  }

  // `load` counts the loads of keys so far, and so gives their stage and its parity.
  TARE_INLINE void load_keys(int batch, unsigned block, unsigned load = 0) const {
    const int stage = load % C::kStages;
    keys_ready[stage].arrive_and_expect(kChunks * kChunkBytes);
    TARE_UNROLL for (int i = 0; i < kChunks; ++i) {
      load_tile(ring + stage * kStageBytes + i * kChunkBytes, k, keys_ready[stage], 64 * i,
                block * C::kKeyBlock, config.matrix_k(batch));
    }
  }

  TARE_INLINE void load_values(int batch, unsigned block, unsigned load = 0) const {
    const int stage = load % C::kStages;
    values_ready[stage].arrive_and_expect(kValueChunks * kChunkBytes);
    TARE_UNROLL for (int i = 0; i < kValueChunks; ++i) {
      load_tile(ring + stage * kStageBytes + (kChunks + i) * kChunkBytes, v, values_ready[stage], 64 * i,
                block * C::kKeyBlock, config.matrix_v(batch));
    }
  }

  // Has one thread start loads, once every warp is done with what they overwrite.
  template <class Loads>
  static TARE_INLINE void refill(const Loads& loads) {
    __syncthreads();
    if (threadIdx.x == 0) loads();
    __syncwarp();
  }

  TARE_INLINE void start_loads(const QueryTile& tile, bool starts_at_first_key = true) const {
    if (threadIdx.x == 0) {
      prefetch_map(q), prefetch_map(k), prefetch_map(v);
      TARE_UNROLL for (int i = 0; i < 1 + 2 * C::kStages; ++i) queries_ready[i].init(1);
      TARE_UNROLL for (int stage = 0; stage < C::kStages; ++stage) clear_count(finished_warps + 4 * stage);
      publish_barriers();
    }
    __syncthreads();
    wait_for_inputs();
    if (threadIdx.x == 0) {
      load_queries(tile);
      if (starts_at_first_key && config.keys() > 0) load_keys(tile.batch, 0), load_values(tile.batch, 0);
    }
    __syncwarp();
  }

  TARE_INLINE void multiply_keys(unsigned load, float (&scores)[kScores]) const {
    const unsigned keys = ring + load % C::kStages * kStageBytes;
    const UInt64 left = describe_tile<128>(query_tile + (C::kWarpgroups > 1 ? warp / 4 * 64 * 128 : 0)),
                 right = describe_tile<128>(keys);
    keys_ready[load % C::kStages].wait(load / C::kStages & 1);
    pin(scores);
    begin_multiplies();
    TARE_UNROLL for (int i = 0; i < ceil_div(C::kDepth, 16); ++i) {
      multiply<Stored>(scores, move_tile(left, i / 4 * kQueryChunkBytes + i % 4 * 32),
                       move_tile(right, i / 4 * kChunkBytes + i % 4 * 32));
    }
    end_multiplies<0>();
    pin(scores);
  }

  template <class Work>
  TARE_INLINE void add_values(unsigned load, const float (&weights)[kScores], float (&sums)[kValueChunks][32],
                              const Work& meanwhile) const {
    unsigned held[C::kKeyBlock / 16][4];
    TARE_UNROLL for (int i = 0; i < kScores / 2; ++i) {
      held[i / 4][i % 4] = narrow_pair<Stored>(weights[2 * i], weights[2 * i + 1]);
      asm volatile("" : "+r"(held[i / 4][i % 4])::"memory");
    }
    meanwhile();
    const UInt64 values = describe_tile<128>(ring + load % C::kStages * kStageBytes + kChunks * kChunkBytes);
    values_ready[load % C::kStages].wait(load / C::kStages & 1);
    TARE_UNROLL for (auto& chunk : sums) pin(chunk);
    begin_multiplies();
    TARE_UNROLL for (int i = 0; i < C::kKeyBlock / 16; ++i) {
      TARE_UNROLL for (int chunk = 0; chunk < kValueChunks; ++chunk) {
        multiply_held<Stored>(sums[chunk], held[i], move_tile(values, chunk * kChunkBytes + i * 16 * 128));
      }
    }
    end_multiplies<0>();
    TARE_UNROLL for (auto& chunk : sums) pin(chunk);
  }

  TARE_INLINE void stream_keys(const Score& score, const Weight& weight, const Epilogue& epilogue) const {
    const QueryTile tile = locate(blockIdx.x);
    start_loads(tile, !C::kSkipsKeys);
    RunningSoftmax<C, Score, Weight> softmax(config, score, weight, tile.batch, tile.query + warp * 16);
    const BlockRange range = softmax.template find_blocks<kQueries>(tile.query);
    const int blocks = range.count;
    const int surveyed = softmax.count_surveyed(blocks), loads = surveyed + blocks;
    const auto start_load = [&](int load) {
      const int block = range.first + (load < surveyed ? load : load - surveyed);
      load_keys(tile.batch, block, load), load_values(tile.batch, block, load);
    };
    // No warp waits for another, so that one warpgroup's softmax overlaps another's products.
    const auto free_stage = [&](int load) {
      if (load + C::kStages >= loads) return;
      if (threadIdx.x % 32 == 0 &&
          is_last_to_count(finished_warps + 4 * (unsigned(load) % C::kStages), 4 * C::kWarpgroups))
        start_load(load + C::kStages);
      __syncwarp();
    };
    if (threadIdx.x == 0) {
      for (int load = C::kSkipsKeys ? 0 : 1; load < least(C::kStages, loads); ++load) start_load(load);
    }
    __syncwarp();
    if (blocks > 0) softmax.prepare(0);
    queries_ready.wait(0);
    float sums[kValueChunks][32] = {};
    _Pragma("unroll 1") for (int block = 0; block < surveyed; ++block) {
      float scores[kScores] = {};
      multiply_keys(block, scores);
      values_ready[block % C::kStages].wait(block / C::kStages & 1);
      free_stage(block);
      softmax.survey(block, scores);
      softmax.prepare(block + 1 < blocks ? block + 1 : 0);
    }
    _Pragma("unroll 1") for (int block = 0; block < blocks; ++block) {
      float scores[kScores] = {};
      multiply_keys(surveyed + block, scores);
      softmax.weigh(block, scores, sums);
      add_values(surveyed + block, scores, sums, [&] { softmax.prepare(least(block + 1, blocks - 1)); });
      free_stage(surveyed + block);
    }
    softmax.finish(epilogue, sums);
  }

  // The keys and values stay for all the tiles of their matrix, and each load overlaps the tile before it.
  TARE_INLINE void stream_queries(const Score& score, const Weight& weight, const Epilogue& epilogue) const {
    const int each = (static_cast<unsigned>(config.tiles()) + gridDim.x - 1) / gridDim.x,
              first = blockIdx.x * each, count = least<int>(each, config.tiles() - first);
    if (count <= 0) return;
    QueryTile tile = locate(first);
    start_loads(tile);
    int load = 0;
    _Pragma("unroll 1") for (int i = 0; i < count; ++i) {
      const QueryTile next = locate(first + least(i + 1, count - 1));
      const bool has_new_keys = next.batch != tile.batch;
      RunningSoftmax<C, Score, Weight> softmax(config, score, weight, tile.batch, tile.query + warp * 16);
      float scores[kScores] = {}, sums[kValueChunks][32] = {};
      softmax.prepare(0);
      queries_ready.wait(i & 1);
      multiply_keys(load, scores);
      if (i + 1 < count) {
        refill([&] {
          load_queries(next);
          if (has_new_keys) load_keys(next.batch, 0);
        });
      }
      softmax.weigh(0, scores, sums);
      add_values(load, scores, sums, [] {});
      if (has_new_keys) refill([&] { load_values(next.batch, 0); });
      softmax.finish(epilogue, sums);
      tile = next, load += has_new_keys;
    }
  }

 public:
  TARE_INLINE HopperAttention(const C& sizes, const TensorMap& map_q, const TensorMap& map_k,
                              const TensorMap& map_v)
      : config(sizes), q(map_q), k(map_k), v(map_v) {}

  TARE_INLINE void run(const Score& score, const Weight& weight, const Epilogue& epilogue) const {
    let_next_kernel_start();
    if constexpr (C::kStreamsQueries) {
      stream_queries(score, weight, epilogue);
    } else {
      stream_keys(score, weight, epilogue);
    }
  }
};

template <class Config, class Score, class Weight, class Epilogue>
TARE_INLINE void hopper_attention(const Config& config, const Score& score, const Weight& weight,
                                  const Epilogue& epilogue, const TensorMap& q, const TensorMap& k,
                                  const TensorMap& v) {
  HopperAttention<Config, Score, Weight, Epilogue>(config, q, k, v).run(score, weight, epilogue);
}

}  // namespace tare
