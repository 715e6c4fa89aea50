// A convolution with stride 1 and few outputs, for sm_90a. An implicit GEMM would load each pixel once for
// every tap, and the weights once for every tile. Here the weights stay in shared memory, a tile's pixels are
// loaded once, with their halo, and each tap multiplies a shifted part of them. Warpgroups work on their own.
//
// Config:
//   Stored, kTileN, kTileK, kSpareRegisters  as in hopper_gemm.cuh
//   kWarpgroups, kStages                     and the patches that each holds
//   kRowBlocks                               a tile is 8 pixels wide, and 8 high for each
//   kChunks                                  of kTileK channels
//   kWindowY and X, kDilationY and X; pad_y(), pad_x(), output_height(), output_width(), columns();
//   the divisors tiles_y() and tiles_x(); tiles()
// Epilogue: see tile_epilogue.cuh. Each output pixel is a row.
#pragma once

#include "arch/hopper_copy.cuh"
#include "arch/hopper_narrow_mma.cuh"
#include "gemm/tile_epilogue.cuh"

namespace tare {

template <class Config, class Epilogue>
class HopperDirectConv {
  using C = Config;
  using Index = typename C::Index;
  using Sum = SumOf<typename C::Stored>;
  static constexpr int kRowBytes = sizeof(typename C::Stored) * C::kTileK;
  static constexpr int kPatchX = 8 + (C::kWindowX - 1) * C::kDilationX,
                       kPatchY = 8 * C::kRowBlocks + (C::kWindowY - 1) * C::kDilationY;
  static constexpr int kPatchBytes = kPatchY * kPatchX * kRowBytes,
                       kChunkBytes =
                           ceil_div(kPatchY * kPatchX, 8) * 8 * kRowBytes;  // whole swizzle patterns
  static constexpr int kSteps = C::kWindowY * C::kWindowX * C::kChunks, kStepBytes = C::kTileN * kRowBytes,
                       kStageBytes = C::kChunks * kChunkBytes;
  static constexpr int kRowsEach = 2 * C::kRowBlocks, kUnits = C::kTileN / 32 * kRowsEach;

  struct Tile {
    int image, y, x;
  };

  const C& config;
  const TensorMap &pixels, &weights;
  const int warp = uniform_warp_index(), group = warp / 4;
  const unsigned held = aligned_shared_memory(),
                 ring = held + kSteps * kStepBytes + group * C::kStages * kStageBytes;
  const Barrier weights_ready{held + kSteps * kStepBytes + C::kWarpgroups * C::kStages * kStageBytes},
      full = weights_ready[1 + group * C::kStages];
  const int first_tile = blockIdx.x * C::kWarpgroups + group, tile_stride = gridDim.x * C::kWarpgroups;

  TARE_INLINE Tile locate(unsigned number) const {
    const unsigned place = in_order(config, number, config.tiles()), line = place / config.tiles_x();
    return {static_cast<int>(line / config.tiles_y()),
            static_cast<int>(line % config.tiles_y() * (8 * C::kRowBlocks)),
            static_cast<int>(place % config.tiles_x() * 8)};
  }

  TARE_INLINE void load_patch(int stage, int number) const {
    if (threadIdx.x % 128 != 0 || number >= config.tiles()) return;
    const Tile tile = locate(number);
    full[stage].arrive_and_expect(C::kChunks * kPatchBytes);
    TARE_UNROLL for (int chunk = 0; chunk < C::kChunks; ++chunk) {
      load_tile(ring + stage * kStageBytes + chunk * kChunkBytes, pixels, full[stage], chunk * C::kTileK,
                tile.x - config.pad_x(), Matrix<2>{{int(tile.y - config.pad_y()), tile.image}});
    }
  }

