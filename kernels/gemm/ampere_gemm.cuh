// A matrix product or an implicit-GEMM convolution of any rank, for sm_75 and
// later. A block takes one tile, through a ring of stages in shared memory. The depth is counted in
// vectors of 16 bytes: a window's taps in order, each with its channels rounded up to whole vectors.
//
// Config:
//   Tier                        Ampere, or Turing, which has two stages
//   Stored                      A's type: 8-bit integers, E4M3, Half, BFloat or float. An integer B is signed
//   kSplits                     floats are split, and not rounded: see split_tf32.cuh
//   kWarpsM, kWarpsN            warps along the rows and the columns
//   kRowBlocks, kColumnGroups   of 16 rows and 32 columns, in each warp
//   kSlices                     copies of those warps, which each take a part of every stage's depth
//   kSliceBytes, kStages
//   kBand                       see tile_order.cuh
//   kSpareRegisters             for the epilogue's loads. With kLoadsEarly, they start before the product
//   kPacksDown                  see tile_epilogue.cuh
//   kPackedB                    B is weights, laid out by pack_weights()
//   kChecked                    the axes along which a window may leave the image
//   batches(), rows(), columns(), vectors(), bytes_in(vector), extents()
//   row_of_a(batch, row), depth_of_a(vector), column_of_b(batch, column), depth_of_b(vector)
#pragma once

#include "arch/warp_mma.cuh"
#include "gemm/tile_epilogue.cuh"
#include "gemm/tile_order.cuh"

namespace tare {

// An offset in elements, and the coordinates that are checked. A row's and a tap's add up to an element's.
template <class Index, int kChecked>
struct Place {
  Index offset, at[most(kChecked, 1)];
};

template <class Config, class Epilogue>
class AmpereGemm {
  using C = Config;
  using Index = typename C::Index;
  using Stored = typename C::Stored;
  using Tier = typename C::Tier;
  static constexpr int kSliceThreads = C::kWarpsM * C::kWarpsN * 32, kThreads = kSliceThreads * C::kSlices;
  static constexpr int kTileM = C::kWarpsM * C::kRowBlocks * 16, kTileN = C::kWarpsN * C::kColumnGroups * 32;
  static constexpr int kRowBytes = C::kSlices * C::kSliceBytes, kVectors = kRowBytes / 16;
  static constexpr int kBytesA = kTileM * kRowBytes, kStageBytes = kBytesA + kTileN * kRowBytes;
  static constexpr int kChunks = C::kSliceBytes / 32, kRowsInPass = kThreads / kVectors;
  static constexpr int kPassesA = ceil_div(kTileM, kRowsInPass), kPassesB = ceil_div(kTileN, kRowsInPass);
  static constexpr int kRowsEach = 2 * C::kRowBlocks, kUnits = C::kColumnGroups * kRowsEach;

  using Sums = SumOf<Stored>[C::kRowBlocks][16 * C::kColumnGroups];
  using Finisher = TileEpilogue<Epilogue, Index, kUnits, kRowsEach, C::kSpareRegisters, 16, C::kPacksDown>;
  struct Fragments {
    unsigned a[C::kRowBlocks][4], b[2 * C::kColumnGroups][4];
  };

  const C& config;
  const Stored *a, *b;
  const unsigned ring = shared_memory();
  const TilePlace tile =
      place_tile<C::kBand>(in_order(config), config.batches() == 1, ceil_div(config.rows(), kTileM),
                           ceil_div(config.columns(), kTileN));
  const Index batch = tile.batch, first_row = static_cast<Index>(tile.row) * kTileM,
              first_column = static_cast<Index>(tile.column) * kTileN;
  const int steps = ceil_div(config.vectors(), kVectors);
  const int slice = C::kSlices > 1 ? threadIdx.x / kSliceThreads : 0,
            warp_row = threadIdx.x / 32 % C::kWarpsM * C::kRowBlocks * 16,
            warp_column = threadIdx.x / 32 / C::kWarpsM % C::kWarpsN * C::kColumnGroups * 32;
  Place<Index, C::kChecked> rows_of_a[kPassesA];
  Index columns_of_b[kPassesB];
  mutable typename Tier::Copy copies_of_a[kPassesA], copies_of_b[kPassesB];

  // Swizzled, so that the same vector of eight rows lies in eight banks.
  static TARE_INLINE unsigned in_tile(unsigned row, unsigned vector) {
    return row * kRowBytes + (vector ^ row / most(1, 8 / kVectors) % least(kVectors, 8)) * 16;
  }
  static TARE_INLINE int line_of(int pass) { return threadIdx.x / kVectors + pass * kRowsInPass; }
  static TARE_INLINE Index vector_of(int step) { return Index(step) * kVectors + threadIdx.x % kVectors; }

  TARE_INLINE int bytes_in(Index vector) const {
    return config.vectors() % kVectors == 0 || vector < config.vectors() ? config.bytes_in(vector) : 0;
  }

