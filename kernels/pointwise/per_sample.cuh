// Small nodes in a row, each of which needs only its own sample of the ones before, for GPUs with clusters. A
// cluster takes one sample through them all. What passes between them lies in every block's shared memory if
// it is small, and else in global memory.
//
// Config: kThreads; kBlocks, of a cluster.
// Stages: a Reduce's body as in reduce.cuh, or another's as in tile_epilogue.cuh, and
//   kKind
//   kSharers    the blocks that share out its work. With 1, each does it all, and stores only for itself
//   kSentBytes  that each block is sent of its results, counted on the barrier at kBarrierAt
//   kWait       for what the later stages wait besides
//   count()     of a Map's vectors or a Reduce's rows, in one sample
//   kRepeats    a Map's vectors that a thread loads at once
// A Product has one row for each sample, and
//   Weight, kDepth, kColumns
//   kLanes                   that share a column
//   kRowAt, kWeightsAt       in shared memory, for the row and this block's weights
//   kPitch                   of those weights, in vectors of 16 bytes
//   element(sample, k), weights_of(column)
#pragma once

#include "arch/hopper_copy.cuh"
#include "arch/warp_mma.cuh"
#include "gemm/weight_columns.cuh"
#include "pointwise/reduce.cuh"

namespace tare {

enum class StageKind { Map, Reduce, Product };
enum class StageWait { Nothing, Block, Cluster };

TARE_INLINE Barrier barrier_at(int offset) { return {shared_memory() + offset}; }

template <class Config, class Body>
struct SampleShare {
  using Index = typename Config::Index;
  const Body& body;
  const Index sample = blockIdx.x / Config::kBlocks;
  const unsigned rank = blockIdx.x % Body::kSharers;

  TARE_INLINE Index share() const { return ceil_div(body.count(), Body::kSharers); }
  TARE_INLINE Index first() const { return sample * body.count() + Index(rank) * share(); }
  TARE_INLINE Index end() const { return least<Index>(first() + share(), (sample + 1) * body.count()); }
};

template <class Config, class Body, StageKind = Body::kKind>
struct SampleStage : SampleShare<Config, Body> {
  using Index = typename Config::Index;

  TARE_INLINE void run() const {
    const Body& body = this->body;
    const Index end = this->end();
    const auto columns = body.load_columns(0, 0);
    _Pragma("unroll 1") for (Index first = this->first() + threadIdx.x; first < end;
                             first += Body::kRepeats * Config::kThreads) {
      typename Body::Loaded loaded[Body::kRepeats];
      TARE_UNROLL for (int i = 0; i < Body::kRepeats; ++i) loaded[i] =
          body.load(0, least<Index>(first + i * Config::kThreads, end - 1), 0);
      TARE_UNROLL for (int i = 0; i < Body::kRepeats; ++i) {
        const Index vector = first + i * Config::kThreads;
        float no_result[Body::kVectorSize];
        if (vector < end) body.finish(columns, loaded[i], no_result, 0, vector, 0);
      }
    }
  }
};

template <class Config, class Body>
struct SampleStage<Config, Body, StageKind::Reduce> : SampleShare<Config, Body> {
  TARE_INLINE void run() const {
    constexpr int kRows = Row<typename Body::Config>::kRowsInBlock;
    const auto end = this->end();
    _Pragma("unroll 1") for (auto first = this->first(); first < end; first += kRows) {
      reduce_rows(this->body, first, end);
      if (first + kRows < end) __syncthreads();
    }
  }
};

// Its constructor starts to load its constants.
template <class Config, class Body>
struct SampleStage<Config, Body, StageKind::Product> {
  using Weight = typename Body::Weight;
  static constexpr int kVectorSize = 16 / sizeof(Weight), kVectors = ceil_div(Body::kDepth, kVectorSize),
                       kOwn = ceil_div(Body::kColumns, Body::kSharers),
                       kAtOnce = Config::kThreads / Body::kLanes, kRounds = ceil_div(kOwn, kAtOnce);
  const Body& body;
  const int sample = blockIdx.x / Config::kBlocks, first = blockIdx.x % Body::kSharers * kOwn,
            count = least(kOwn, Body::kColumns - first), lane = threadIdx.x % Body::kLanes;
  typename Body::Columns constants[kRounds];

