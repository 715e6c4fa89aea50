// One to three products in a row, for sm_90a. The first is that of patch_product.cuh. Each later one
// multiplies the result before it, which stays in registers, by weights that stay in shared memory.
//
// Config: as there, and
//   kRowBlocks       of 64 rows in a tile. In an image, a tile is 8 pixels wide, and 8 high for each
//   kSpareRegisters  as in hopper_gemm.cuh
//   rows()
// Bodies: see tile_epilogue.cuh. Each output pixel is a row. All but the last call keep_words(),
// and the next weights have their depth in that order.
#pragma once

#include "gemm/patch_product.cuh"

namespace tare {

template <class Config>
class HopperChain {
  using C = Config;
  using Index = typename C::Index;
  static constexpr int kRowsEach = 2 * C::kRowBlocks;

  // A thread's, as TileEpilogue takes them.
  struct Rows {
    Index first, end, step;
  };
  // A layer's input: for each 32 bytes of depth, the words that one multiply takes.
  template <int kMultiplies>
  struct Held {
    unsigned words[C::kRowBlocks][kMultiplies][4];
  };
  // The first layer's.
  struct Staged {
    RingPosition<C::kStages> position;
    int tile;
  };

  const C& config;
  const PatchProduct<C> patches;

  TARE_INLINE Rows rows_of(const PatchTile& tile) const {
    const int warp = patches.warp;
    if constexpr (C::kIsImage) {
      const Index width = config.output_width(), top = Index(tile.image) * config.output_height(),
                  x = tile.x + threadIdx.x % 32 / 4, y = tile.y + warp % 4 * 2;
      return {(top + y) * width + x, x < width ? (top + config.output_height()) * width : 0, width};
    } else {
      return {Index(tile.y + warp % 4 * 16 + threadIdx.x % 32 / 4), config.rows(), 8};
    }
  }

  // A tile's loads would else start only a few at a time.
  template <class Layer>
  TARE_INLINE void prefetch(const Layer& layer, const Rows& rows) const {
    constexpr int kSector = most(32 / int(sizeof(typename Layer::Stored)), Layer::Body::kVectorSize);
    TARE_UNROLL for (int i = 0; i < kRowsEach * ceil_div(Layer::kColumns, 4 * kSector); ++i) {
      const Index row = rows.first + (i % kRowsEach / 2 * 8 + i % 2) * rows.step,
                  column = (i / kRowsEach * 4 + threadIdx.x % 4) * kSector;
      if (row < rows.end && column < Layer::kColumns)
        layer.epilogue.prefetch(0, row, column / Layer::Body::kVectorSize);
    }
  }

  template <class Layer, class Sums>
  TARE_INLINE void multiply_tile(Sums& sums, int tile, const Staged& input) const {
    const int stage = input.position.stage;
    if (tile == 0) patches.full[stage].wait(input.position.parity);
    patches.template multiply_patch<Layer, C::kPatchX>(sums, tile, stage);
    if (tile + 1 == Layer::kTiles) patches.refill(stage, input.tile);
  }

  template <class Layer, class Sums, int kMultiplies>
  TARE_INLINE void multiply_tile(Sums& sums, int tile, const Held<kMultiplies>& input) const {
    const UInt64 right = describe_tile<Layer::kRowBytes>(patches.held + Layer::kOffset +
                                                         tile * Layer::kChunks * Layer::kStepBytes);
    TARE_UNROLL for (auto& block : sums) pin(block);
    begin_multiplies();
    TARE_UNROLL for (int k = 0; k < kMultiplies; ++k) {
      const UInt64 columns =
          move_tile(right, 32 * k / Layer::kRowBytes * Layer::kStepBytes + 32 * k % Layer::kRowBytes);
      TARE_UNROLL for (int block = 0; block < C::kRowBlocks; ++block)
          multiply_held_rows<typename Layer::Stored>(sums[block], input.words[block][k], columns);
    }
    end_multiplies<0>();
    TARE_UNROLL for (auto& block : sums) pin(block);
  }

