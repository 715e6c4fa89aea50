// A Reduce. kParts threads share a row, and combine their parts in a fixed order.
//
// Body: run(row), which makes its passes with Row::each() and Row::combine(); rows() and columns(), one of
// which
//   counts vectors; and a Config of its own, with
//   kThreads, kParts   powers of two
//   kPartsAreAdjacent  neighbouring threads follow memory along the row, and otherwise across rows
//   kSteps             the columns of one thread if they are to be unrolled, else 0
#pragma once

#include "pointwise/packed_max.cuh"

namespace tare {

template <class Config>
struct Row {
  using Index = typename Config::Index;
  static constexpr int kParts = Config::kParts, kRowsInBlock = Config::kThreads / kParts;
  // The distance between the threads of one row.
  static constexpr int kSpacing = Config::kPartsAreAdjacent ? 1 : kRowsInBlock;

  Index index, columns;
  int part;
  // Threads beyond the last row repeat it and store nothing, since all must reach the barriers.
  bool stores;

  TARE_INLINE bool stores_for_row() const { return stores && part == 0; }

  // Both are called with (step, slot, column). The loads of kSlots columns all start before any is used,
  // since the compiler moves none across a test or a store. Those beyond the row repeat its last column.
  template <int kSlots, class Load, class Use>
  TARE_INLINE void each(Load load, Use use) const {
    const auto visit = [&](int step, Index first, int slots) {
      TARE_UNROLL for (int slot = 0; slot < slots; ++slot)
          load(step + slot, slot, most<Index>(least<Index>(first + slot * kParts, columns - 1), 0));
      TARE_UNROLL for (int slot = 0; slot < slots; ++slot) {
        if (first + slot * kParts < columns) use(step + slot, slot, Index(first + slot * kParts));
      }
    };
    if constexpr (Config::kSteps > 0) {
      TARE_UNROLL for (int step = 0; step < Config::kSteps; step += kSlots)
          visit(step, step * kParts + part, least(kSlots, Config::kSteps - step));
    } else {
      _Pragma("unroll 1") for (Index first = part; first < columns; first += kSlots * kParts)
          visit(0, first, kSlots);
    }
  }

  // Leaves the whole row's result in each of its threads.
  template <class T, int kVectorSize, class Combine>
  TARE_INLINE void combine(T (&values)[kVectorSize], Combine combine_two) const {
    constexpr int kPartsInWarp = least(kParts, most(32 / kSpacing, 1)), kWarps = kParts / kPartsInWarp;
    TARE_UNROLL for (int distance = 1; distance < kPartsInWarp; distance *= 2) {
      TARE_EACH_COMPONENT {
        const T other = static_cast<T>(__shfl_xor_sync(~0u, +values[component], distance * kSpacing));
        values[component] = combine_two(values[component], other);
      }
    }
    if constexpr (kWarps > 1) {
      __shared__ T partial[kWarps][kVectorSize][kRowsInBlock];
      const int row = Config::kPartsAreAdjacent ? threadIdx.x / kParts : threadIdx.x % kRowsInBlock;
      // Each call has a Combine type, and so an array, of its own: no barrier is needed before the writes.
      if (part % kPartsInWarp == 0) {
        TARE_EACH_COMPONENT partial[part / kPartsInWarp][component][row] = values[component];
      }
      __syncthreads();
      const auto total = [&](int component, int of_row) {
        T value = partial[0][component][of_row];
        TARE_UNROLL for (int warp = 1; warp < kWarps; ++warp) value =
            combine_two(value, partial[warp][component][of_row]);
        return value;
      };
      // Many totals are quicker shared out than worked out by every thread.
      constexpr int kTotals = kVectorSize * kRowsInBlock;
      constexpr bool kShares = kVectorSize > 1 && kWarps >= 8 && kTotals <= Config::kThreads;
      if constexpr (kShares) {
        const int component = threadIdx.x / kRowsInBlock, of_row = threadIdx.x % kRowsInBlock;
        if (threadIdx.x < kTotals) partial[0][component][of_row] = total(component, of_row);
        __syncthreads();
      }
      TARE_EACH_COMPONENT values[component] = kShares ? partial[0][component][row] : total(component, row);
    }
  }
};

// Takes a block's worth of rows from `first` on, but none from `end` on.
template <class Body, class Index>
TARE_INLINE void reduce_rows(const Body& body, Index first, Index end) {
  using Config = typename Body::Config;
  constexpr int kParts = Config::kParts, kRows = Row<Config>::kRowsInBlock;
  const int part = (Config::kPartsAreAdjacent ? threadIdx.x : threadIdx.x / kRows) % kParts;
  const Index row = first + (Config::kPartsAreAdjacent ? threadIdx.x / kParts : threadIdx.x % kRows);
  body.run(Row<Config>{least<Index>(row, end - 1), body.columns(), part, row < end});
}

template <class Body>
TARE_INLINE void reduce_block(const Body& body, unsigned block) {
  using Config = typename Body::Config;
  reduce_rows(body, static_cast<typename Config::Index>(block) * Row<Config>::kRowsInBlock, body.rows());
}

template <class Config, class Body>
TARE_INLINE void reduce(const Config& config, const Body& body) {
  let_next_kernel_start();
  reduce_block(body, in_order(config));
}

}  // namespace tare