  TARE_INLINE bool is_row(int pass) const {
    return config.rows() % kTileM == 0 || first_row + line_of(pass) < config.rows();
  }
  TARE_INLINE Index stored_columns() const {
    return C::kPackedB ? ceil_div(config.columns(), 32) * 32 : config.columns();
  }
  // Lines are reordered only within a group of 32.
  TARE_INLINE bool is_in_column_group(int pass) const {
    const Index end = ceil_div(config.columns(), 32) * 32;
    return end % kTileN == 0 || first_column + line_of(pass) < end;
  }

  // Lines beyond the last take its address, but load zeros: many blocks that read one line wait for each
  // other in L2. Columns come in the order that pack_weights() gives them.
  TARE_INLINE void locate_lines() {
    TARE_UNROLL for (int pass = 0; pass < kPassesA; ++pass) {
      rows_of_a[pass] = config.row_of_a(batch, least<Index>(first_row + line_of(pass), config.rows() - 1));
    }
    TARE_UNROLL for (int pass = 0; pass < kPassesB; ++pass) {
      const unsigned line = line_of(pass);
      const int column = C::kPackedB ? line
                                     : line / 32 * 32 + ColumnRuns<Epilogue>::column(
                                                            line % 8 / 2, line % 32 / 8 * 2 + line % 2);
      columns_of_b[pass] =
          config.column_of_b(batch, least<Index>(first_column + column, stored_columns() - 1));
    }
  }

  TARE_INLINE void load_a(int stage, int step) const {
    const auto tap = config.depth_of_a(vector_of(step)), extents = config.extents();
    const int bytes = bytes_in(vector_of(step));
    TARE_UNROLL for (int pass = 0; pass < kPassesA; ++pass) {
      bool is_inside = is_row(pass);
      TARE_UNROLL for (int axis = 0; axis < C::kChecked; ++axis) {
        const Index at = rows_of_a[pass].at[axis] + tap.at[axis];
        is_inside = is_inside && at >= 0 && at < extents.at[axis];
      }
      if (kTileM % kRowsInPass != 0 && line_of(pass) >= kTileM) continue;
      copies_of_a[pass].start(ring + stage * kStageBytes + in_tile(line_of(pass), threadIdx.x % kVectors),
                              a + (rows_of_a[pass].offset + tap.offset), is_inside ? bytes : 0);
    }
  }

  TARE_INLINE void load_b(int stage, int step) const {
    const Index offset = config.depth_of_b(vector_of(step));
    const int bytes = bytes_in(vector_of(step));
    TARE_UNROLL for (int pass = 0; pass < kPassesB; ++pass) {
      if (kTileN % kRowsInPass != 0 && line_of(pass) >= kTileN) continue;
      copies_of_b[pass].start(
          ring + stage * kStageBytes + kBytesA + in_tile(line_of(pass), threadIdx.x % kVectors),
          b + (columns_of_b[pass] + offset), is_in_column_group(pass) ? bytes : 0);
    }
  }

  TARE_INLINE void finish_loads(int stage) const {
    const auto place = [&](int pass) {
      return ring + stage * kStageBytes + in_tile(line_of(pass), threadIdx.x % kVectors);
    };
    TARE_UNROLL for (int pass = 0; pass < kPassesA; ++pass) {
      if (kTileM % kRowsInPass == 0 || line_of(pass) < kTileM) copies_of_a[pass].finish(place(pass));
    }
    TARE_UNROLL for (int pass = 0; pass < kPassesB; ++pass) {
      if (kTileN % kRowsInPass == 0 || line_of(pass) < kTileN)
        copies_of_b[pass].finish(place(pass) + kBytesA);
    }
  }

  // Weights do not depend on the kernel before this one, so they are fetched while it still runs.
  TARE_INLINE void fill_ring() const {
    if constexpr (!C::kPackedB) wait_for_inputs();
    TARE_UNROLL for (int step = 0; step < C::kStages - 1; ++step) {
      if (C::kPackedB && step < steps) load_b(step, step);
    }
    wait_for_inputs();
    TARE_UNROLL for (int step = 0; step < C::kStages - 1; ++step) {
      if (!C::kPackedB && step < steps) load_b(step, step);
      if (step < steps) load_a(step, step);
      Tier::end_group_of_copies();
    }
  }

  TARE_INLINE Fragments load_fragments(int stage, int chunk) const {
    const unsigned start = ring + stage * kStageBytes, vector = slice * 2 * kChunks;
    const unsigned left = in_tile(warp_row + lane_row_of_a(), vector + lane_vector_of_a()) ^ 32 * chunk,
                   right = in_tile(warp_column + lane_row_of_b(), vector + lane_vector_of_b()) ^ 32 * chunk;
    Fragments fragments;
    TARE_UNROLL for (int i = 0; i < C::kRowBlocks; ++i) {
      load_matrices(fragments.a[i], start + left + i * 16 * kRowBytes);
    }
    TARE_UNROLL for (int i = 0; i < 2 * C::kColumnGroups; ++i) {
      load_matrices(fragments.b[i], start + kBytesA + right + i * 16 * kRowBytes);
    }
    return fragments;
  }

