// A convolution with stride 1 and the pool that alone reads it, for sm_90a. A tile's results take the place
// of its input in shared memory, and the pool reads them there. Tiles compute the pixels that they share
// twice.
//
// The rows of the product are the patch's pixels in order, so those at the end of each line are waste. The
// results lie as [32 columns][row][column], with kPlane elements in each of the first.
//
// Config: as in patch_product.cuh, with steps in pixels of the pool's result, and
//   kRowBlocks           of 64 rows in a tile
//   Result, kPlane
//   top_of(), left_of()  the first pixel of the convolution that a pooled one reads
//   pooled_height(), pooled_width()
// Epilogue: as in tile_epilogue.cuh. It depends on no row, and calls keep_words() for 8 columns.
// Pool: as in reduce.cuh, over one tile, which its members locate. A pixel has kVectors rows.
#pragma once

#include "gemm/patch_product.cuh"
#include "pointwise/reduce.cuh"

namespace tare {

template <class C, class Epilogue, class Pool>
class PooledConv {
  using Index = typename C::Index;
  using Layer = ChainLayer<typename C::Layer0, Epilogue>;
  using Eight = Pack<typename C::Result, 8>;
  static constexpr int kGroups = Layer::kTileN / 32;
  // By block, 32 columns, and the upper or lower row.
  using Results = Eight[C::kRowBlocks][Layer::kTiles * kGroups][2];

  const C& config;
  const PatchProduct<C> patches;
  const Layer layer;

  TARE_INLINE void convolve(Results& results, int stage) const {
    TARE_UNROLL for (int part = 0; part < C::kRowBlocks * Layer::kTiles; ++part) {
      const int block = part / Layer::kTiles, tile = part % Layer::kTiles;
      typename Layer::Sum sums[1][Layer::kTileN / 2] = {};
      patches.template multiply_patch<Layer, 8>(sums, tile, stage, 64 * block);
      TARE_UNROLL for (int group = 0; group < kGroups; ++group) {
        const Index vector =
            least<Index>((tile * kGroups + group) * 4 + threadIdx.x % 4, Layer::kColumns / 8 - 1);
        const auto columns = layer.epilogue.load_columns(0, vector);
        TARE_UNROLL for (int half = 0; half < 2; ++half) {
          typename Layer::Sum values[8];
          take_unit(sums[0], group, half, values);
          layer.epilogue.finish(columns, {}, values, 0, 0, vector);
          TARE_UNROLL for (int word = 0; word < sizeof(Eight) / 4; ++word)
              results[block][tile * kGroups + group][half]
                  .words[word] = bits_of(values[word]);
        }
      }
    }
  }

  TARE_INLINE void store(const Results& results, Eight* to) const {
    to += patches.warp % 4 * 64 + threadIdx.x % 32;
    TARE_UNROLL for (int block = 0; block < C::kRowBlocks; ++block) {
      TARE_UNROLL for (int i = 0; i < 2 * Layer::kTiles * kGroups; ++i)
          to[i / 2 * (C::kPlane / 8) + block * 256 + i % 2 * 32] = results[block][i / 2][i % 2];
    }
  }

  TARE_INLINE void reduce_tile(Pool pool, int number) const {
    constexpr int kRows = C::kStepY * C::kStepX * Pool::kVectors;
    const unsigned place = in_order(config, number, config.tiles()), line = place / config.tiles_x();
    pool.image = line / config.tiles_y();
    pool.y = line % config.tiles_y() * C::kStepY, pool.top = config.top_of(pool.y);
    pool.x = place % config.tiles_x() * C::kStepX, pool.left = config.left_of(pool.x);
    _Pragma("unroll 2") for (int first = 0; first < kRows; first += 128) {
      const unsigned row = first + threadIdx.x % 128, pixel = row / Pool::kVectors;
      if (row < kRows && pool.y + pixel / C::kStepX < config.pooled_height() &&
          pool.x + pixel % C::kStepX < config.pooled_width())
        pool.run(Row<typename Pool::Config>{Index(row), pool.columns(), 0, true});
    }
  }

 public:
  TARE_INLINE PooledConv(const C& sizes, const Epilogue& epilogue, const TensorMap& pixels,
                         const TensorMap& weights)
      : config(sizes), patches{sizes, pixels}, layer{{}, epilogue, weights} {}

  TARE_INLINE void run(Pool pool) const {
    patches.start(layer);
    RingPosition<C::kStages> position;
    _Pragma("unroll 1") for (int number = patches.first_tile; number < config.tiles();
                             number += patches.tile_stride, position.advance()) {
      Results results;
      patches.full[position.stage].wait(position.parity);
      convolve(results, position.stage);
      sync_warpgroup();
      pool.stage = C::kWeightBytes + (patches.warpgroup * C::kStages + position.stage) * C::kStageBytes;
      store(results, shared_array<Eight>(pool.stage));
      sync_warpgroup();
      reduce_tile(pool, number);
      // The copy engine writes there next.
      asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
      patches.refill(position.stage, number);
    }
  }
};

template <class C, class Epilogue, class Pool>
TARE_INLINE void hopper_pooled_conv(const C& config, const Epilogue& epilogue, const Pool& pool,
                                    const TensorMap& pixels, const TensorMap& weights) {
  PooledConv<C, Epilogue, Pool>(config, epilogue, pixels, weights).run(pool);
}

}  // namespace tare
