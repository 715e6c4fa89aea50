// Runs a fused expression on tensor-core results, straight from their registers.
//
// A generated body works on kVectorSize adjacent columns, at (batch, row, vector), where vector = column /
// kVectorSize:
//   load_columns(batch, vector)  what is the same in every row. If kColumnsAreConstant, it reads only weights
//   load(batch, row, vector)     the other loads whose addresses are known in advance
//   finish(columns, loaded, result, batch, row, vector)  the arithmetic and the stores
// The position must be in range in all three.
#pragma once

#include "pointwise/scalar_ops.cuh"

namespace tare {

// Swaps one bit of each value's slot with one bit of the number of the thread that holds it.
template <class Sum>
TARE_INLINE void butterfly_shuffle(Sum (&values)[8], int slot_bit, int thread_bit) {
  const bool is_upper = threadIdx.x & thread_bit;
  TARE_UNROLL for (int i = 0; i < 8; ++i) {
    if (i & slot_bit) continue;
    Sum &low = values[i], &high = values[i + slot_bit];
    const Sum received = __shfl_xor_sync(~0u, is_upper ? low : high, thread_bit);
    low = is_upper ? received : low;
    high = is_upper ? high : received;
  }
}

// Of every 32 columns a thread finishes 8, in runs of kRun adjacent ones. Four threads' runs are adjacent
// too, so that a store fills whole sectors.
template <class Body>
struct ColumnRuns {
  static constexpr int kRun = most(Body::kVectorSize, 2);

  // The column of value `slot` in thread `quarter` of four. pack_weights() agrees.
  static TARE_INLINE constexpr unsigned column(unsigned quarter, unsigned slot) {
    return slot / kRun * 4 * kRun + slot % kRun +
           (kRun == 4 ? quarter % 2 * 2 + quarter / 2 : quarter) * kRun;
  }

  // Tensor cores leave runs of two. Constant weights are stored in an order that makes this shuffle
  // unnecessary.
  template <class Sum>
  static TARE_INLINE void gather(Sum (&values)[8]) {
    TARE_UNROLL for (int bit = 1; bit < kRun / 2; bit *= 2) butterfly_shuffle(values, 2 * bit, bit);
  }
};

// A unit is a thread's 8 of 32 columns in one row. Units run down the thread's kRows rows, two in each
// block of kBlockRows, then on to the next 32 columns. Loads run as many units ahead as kSpareRegisters can
// hold, and the first start before the product.
//
// Short vectors would fill only a part of each sector. With kPacksDown, threads of adjacent rows exchange
// their packs, so that a thread's lie one below the other and each store covers all 32 columns.
//
// With kStagedBytes, a warpgroup loads its tile's Columns once, and passes them through so much shared
// memory.
template <class Body, class Index, int kUnits, int kRows, int kSpareRegisters, int kBlockRows = 64,
          bool kPacksDown = false, int kStagedBytes = 0>
struct TileEpilogue {
  using Columns = typename Body::Columns;
  static constexpr int kVectorSize = Body::kVectorSize, kPacks = 8 / kVectorSize;
  static constexpr int kDown = kPacksDown ? kPacks : 1, kAcross = kPacks / kDown;
  static constexpr int kGroups = ceil_div(kUnits, kRows), kVectors = kGroups * 32 / kVectorSize;
  static constexpr bool kStages = kVectors <= 128 && kVectors * sizeof(Columns) <= kStagedBytes;
  static constexpr int kUnitBytes =
      kPacks * sizeof(typename Body::Loaded) + (kStages ? 0 : kAcross * (sizeof(Columns) / kRows));
  static constexpr int kSpareBytes = 4 * kSpareRegisters - (kStages ? kAcross * sizeof(Columns) : 0);
  static constexpr int kAhead = least(kUnits, most(1, kSpareBytes / kUnitBytes));

  const Body& body;
  Index batch, first_row, rows, tile_vector, first_vector, columns;
  unsigned staged;
  Columns constants[kGroups][kAcross], own_share;
  typename Body::Loaded loaded[kUnits][kPacks];

  // `row` is that of this thread's first unit, and `column` the first of that unit's 32.
  TARE_INLINE TileEpilogue(const Body& fused, Index matrix, Index row, Index row_count, Index column,
                           Index column_count, unsigned shared = 0)
      : body(fused),
        batch(matrix),
        first_row(row - own_pack()),
        rows(row_count),
        tile_vector((column >> 5) * (32 / kVectorSize)),
        first_vector(tile_vector +
                     ColumnRuns<Body>::column(threadIdx.x % 4, own_pack() * kVectorSize) / kVectorSize),
        columns(column_count),
        staged(shared) {
    if constexpr (!Body::kColumnsAreConstant) wait_for_inputs();
    if constexpr (kStages) {
      own_share = {};
      if (threadIdx.x % 128 < kVectors) own_share = load_columns(tile_vector + Index(threadIdx.x % 128));
    } else {
      TARE_UNROLL for (int unit = 0; unit < kAhead; ++unit) load_constants(unit);
    }
    wait_for_inputs();
    TARE_UNROLL for (int unit = 0; unit < kAhead; ++unit) load(unit);
  }