  TARE_INLINE void multiply_tile(Sum (&sums)[C::kRowBlocks][C::kTileN / 2], int stage) const {
    const UInt64 left = describe_tile<kRowBytes, kPatchX>(ring + stage * kStageBytes),
                 right = describe_tile<kRowBytes>(held);
    TARE_UNROLL for (auto& block : sums) pin(block);
    begin_multiplies();
    TARE_UNROLL for (int step = 0; step < kSteps; ++step) {
      const int tap = step / C::kChunks,
                shift = tap / C::kWindowX * C::kDilationY * kPatchX + tap % C::kWindowX * C::kDilationX;
      TARE_UNROLL for (int k = 0; k < kRowBytes; k += 32) {
        TARE_UNROLL for (int block = 0; block < C::kRowBlocks; ++block) {
          const UInt64 rows = move_tile(left, step % C::kChunks * kChunkBytes +
                                                  (shift + block * 8 * kPatchX) * kRowBytes + k),
                       columns = move_tile(right, step * kStepBytes + k);
          if constexpr (kSame<typename C::Stored, E4M3>) {
            multiply_float8<E4M3>(sums[block], rows, columns, true);
          } else {
            multiply<typename C::Stored>(sums[block], rows, columns);
          }
        }
      }
    }
    end_multiplies<0>();
    TARE_UNROLL for (auto& block : sums) pin(block);
  }

  TARE_INLINE void start() const {
    if (threadIdx.x == 0) {
      prefetch_map(weights), prefetch_map(pixels);
      TARE_UNROLL for (int i = 0; i <= C::kWarpgroups * C::kStages; ++i) weights_ready[i].init(1);
      publish_barriers();
      weights_ready.arrive_and_expect(kSteps * kStepBytes);
      _Pragma("unroll 1") for (int step = 0; step < kSteps; ++step)
          load_tile(held + step * kStepBytes, weights, weights_ready, step * C::kTileK, 0, Matrix<0>{});
    }
    __syncthreads();
    wait_for_inputs();
    TARE_UNROLL for (int stage = 0; stage < C::kStages; ++stage)
        load_patch(stage, first_tile + stage * tile_stride);
    __syncwarp();
    weights_ready.wait(0);
  }

 public:
  TARE_INLINE HopperDirectConv(const C& sizes, const TensorMap& input, const TensorMap& packed)
      : config(sizes), pixels(input), weights(packed) {}

  TARE_INLINE void run(const Epilogue& epilogue) const {
    let_next_kernel_start();
    start();
    RingPosition<C::kStages> position;
    _Pragma("unroll 1") for (int number = first_tile; number < config.tiles();
                             number += tile_stride, position.advance()) {
      const Tile tile = locate(number);
      const Index width = config.output_width(), top = Index(tile.image) * config.output_height(),
                  x = tile.x + threadIdx.x % 32 / 4, y = tile.y + warp % 4 * 2;
      TileEpilogue<Epilogue, Index, kUnits, kRowsEach, C::kSpareRegisters> finisher(
          epilogue, 0, (top + y) * width + x, x < width ? (top + config.output_height()) * width : 0, 0,
          config.columns(), width);
      Sum sums[C::kRowBlocks][C::kTileN / 2] = {};
      full[position.stage].wait(position.parity);
      multiply_tile(sums, position.stage);
      sync_warpgroup();
      load_patch(position.stage, number + C::kStages * tile_stride);
      __syncwarp();
      TARE_UNROLL for (int unit = 0; unit < kUnits; ++unit) {
        Sum values[8];
        take_unit(sums[unit % kRowsEach / 2], unit / kRowsEach, unit % 2, values);
        finisher.finish(unit, values);
      }
    }
  }
};

template <class Config, class Epilogue>
TARE_INLINE void hopper_direct_conv(const Config& config, const Epilogue& epilogue, const TensorMap& pixels,
                                    const TensorMap& weights) {
  HopperDirectConv<Config, Epilogue>(config, pixels, weights).run(epilogue);
}

}  // namespace tare
