// A product of up to 16 rows with constant 16-bit weights, for sm_80 and later. Its time is that of reading
// the weights. A warp takes 8 columns, or a slice of their depth, through a ring in shared memory that is its
// own, and fills that while the kernel before it runs. Of each 32 of the depth a lane has 8 adjacent
// elements, in A and in B.
//
// Config:
//   Stored, kDepth
//   kTiles, kSlices       a block's warps are so many tiles of 8 columns, by so many slices
//   kStages, kStageDepth  a multiple of 64
//   kHasUpperRows         there may be more than 8
//   rows(), columns(), column_of_b(column), a(), row_of_a(), stage_rows(), as in unpacking_gemm.cuh
// Prologue: as there.
// Epilogue: see tile_epilogue.cuh. Its vectors have one or two sums.
#pragma once

#include "arch/warp_mma.cuh"
#include "gemm/staged_rows.cuh"
#include "gemm/weight_columns.cuh"

namespace tare {

template <class Config, class Epilogue>
class Gemv {
  using C = Config;
  using Index = typename C::Index;
  using Stored = typename C::Stored;
  static constexpr int kVectors = C::kStageDepth / 8, kStageBytes = 8 * 16 * kVectors, kCopies = kVectors / 4;
  static constexpr int kSteps = ceil_div(ceil_div(C::kDepth, C::kStageDepth), C::kSlices);
  static constexpr bool kIsWhole = kSteps * C::kSlices * C::kStageDepth == C::kDepth;
  static constexpr int kHalves = C::kHasUpperRows ? 2 : 1, kPacks = 2 / Epilogue::kVectorSize;

  const C& config;
  const unsigned lane = threadIdx.x % 32, warp = threadIdx.x / 32, slice = warp % C::kSlices;
  const unsigned ring = warp * C::kStages * kStageBytes;
  const Index first_column = (Index(blockIdx.x) * C::kTiles + warp / C::kSlices) * 8;
  const Stored* sources[kCopies];

  // Odd columns swap their halves of each 128 bytes, so that neighbours lie in different banks.
  static TARE_INLINE unsigned place_of(unsigned column, unsigned vector) {
    return (column * kVectors + (vector ^ column % 2 * 4)) * 16;
  }
  TARE_INLINE int depth_of(int step) const { return (step * C::kSlices + slice) * C::kStageDepth; }

  TARE_INLINE void start_copies(int step, int stage) const {
    TARE_UNROLL for (int i = 0; i < kCopies; ++i) {
      if (step >= kSteps) break;
      const unsigned column = (lane + 32 * i) / kVectors, vector = (lane + 32 * i) % kVectors;
      const bool is_inside = kIsWhole || depth_of(step) + 8 * vector < C::kDepth;
      Ampere::Copy().start(shared_memory() + ring + stage * kStageBytes + place_of(column, vector),
                           sources[i] + (is_inside ? depth_of(step) + 8 * vector : 0), is_inside ? 16 : 0);
    }
    Ampere::end_group_of_copies();
  }

  TARE_INLINE void load_rows(int step, uint4 (&a)[kCopies][2]) const {
    TARE_UNROLL for (int i = 0; i < kCopies * kHalves; ++i) {
      const int row = lane / 4 + 8 * (i % kHalves), depth = depth_of(step) + i / kHalves * 32 + lane % 4 * 8;
      if (row < config.rows() && (kIsWhole || depth < C::kDepth))
        a[i / kHalves][i % kHalves] =
            *reinterpret_cast<const uint4*>(config.a() + config.row_of_a(0, row) + depth);
    }
  }

  TARE_INLINE void multiply(int stage, const uint4 (&rows)[kCopies][2], float (&sums)[2][4]) const {
    TARE_UNROLL for (int chunk = 0; chunk < kCopies; ++chunk) {
      const uint4 b =
          *shared_array<uint4>(ring + stage * kStageBytes + place_of(lane / 4, 4 * chunk + lane % 4));
      const uint4* a = rows[chunk];
      const unsigned words[4] = {b.x, b.y, b.z, b.w};
      Ampere::multiply<Stored>(sums[0], {a[0].x, a[1].x, a[0].y, a[1].y}, words);
      Ampere::multiply<Stored>(sums[1], {a[0].z, a[1].z, a[0].w, a[1].w}, words + 2);
    }
  }

