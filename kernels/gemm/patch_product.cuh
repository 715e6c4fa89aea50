// A product whose weights stay in shared memory, for sm_90a: a Matmul, or a convolution with stride 1. A
// tile's pixels are loaded once, with their halo, and each tap multiplies a shifted part of them. Warpgroups
// work on their own, each with its ring of stages.
//
// Config:
//   kWarpgroups, kStages, kStageBytes
//   kPatchY, kPatchX      the pixels of input in a stage
//   kStepY, kStepX        the rows and columns of tiles lie so many pixels apart
//   kWeightBytes, tiles()
//   kGroups               of a lone convolution, whose inputs lie kGroupChannels apart. A block serves one
//   kIsImage              then also kWindowY and X, kDilationY and X; pad_y(), pad_x(), output_height(),
//                         output_width(); the divisors tiles_y() and tiles_x()
//   Layer0                and any later layers, each with
//     Stored              its input's type
//     kRowBytes, kChunks  of its depth in one tile, and the tiles in a tap
//     kColumns, kTileN    which it takes so many at a time
//     kOffset             of its weights in shared memory
#pragma once

#include "arch/hopper_copy.cuh"
#include "arch/hopper_held_mma.cuh"
#include "gemm/tile_epilogue.cuh"

namespace tare {

template <class Layer, class Epilogue>
struct ChainLayer : Layer {
  using Sum = SumOf<typename Layer::Stored>;
  using Body = Epilogue;
  static constexpr int kTiles = ceil_div(Layer::kColumns, Layer::kTileN),
                       kStepBytes = Layer::kTileN * Layer::kRowBytes,
                       kTileK = Layer::kRowBytes / sizeof(typename Layer::Stored);
  const Epilogue& epilogue;
  const TensorMap& weights;
};

// With its first pixel of the result.
struct PatchTile {
  int image, y, x;
};

template <class C>
struct PatchProduct {
  using Head = typename C::Layer0;
  static constexpr int kRowBytes = Head::kRowBytes, kTaps = C::kWindowY * C::kWindowX, kMostLayers = 3;
  // A chunk has whole swizzle patterns.
  static constexpr int kPatchBytes = C::kPatchY * C::kPatchX * kRowBytes,
                       kChunkBytes = ceil_div(C::kPatchY * C::kPatchX, 8) * 8 * kRowBytes;

  const C& config;
  const TensorMap& pixels;
  const int warp = uniform_warp_index(), warpgroup = warp / 4;
  const unsigned held = aligned_shared_memory(),
                 ring = held + C::kWeightBytes + warpgroup * C::kStages * C::kStageBytes;
  const Barrier weights_ready{held + C::kWeightBytes + C::kWarpgroups * C::kStages * C::kStageBytes},
      full = weights_ready[kMostLayers + warpgroup * C::kStages];
  const int group = blockIdx.x % C::kGroups,
            first_tile = blockIdx.x / C::kGroups * C::kWarpgroups + warpgroup,
            tile_stride = gridDim.x / C::kGroups * C::kWarpgroups;

  TARE_INLINE PatchTile locate(unsigned number) const {
    const unsigned place = in_order(config, number, config.tiles());
    if constexpr (C::kIsImage) {
      const unsigned line = place / config.tiles_x();
      return {static_cast<int>(line / config.tiles_y()), config.top_of(line % config.tiles_y() * C::kStepY),
              config.left_of(place % config.tiles_x() * C::kStepX)};
    } else {
      return {0, static_cast<int>(place * C::kStepY), 0};
    }
  }

  TARE_INLINE void load_patch(int stage, int number) const {
    if (threadIdx.x % 128 != 0 || number >= config.tiles()) return;
    const PatchTile tile = locate(number);
    full[stage].arrive_and_expect(Head::kChunks * kPatchBytes);
    TARE_UNROLL for (int chunk = 0; chunk < Head::kChunks; ++chunk) {
      const unsigned to = ring + stage * C::kStageBytes + chunk * kChunkBytes;
      const int depth = group * C::kGroupChannels + chunk * kRowBytes / sizeof(typename Head::Stored);
      if constexpr (C::kIsImage) {
        load_tile(to, pixels, full[stage], depth, tile.x - config.pad_x(),
                  Matrix<2>{{int(tile.y - config.pad_y()), tile.image}});
      } else {
        load_tile(to, pixels, full[stage], depth, tile.y, Matrix<0>{});
      }
    }
  }