  // Calls keep(group of 32 columns, row, its results) for each of a thread's units.
  template <class Layer, class Input, class Keep>
  TARE_INLINE void compute_tile(const Layer& layer, int tile, const Rows& rows, const Input& input,
                                Keep keep) const {
    constexpr int kUnits = Layer::kTileN / 32 * kRowsEach;
    TileEpilogue<typename Layer::Body, Index, kUnits, kRowsEach, C::kSpareRegisters> finisher(
        layer.epilogue, patches.group, rows.first, rows.end, tile * Layer::kTileN, Layer::kColumns,
        rows.step);
    typename Layer::Sum sums[C::kRowBlocks][Layer::kTileN / 2] = {};
    multiply_tile<Layer>(sums, tile, input);
    TARE_UNROLL for (int unit = 0; unit < kUnits; ++unit) {
      typename Layer::Sum values[8];
      take_unit(sums[unit % kRowsEach / 2], unit / kRowsEach, unit % 2, values);
      finisher.finish(unit, values);
      keep(tile * Layer::kTileN / 32 + unit / kRowsEach, unit % kRowsEach, values);
    }
  }

  template <class Input, class Layer>
  TARE_INLINE void compute(const Rows& rows, const Input& input, const Layer& layer) const {
    _Pragma("unroll 1") for (int tile = 0; tile < Layer::kTiles; ++tile)
        compute_tile(layer, tile, rows, input, [](int, int, const typename Layer::Sum(&)[8]) {});
  }

  template <class Input, class Layer, class Next, class... Later>
  TARE_INLINE void compute(const Rows& rows, const Input& input, const Layer& layer, const Next& next,
                           const Later&... later) const {
    constexpr int kBytes = sizeof(typename Next::Stored);
    Held<Layer::kTiles * Layer::kTileN * kBytes / 32> result;
    const auto keep = [&](int columns, int row, const typename Layer::Sum(&values)[8]) {
      constexpr int kVectorSize = Layer::Body::kVectorSize, kWords = kVectorSize * kBytes / 4;
      TARE_UNROLL for (int word = 0; word < 2 * kBytes; ++word) {
        result.words[row / 2][kBytes * columns + word / 2][word % 2 * 2 + row % 2] =
            bits_of(values[word / kWords * kVectorSize + word % kWords]);
      }
    };
    TARE_UNROLL for (int tile = 0; tile < Layer::kTiles; ++tile) compute_tile(layer, tile, rows, input, keep);
    compute(rows, result, next, later...);
  }

 public:
  TARE_INLINE HopperChain(const C& sizes, const TensorMap& input) : config(sizes), patches{sizes, input} {}

  template <class... Layers>
  TARE_INLINE void run(const Layers&... layers) const {
    patches.start(layers...);
    RingPosition<C::kStages> position;
    _Pragma("unroll 1") for (int number = patches.first_tile; number < config.tiles();
                             number += patches.tile_stride, position.advance()) {
      const Rows rows = rows_of(patches.locate(number));
      if constexpr (sizeof...(layers) > 1) (prefetch(layers, rows), ...);
      compute(rows, Staged{position, number}, layers...);
    }
  }
};

template <class C, class A>
TARE_INLINE void hopper_chain(const C& config, const A& a, const TensorMap& pixels, const TensorMap& of_a) {
  HopperChain<C>(config, pixels).run(ChainLayer<typename C::Layer0, A>{{}, a, of_a});
}

template <class C, class A, class B>
TARE_INLINE void hopper_chain(const C& config, const A& a, const B& b, const TensorMap& pixels,
                              const TensorMap& of_a, const TensorMap& of_b) {
  HopperChain<C>(config, pixels)
      .run(ChainLayer<typename C::Layer0, A>{{}, a, of_a}, ChainLayer<typename C::Layer1, B>{{}, b, of_b});
}

template <class C, class A, class B, class D>
TARE_INLINE void hopper_chain(const C& config, const A& a, const B& b, const D& d, const TensorMap& pixels,
                              const TensorMap& of_a, const TensorMap& of_b, const TensorMap& of_d) {
  HopperChain<C>(config, pixels)
      .run(ChainLayer<typename C::Layer0, A>{{}, a, of_a}, ChainLayer<typename C::Layer1, B>{{}, b, of_b},
           ChainLayer<typename C::Layer2, D>{{}, d, of_d});
}

}  // namespace tare
