// A matrix product of any type, shape and layout, with ordinary arithmetic. A block computes a square tile,
// and each of its 256 threads kPatch x kPatch of that.
//
// Config: Element, the type of the sums; kPatch; kDepthIsContiguousA and B, which set the order of the loads;
//   rows(), columns() and depth().
// A and B: finish() gives the element at (batch, row or column, depth). A convolution's A gathers its
// windows. Epilogue: see tile_epilogue.cuh.
#pragma once

#include "pointwise/scalar_ops.cuh"

namespace tare {

// One operand's way from global memory, through registers, to a shared tile of [depth][line].
template <class Element, int kTile, int kDepth, bool kDepthIsContiguous>
struct OperandTile {
  static constexpr int kThreads = 256, kEach = kTile * kDepth / kThreads;
  // The padding spreads a warp's writes over the banks.
  using Shared = Element[kDepth][kTile + 4];

  Element held[kEach];

  static TARE_INLINE int line_of(int i) {
    return kDepthIsContiguous ? threadIdx.x / kDepth + i * (kThreads / kDepth) : threadIdx.x % kTile;
  }
  static TARE_INLINE int depth_of(int i) {
    return kDepthIsContiguous ? threadIdx.x % kDepth : threadIdx.x / kTile + i * (kThreads / kTile);
  }

  template <class Operand, class Index>
  TARE_INLINE void fetch(const Operand& operand, Index batch, Index first_line, Index lines, Index first,
                         Index depth) {
    TARE_UNROLL for (int i = 0; i < kEach; ++i) {
      const Index line = least<Index>(first_line + line_of(i), lines - 1);
      const Index k = least<Index>(first + depth_of(i), depth - 1);
      Element element[1];
      operand.finish(operand.load_columns(batch, k), operand.load(batch, line, k), element, batch, line, k);
      held[i] = first + depth_of(i) < depth ? element[0] : Element(0);
    }
  }

  TARE_INLINE void publish(Shared& tile) const {
    TARE_UNROLL for (int i = 0; i < kEach; ++i) tile[depth_of(i)][line_of(i)] = held[i];
  }
};

template <class Config, class A, class B, class Epilogue>
TARE_INLINE void plain_gemm(const Config& config, const A& a, const B& b, const Epilogue& epilogue) {
  using Index = typename Config::Index;
  using Element = typename Config::Element;
  constexpr int kPatch = Config::kPatch, kTile = 16 * kPatch, kDepth = 16,
                kVectorSize = Epilogue::kVectorSize;
  OperandTile<Element, kTile, kDepth, Config::kDepthIsContiguousA> from_a;
  OperandTile<Element, kTile, kDepth, Config::kDepthIsContiguousB> from_b;
  __shared__ alignas(16) typename decltype(from_a)::Shared tile_a, tile_b;

  let_next_kernel_start();
  const Index rows = config.rows(), columns = config.columns(), depth = config.depth(), block = blockIdx.x;
  const Index column_tiles = ceil_div(columns, kTile), row_tiles = ceil_div(rows, kTile);
  const Index first_column = block % column_tiles * kTile,
              first_row = block / column_tiles % row_tiles * kTile;
  const Index batch = block / column_tiles / row_tiles;
  const int own_row = threadIdx.x / 16 * kPatch, own_column = threadIdx.x % 16 * kPatch;
  const auto fetch = [&](Index first) {
    from_a.fetch(a, batch, first_row, rows, first, depth);
    from_b.fetch(b, batch, first_column, columns, first, depth);
  };
  wait_for_inputs();

  Element sums[kPatch][kPatch] = {};
  fetch(0);
  _Pragma("unroll 1") for (Index first = 0; first < depth; first += kDepth) {
    from_a.publish(tile_a);
    from_b.publish(tile_b);
    __syncthreads();
    if (first + kDepth < depth) fetch(first + kDepth);
    TARE_UNROLL for (int k = 0; k < kDepth; ++k) {
      const auto left = load_pack<kPatch>(&tile_a[k][own_row]),
                 right = load_pack<kPatch>(&tile_b[k][own_column]);
      TARE_UNROLL for (int i = 0; i < kPatch; ++i) {
        TARE_UNROLL for (int j = 0; j < kPatch; ++j) sums[i][j] =
            op_add(sums[i][j], op_mul(left[i], right[j]));
      }
    }
    __syncthreads();
  }

  TARE_UNROLL for (int j = 0; j < kPatch; j += kVectorSize) {
    if (first_column + own_column + j >= columns) break;
    const Index vector = (first_column + own_column + j) / kVectorSize;
    const auto constants = epilogue.load_columns(batch, vector);
    TARE_UNROLL for (int i = 0; i < kPatch; ++i) {
      const Index row = first_row + own_row + i;
      Element result[kVectorSize];
      TARE_EACH_COMPONENT result[component] = sums[i][j + component];
      if (row < rows)
        epilogue.finish(constants, epilogue.load(batch, row, vector), result, batch, row, vector);
    }
  }
}

}  // namespace tare