  // The first slice of each tile gets the sum of all, in order.
  TARE_INLINE void add_slices(float (&sums)[4]) const {
    __syncwarp();
    store_pack(shared_array<float>(ring + lane * 16), sums);
    __syncthreads();
    if (slice > 0) return;
    TARE_UNROLL for (int other = 1; other < C::kSlices; ++other) {
      const auto part =
          load_pack<4>(shared_array<float>(ring + other * C::kStages * kStageBytes + lane * 16));
      TARE_UNROLL for (int i = 0; i < 4; ++i) sums[i] += part[i];
    }
  }

  // Calls visit(half, pack, row, vector) for each of this lane's vectors of the result.
  template <class Visit>
  TARE_INLINE void each_vector(Visit visit) const {
    TARE_UNROLL for (int i = 0; i < kHalves * kPacks; ++i) {
      const Index row = lane / 4 + 8 * (i / kPacks),
                  vector = (first_column / 2 + lane % 4) * kPacks + i % kPacks;
      if (slice == 0 && row < config.rows() && vector * Epilogue::kVectorSize < config.columns())
        visit(i / kPacks, i % kPacks, row, vector);
    }
  }

 public:
  TARE_INLINE Gemv(const C& sizes, const Stored* weights) : config(sizes) {
    TARE_UNROLL for (int i = 0; i < kCopies; ++i) {
      sources[i] = weights + config.column_of_b(least<Index>(first_column + (lane + 32 * i) / kVectors,
                                                             config.columns() - 1));
    }
  }

  // `prepare` waits for the rows, or computes them.
  template <class Prepare>
  TARE_INLINE void run(const Epilogue& epilogue, Prepare prepare) const {
    let_next_kernel_start();
    TARE_UNROLL for (int stage = 0; stage < C::kStages; ++stage) start_copies(stage, stage);
    prepare();
    typename Epilogue::Columns columns[kHalves][kPacks];
    typename Epilogue::Loaded loaded[kHalves][kPacks];
    each_vector([&](int half, int pack, Index row, Index vector) {
      columns[half][pack] = epilogue.load_columns(0, vector);
      loaded[half][pack] = epilogue.load(0, row, vector);
    });
    float sums[2][4] = {};
    _Pragma("unroll 1") for (int step = 0, stage = 0; step < kSteps;
                             ++step, stage = stage + 1 < C::kStages ? stage + 1 : 0) {
      uint4 rows[kCopies][2] = {};
      load_rows(step, rows);
      asm volatile("cp.async.wait_group %0;" ::"n"(C::kStages - 1) : "memory");
      __syncwarp();
      multiply(stage, rows, sums);
      __syncwarp();
      start_copies(step + C::kStages, stage);
    }
    TARE_UNROLL for (int i = 0; i < 4; ++i) sums[0][i] += sums[1][i];
    if constexpr (C::kSlices > 1) add_slices(sums[0]);
    each_vector([&](int half, int pack, Index row, Index vector) {
      constexpr int kVectorSize = Epilogue::kVectorSize;
      float result[kVectorSize];
      TARE_EACH_COMPONENT result[component] = sums[0][2 * half + pack + component];
      epilogue.finish(columns[half][pack], loaded[half][pack], result, 0, row, vector);
    });
  }
};

template <class Config, class Epilogue>
TARE_INLINE void gemv(const Config& config, const Epilogue& epilogue,
                      const typename Config::Stored* weights) {
  Gemv<Config, Epilogue>(config, weights).run(epilogue, [&] {
    wait_for_inputs();
    config.stage_rows();
  });
}

template <class Config, class Prologue, class Epilogue>
TARE_INLINE void gemv(const Config& config, const Prologue& prologue, const Epilogue& epilogue,
                      const typename Config::Stored* weights) {
  Gemv<Config, Epilogue>(config, weights).run(epilogue, [&] { reduce_in_block(prologue); });
}

}  // namespace tare
