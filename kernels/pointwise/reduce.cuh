// A Reduce. kParts threads share a row, and combine their parts in a fixed order.
//
// Body: run(row), which makes its passes with Row::each() and Row::combine(); rows() and columns(), one of
// which
//   counts vectors; and a Config of its own, with
//   kThreads, kParts   powers of two
//   kPartsAreAdjacent  neighbouring threads follow memory along the row, and otherwise across rows
//   kSteps             the columns of one thread if they are to be unrolled, else 0
#pragma once

#include "pointwise/scalar_ops.cuh"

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

  template <class Visit>
  TARE_INLINE void each(Visit visit) const {
    if constexpr (Config::kSteps > 0) {
      TARE_UNROLL for (int step = 0; step < Config::kSteps; ++step) {
        if (step * kParts + part < columns) visit(step, static_cast<Index>(step * kParts + part));
      }
    } else {
      _Pragma("unroll 4") for (Index column = part; column < columns; column += kParts) visit(0, column);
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
      TARE_EACH_COMPONENT {
        values[component] = partial[0][component][row];
        TARE_UNROLL for (int warp = 1; warp < kWarps; ++warp) {
          values[component] = combine_two(values[component], partial[warp][component][row]);
        }
      }
    }
  }
};

// Takes the rows of block number `block`.
template <class Body>
TARE_INLINE void reduce_block(const Body& body, unsigned block) {
  using Config = typename Body::Config;
  using Index = typename Config::Index;
  constexpr int kParts = Config::kParts, kRows = Row<Config>::kRowsInBlock;
  const int part = Config::kPartsAreAdjacent ? threadIdx.x % kParts : threadIdx.x / kRows;
  const Index row = static_cast<Index>(block) * kRows +
                    (Config::kPartsAreAdjacent ? threadIdx.x / kParts : threadIdx.x % kRows);
  body.run(Row<Config>{least<Index>(row, body.rows() - 1), body.columns(), kParts == 1 ? 0 : part,
                       row < body.rows()});
}

template <class Config, class Body>
TARE_INLINE void reduce(const Config& config, const Body& body) {
  let_next_kernel_start();
  reduce_block(body, in_order(config));
}

}  // namespace tare