  static TARE_INLINE void multiply(Sums& sums, Fragments& fragments) {
    TARE_UNROLL for (auto& words : fragments.a) round_operand<C>(words);
    if constexpr (!C::kPackedB) {
      TARE_UNROLL for (auto& words : fragments.b) round_operand<C>(words);
    }
    TARE_UNROLL for (int i = 0; i < C::kRowBlocks; ++i) {
      TARE_UNROLL for (int j = 0; j < 4 * C::kColumnGroups; ++j) {
        multiply_in_warp<C>(sums[i] + 4 * j, fragments.a[i], fragments.b[j / 2] + j % 2 * 2);
      }
    }
  }

  // Hides the count from NVRTC, which would otherwise choose among equal forms of the loop by their addresses
  // in its own memory, and so give other bytes on each build.
  static TARE_INLINE int after(int step) {
    asm("add.s32 %0, %0, 1;" : "+r"(step));
    __builtin_assume(step > 0);
    return step;
  }

  // Fragments are loaded one chunk ahead, so the barrier that opens the next stage comes before a stage's
  // last multiply. It also frees this stage for the loads that the next step starts.
  TARE_INLINE void multiply_tile(Sums& sums) const {
    Tier::template wait_for_copies<C::kStages - 2>();
    Fragments next = load_fragments(0, 0);
    int stage = 0, free_stage = C::kStages - 1;
    _Pragma("unroll 1") for (int step = 0; step < steps; step = after(step)) {
      TARE_UNROLL for (int chunk = 0; chunk < kChunks; ++chunk) {
        Fragments current = next;
        if (chunk + 1 < kChunks) next = load_fragments(stage, chunk + 1);
        if (chunk == 0) {
          if (const int ahead = step + C::kStages - 1; ahead < steps)
            load_a(free_stage, ahead), load_b(free_stage, ahead);
          Tier::end_group_of_copies();
        }
        if (chunk + 1 == kChunks) {
          Tier::template wait_for_copies<C::kStages - 2>();
          free_stage = stage;
          stage = stage + 1 == C::kStages ? 0 : stage + 1;
          next = load_fragments(stage, 0);
        }
        multiply(sums, current);
      }
    }
  }

  static TARE_INLINE void multiply_by_halves(Sums& sums, const Fragments& fragments) {
    TARE_UNROLL for (int half = 0; half < 2; ++half) {
      TARE_UNROLL for (int i = 0; i < C::kRowBlocks; ++i) {
        TARE_UNROLL for (int j = 0; j < 4 * C::kColumnGroups; ++j) {
          Tier::template multiply_half<Stored>(half, sums[i] + 4 * j, fragments.a[i],
                                               fragments.b[j / 2] + j % 2 * 2);
        }
      }
    }
  }

  // The registers that hold the copies are a third stage: they are filled again as soon as they are stored.
  TARE_INLINE void multiply_tile_through_registers(Sums& sums) const {
    const auto open_stage = [&](int step) {
      finish_loads(step % 2);
      if (step + 1 < steps) load_a(0, step + 1), load_b(0, step + 1);
      __syncthreads();
    };
    if (steps > 0) open_stage(0);
    Fragments next = load_fragments(0, 0);
    _Pragma("unroll 1") for (int step = 0; step < steps; step = after(step)) {
      TARE_UNROLL for (int chunk = 0; chunk < kChunks; ++chunk) {
        const Fragments current = next;
        if (chunk + 1 < kChunks) {
          next = load_fragments(step % 2, chunk + 1);
        } else {
          if (step + 1 < steps) open_stage(step + 1);
          next = load_fragments((step + 1) % 2, 0);
        }
        multiply_by_halves(sums, current);
      }
    }
  }

  TARE_INLINE void compute(Sums& sums) const {
    if constexpr (Tier::kHoldsCopies) {
      multiply_tile_through_registers(sums);
    } else {
      multiply_tile(sums);
    }
    if constexpr (C::kSlices > 1) {
      __syncthreads();
      add_slices<C::kSlices, kSliceThreads>(sums, ring);
    }
  }

 public:
  TARE_INLINE AmpereGemm(const C& sizes, const Stored* left, const Stored* right)
      : config(sizes), a(left), b(right) {}

  TARE_INLINE void run(const Epilogue& epilogue) {
    let_next_kernel_start();
    locate_lines();
    fill_ring();
    Sums sums = {};
    if constexpr (!C::kLoadsEarly) compute(sums);
    // The other slices have no rows to finish.
    Finisher finisher(epilogue, batch, first_row + warp_row + threadIdx.x % 32 / 4,
                      slice == 0 ? config.rows() : 0, first_column + warp_column, config.columns());
    if constexpr (C::kLoadsEarly) compute(sums);
    if (slice > 0) return;
    TARE_UNROLL for (int unit = 0; unit < kUnits; ++unit) {
      SumOf<Stored> values[8];
      take_unit(sums[unit % kRowsEach / 2], unit / kRowsEach, unit % 2, values);
      finisher.finish(unit, values);
    }
  }
};

template <class Config, class Epilogue>
TARE_INLINE void ampere_gemm(const Config& config, const Epilogue& epilogue, const typename Config::Stored* a,
                             const typename Config::Stored* b) {
  AmpereGemm<Config, Epilogue>(config, a, b).run(epilogue);
}

}  // namespace tare