  // The whole warp calls it, for each unit in order.
  template <class Sum>
  TARE_INLINE void finish(int unit, Sum (&values)[8]) {
    if constexpr (kStages) {
      if (unit == 0) stage_columns();
      load_constants(unit);
    }
    TARE_UNROLL for (int bit = 1; bit < kDown; bit *= 2)
        butterfly_shuffle(values, kVectorSize * bit, 4 * bit);
    TARE_UNROLL for (int pack = 0; pack < kPacks; ++pack) {
      Sum result[kVectorSize];
      TARE_EACH_COMPONENT result[component] = values[pack * kVectorSize + component];
      if (row_of(unit, pack) < rows && vector_of(unit, pack) < columns / kVectorSize) {
        body.finish(constants[unit / kRows][pack % kAcross], loaded[unit][pack], result, batch,
                    row_of(unit, pack), vector_of(unit, pack));
      }
    }
    if (unit + kAhead < kUnits) {
      if constexpr (!kStages) load_constants(unit + kAhead);
      load(unit + kAhead);
    }
  }

 private:
  static TARE_INLINE unsigned own_pack() { return threadIdx.x / 4 % kDown; }
  TARE_INLINE Index row_of(int unit, int pack) const {
    return first_row + unit % kRows / 2 * kBlockRows + unit % kRows % 2 * 8 + pack % kDown;
  }
  TARE_INLINE Index vector_of(int unit, int pack) const {
    return first_vector +
           Index((unit / kRows * 32 + ColumnRuns<Body>::column(0, pack % kAcross * kVectorSize)) /
                 kVectorSize);
  }

  TARE_INLINE Columns load_columns(Index vector) const {
    return vector < columns / kVectorSize ? body.load_columns(batch, vector) : Columns{};
  }

  TARE_INLINE Columns* staged_columns() const {
    return static_cast<Columns*>(__cvta_shared_to_generic(staged));
  }

  // The first barrier ends the reads for the tile before.
  TARE_INLINE void stage_columns() const {
    const auto sync_warpgroup = [] {
      asm volatile("bar.sync %0, 128;" ::"r"(1 + threadIdx.x / 128) : "memory");
    };
    sync_warpgroup();
    if (threadIdx.x % 128 < kVectors) staged_columns()[threadIdx.x % 128] = own_share;
    sync_warpgroup();
  }

  TARE_INLINE void load_constants(int unit) {
    if (unit % kRows != 0) return;
    TARE_UNROLL for (int pack = 0; pack < kAcross; ++pack) {
      const Index vector = vector_of(unit, pack);
      constants[unit / kRows][pack] = kStages ? staged_columns()[vector - tile_vector] : load_columns(vector);
    }
  }

  TARE_INLINE void load(int unit) {
    TARE_UNROLL for (int pack = 0; pack < kPacks; ++pack) {
      loaded[unit][pack] = {};
      if (row_of(unit, pack) < rows && vector_of(unit, pack) < columns / kVectorSize) {
        loaded[unit][pack] = body.load(batch, row_of(unit, pack), vector_of(unit, pack));
      }
    }
  }
};

// The accumulators that make up a unit. `half` picks the upper or the lower of the thread's two rows.
template <class Sum, int kCount>
TARE_INLINE void take_unit(const Sum (&sums)[kCount], int group, int half, Sum (&values)[8]) {
  TARE_UNROLL for (int i = 0; i < 8; ++i) values[i] = sums[16 * group + i / 2 * 4 + 2 * half + i % 2];
}

// Four sums on their way between warps. Addresses in shared memory are 32-bit numbers.
template <class Sum>
TARE_INLINE void store_to_shared(unsigned to, const Sum* sums) {
  asm volatile("st.shared.v4.b32 [%0], {%1, %2, %3, %4};" ::"r"(to), "r"(bits_of(sums[0])),
               "r"(bits_of(sums[1])), "r"(bits_of(sums[2])), "r"(bits_of(sums[3]))
               : "memory");
}

template <class Sum>
TARE_INLINE void add_from_shared(unsigned from, Sum* sums) {
  unsigned words[4];
  asm volatile("ld.shared.v4.b32 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(from)
               : "memory");
  TARE_UNROLL for (int i = 0; i < 4; ++i) {
    if constexpr (kSame<Sum, float>) {
      sums[i] += __uint_as_float(words[i]);
    } else {
      sums[i] = bits_of(sums[i]) + words[i];
    }
  }
}

// Warps that have each taken a slice of the depth pass their sums on, and the first adds them to its own, in
// order. The whole block calls it.
template <int kSlices, int kSliceThreads, class Sum, int kRowBlocks, int kCount>
TARE_INLINE void add_slices(Sum (&sums)[kRowBlocks][kCount], unsigned shared) {
  constexpr int kQuads = kCount / 4;
  const int slice = threadIdx.x / kSliceThreads;
  const auto slot = [&](int sender, int quad) {
    return shared +
           (((sender - 1) * kRowBlocks * kQuads + quad) * kSliceThreads + threadIdx.x % kSliceThreads) * 16;
  };
  TARE_UNROLL for (int quad = 0; quad < kRowBlocks * kQuads; ++quad) {
    if (slice > 0) store_to_shared(slot(slice, quad), sums[quad / kQuads] + quad % kQuads * 4);
  }
  __syncthreads();
  if (slice > 0) return;
  TARE_UNROLL for (int sender = 1; sender < kSlices; ++sender) {
    TARE_UNROLL for (int quad = 0; quad < kRowBlocks * kQuads; ++quad) {
      add_from_shared(slot(sender, quad), sums[quad / kQuads] + quad % kQuads * 4);
    }
  }
}

}  // namespace tare