  // Once the whole warpgroup is done with the stage of tile `number`.
  TARE_INLINE void refill(int stage, int number) const {
    sync_warpgroup();
    load_patch(stage, number + C::kStages * tile_stride);
    __syncwarp();
  }

  template <class Layer>
  TARE_INLINE void load_weights(const Layer& layer, int number) const {
    const int steps = (number == 0 ? kTaps : 1) * Layer::kChunks;
    weights_ready[number].arrive_and_expect(Layer::kTiles * steps * Layer::kStepBytes);
    _Pragma("unroll 1") for (int i = 0; i < Layer::kTiles * steps; ++i) {
      load_tile(held + Layer::kOffset + i * Layer::kStepBytes, layer.weights, weights_ready[number],
                i % steps * Layer::kTileK, i / steps * Layer::kTileN, config.matrix_b0(group));
    }
  }

  // For so many blocks of 64 rows, from pixel `first` of the patch on. Each 8 rows are adjacent pixels, and
  // start kPitch pixels after the last 8.
  template <class Layer, int kPitch, class Sum, int kBlocks, int kCount>
  TARE_INLINE void multiply_patch(Sum (&sums)[kBlocks][kCount], int tile, int stage, int first = 0) const {
    constexpr int kSteps = kTaps * Layer::kChunks;
    const UInt64 left = describe_tile<kRowBytes, kPitch>(ring + stage * C::kStageBytes + first * kRowBytes),
                 right = describe_tile<kRowBytes>(held + tile * kSteps * Layer::kStepBytes);
    TARE_UNROLL for (auto& block : sums) pin(block);
    begin_multiplies();
    TARE_UNROLL for (int step = 0; step < kSteps; ++step) {
      const int tap = step / Layer::kChunks,
                shift = tap / C::kWindowX * C::kDilationY * C::kPatchX + tap % C::kWindowX * C::kDilationX;
      TARE_UNROLL for (int k = 0; k < kRowBytes; k += 32) {
        TARE_UNROLL for (int block = 0; block < kBlocks; ++block) {
          const UInt64 rows = move_tile(left, step % Layer::kChunks * kChunkBytes +
                                                  (shift + block * 8 * kPitch) * kRowBytes + k),
                       columns = move_tile(right, step * Layer::kStepBytes + k);
          if constexpr (kSame<typename Layer::Stored, E4M3>) {
            multiply_float8<E4M3>(sums[block], rows, columns, true);
          } else {
            multiply<typename Layer::Stored>(sums[block], rows, columns);
          }
        }
      }
    }
    end_multiplies<0>();
    TARE_UNROLL for (auto& block : sums) pin(block);
  }

  // Returns when the weights are there, and the first patches on their way.
  template <class... Layers>
  TARE_INLINE void start(const Layers&... layers) const {
    let_next_kernel_start();
    if (threadIdx.x == 0) {
      (prefetch_map(layers.weights), ...), prefetch_map(pixels);
      TARE_UNROLL for (int i = 0; i < kMostLayers + C::kWarpgroups * C::kStages; ++i) weights_ready[i].init(
          1);
      publish_barriers();
      int number = 0;
      (load_weights(layers, number++), ...);
    }
    __syncthreads();
    wait_for_inputs();
    TARE_UNROLL for (int stage = 0; stage < C::kStages; ++stage)
        load_patch(stage, first_tile + stage * tile_stride);
    __syncwarp();
    TARE_UNROLL for (int number = 0; number < sizeof...(layers); ++number) weights_ready[number].wait(0);
  }
};

}  // namespace tare