  TARE_INLINE static int place_in(int round) { return round * kAtOnce + threadIdx.x / Body::kLanes; }
  TARE_INLINE int column_in(int round) const { return least(first + place_in(round), Body::kColumns - 1); }

  TARE_INLINE SampleStage(const Body& given) : body(given) {
    for (int i = threadIdx.x; i < count * kVectors; i += Config::kThreads) {
      const unsigned place = unsigned(i) / kVectors, vector = unsigned(i) % kVectors;
      Ampere::Copy().start(shared_memory() + Body::kWeightsAt + (place * Body::kPitch + vector) * 16,
                           body.weights_of(first + place) + vector * kVectorSize, 16);
    }
    Ampere::end_group_of_copies();
    if constexpr (Body::kColumnsAreConstant) {
      TARE_UNROLL for (int round = 0; round < kRounds; ++round) constants[round] =
          body.load_columns(0, column_in(round));
    }
  }

  TARE_INLINE void run() const {
    Weight* const row = shared_array<Weight>(Body::kRowAt);
    TARE_UNROLL for (int start = 0; start < kVectors * kVectorSize; start += Config::kThreads) {
      const int k = start + threadIdx.x;
      if (k < kVectors * kVectorSize) row[k] = narrow<Weight>(k < Body::kDepth ? body.element(sample, k) : 0);
    }
    Ampere::wait_for_copies<0>();
    TARE_UNROLL for (int round = 0; round < kRounds; ++round) {
      const bool is_real = place_in(round) < count;
      const Weight* weights =
          shared_array<Weight>(Body::kWeightsAt) + place_in(round) * (Body::kPitch * kVectorSize);
      float sums[2] = {};
      _Pragma("unroll 4") for (int start = 0; start < kVectors; start += Body::kLanes) {
        if (!is_real || start + lane >= kVectors) break;
        const auto left = load_pack<kVectorSize>(row + (start + lane) * kVectorSize);
        const auto right = load_pack<kVectorSize>(weights + (start + lane) * kVectorSize);
        TARE_EACH_COMPONENT sums[component % 2] += left[component] * right[component];
      }
      float sum[1] = {sums[0] + sums[1]};
      TARE_UNROLL for (int distance = 1; distance < Body::kLanes; distance *= 2) sum[0] +=
          __shfl_xor_sync(~0u, sum[0], distance);
      if (!is_real || lane != 0) continue;
      const int column = column_in(round);
      body.finish(Body::kColumnsAreConstant ? constants[round] : body.load_columns(0, column),
                  body.load(0, sample, column), sum, 0, sample, column);
    }
  }
};

template <class Body>
TARE_INLINE void expect_results() {
  if constexpr (Body::kSentBytes > 0) {
    barrier_at(Body::kBarrierAt).init(1);
    barrier_at(Body::kBarrierAt).arrive_and_expect(Body::kSentBytes);
  }
}

// A cluster's barrier that orders memory takes as long as a launch, so small results are sent instead.
template <class Body>
TARE_INLINE void await_results() {
  if constexpr (Body::kWait == StageWait::Block) __syncthreads();
  if constexpr (Body::kWait == StageWait::Cluster) cluster_sync_memory();
  if constexpr (Body::kSentBytes > 0) barrier_at(Body::kBarrierAt).wait(0);
}

template <class Config, class... Bodies>
TARE_INLINE void run_stages(const SampleStage<Config, Bodies>&... stages) {
  if constexpr (Config::kBlocks > 1) {
    if (threadIdx.x == 0) (expect_results<Bodies>(), ...), publish_barriers();
    __syncthreads();
    cluster_sync();
  }
  wait_for_inputs();
  ((stages.run(), await_results<Bodies>()), ...);
}

template <class Config, class... Bodies>
TARE_INLINE void per_sample(const Config&, const Bodies&... bodies) {
  let_next_kernel_start();
  run_stages<Config, Bodies...>({bodies}...);
}

}  // namespace tare
