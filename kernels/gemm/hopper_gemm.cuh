// A matrix product or an implicit-GEMM convolution, for sm_90a. One producer
// thread feeds a ring of shared-memory stages by TMA; consumer warpgroups multiply with wgmma. A block takes
// tile after tile.
//
// Config:
//   Stored                  A's type: 8-bit integers, E4M3, Half, BFloat or float
//   kSplits                 floats are split, by a producer that is a whole warpgroup: see hopper_split.cuh.
//                           If not, TMA rounds them to TF32
//   kConsumers, kRowBlocks  warpgroups, and the blocks of 64 rows that each multiplies
//   kTileN, kTileK          a stage's columns and depth
//   kStages, kSteps         tiles in the ring, and along the depth
//   kBand                   see tile_order.cuh
//   kPingPong               two consumers have tiles of their own, so that epilogues overlap products
//   kSplitK                 blocks of a cluster that each take a part of the depth, for one tile
//   kMulticasts             two blocks take adjacent row tiles, and each loads half of B for both
//   kMovesRegisters         the producer is a whole warpgroup, which gives its registers to the consumers
//   kSpareRegisters         for the epilogue's early loads
//   kPacksDown              see tile_epilogue.cuh
//   kPromotionSteps         FP8 sums keep only 14 bits, so they are added to FP32 ones after this many steps.
//                           It is 0 where that is never needed
//   kPackedB                B is weights, laid out by pack_weights()
//   kIsBiased               the sums start from bias(batch), which is by column
//   kBlockA, kBlockB        if not 0, that operand lies transposed, and is loaded in blocks of so many of its
//                           rows or columns
//   kGatheredAxes           2 if A is an image, 3 if it is a volume, else 0. Then kChunks (steps in a tap),
//                           kGroupChannels, and along each axis kWindowX, kStrideX, kDilationX, kPadX and
//                           the divisor outputs_x()
//   batches(), rows(), columns(), matrix_a(batch), matrix_b(batch)
// Moments: optional. For it, and for more of the Config, see row_moments.cuh.
#pragma once

#include "arch/hopper_copy.cuh"
#include "arch/hopper_narrow_mma.cuh"
#include "gemm/hopper_split.cuh"
#include "gemm/row_moments.cuh"
#include "gemm/tile_order.cuh"

namespace tare {

template <class Config, class Epilogue>
class HopperGemm {
  using C = Config;
  using Index = typename C::Index;
  using Position = RingPosition<C::kStages>;
  using Sum = SumOf<typename C::Stored>;
  static constexpr int kSharers = C::kPingPong ? 1 : C::kConsumers;  // warpgroups on one tile
  static constexpr int kTileM = kSharers * C::kRowBlocks * 64,
                       kRowBytes = sizeof(typename C::Stored) * C::kTileK;
  static constexpr int kBytesA = kTileM * kRowBytes, kBytesB = C::kTileN * kRowBytes;
  static constexpr int kLoadedBytes = kBytesA + kBytesB,
                       kStageBytes = kLoadedBytes + (C::kSplits ? kBytesB : 0);
  static constexpr int kPair = C::kMulticasts ? 2 : 1, kCluster = kPair * C::kSplitK;
  static constexpr int kRowsEach = 2 * C::kRowBlocks, kUnits = C::kTileN / 32 * kRowsEach,
                       kOwnUnits = kUnits / C::kSplitK;
  static constexpr int kTermRegisters = C::kSplits || C::kPromotionSteps > 0 ? C::kTileN / 2 : 0;
  static constexpr int kPartialBytes = C::kSplitK > 1 ? kTileM* C::kTileN * 4 : 0;

  struct Tile {
    int batch, row, column;
  };

  const C& config;
  const TensorMap &a, &b;
  const unsigned ring = aligned_shared_memory(), partials = ring + C::kStages * kStageBytes;
  const Barrier full{partials + kPartialBytes}, empty = full[C::kStages], turn = empty[C::kStages],
                                                summed = turn[2], split = summed[1];
  const int rank = blockIdx.x % kCluster, first_tile = blockIdx.x / kCluster,
            tile_stride = gridDim.x / kCluster;
  const int first_step = C::kSplitK > 1 ? rank* C::kSteps / C::kSplitK : 0;
  const int steps =
      C::kSteps % C::kSplitK == 0 ? C::kSteps / C::kSplitK : (rank + 1) * C::kSteps / C::kSplitK - first_step;
  const unsigned column_tiles = ceil_div(config.columns(), C::kTileN),
                 row_tiles = ceil_div(config.rows(), kTileM*kPair);
  const int tiles = config.batches() * row_tiles * column_tiles;

  TARE_INLINE Tile locate(unsigned number) const {
    const TilePlace place =
        place_tile<C::kBand>(in_order(config, number, tiles), config.batches() == 1, row_tiles, column_tiles);
    return {static_cast<int>(place.batch),
            static_cast<int>((place.row * kPair + (C::kMulticasts ? rank : 0)) * kTileM),
            static_cast<int>(place.column * C::kTileN)};
  }

  TARE_INLINE void load_a(int stage, const Tile& tile, unsigned step) const {
    const unsigned to = ring + stage * kStageBytes;
    if constexpr (C::kGatheredAxes > 0) {
      const unsigned tap = step / C::kChunks, tap_line = tap / C::kWindowX, pixel = tile.row,
                     line = pixel / config.outputs_x(), plane = line / config.outputs_y();
      const int channel = tile.batch * C::kGroupChannels + step % C::kChunks * C::kTileK,
                x = pixel % config.outputs_x() * C::kStrideX - C::kPadX,
                y = line % config.outputs_y() * C::kStrideY - C::kPadY,
                tap_x = tap % C::kWindowX * C::kDilationX;
      if constexpr (C::kGatheredAxes == 2) {
        load_pixels(to, a, full[stage], channel, x, y, plane, tap_x, tap_line * C::kDilationY);
      } else {
        load_voxels(to, a, full[stage], channel, x, y, plane % config.outputs_z() * C::kStrideZ - C::kPadZ,
                    plane / config.outputs_z(), tap_x, tap_line % C::kWindowY * C::kDilationY,
                    tap_line / C::kWindowY * C::kDilationZ);
      }
    } else if constexpr (C::kBlockA > 0) {
      TARE_UNROLL for (int row = 0; row < kTileM; row += C::kBlockA)
          load_tile(to + row * kRowBytes, a, full[stage], tile.row + row, step * C::kTileK,
                    config.matrix_a(tile.batch));
    } else {
      load_tile(to, a, full[stage], step * C::kTileK, tile.row, config.matrix_a(tile.batch));
    }
  }

  TARE_INLINE void load_b(int stage, const Tile& tile, int step) const {
    const unsigned to = ring + stage * kStageBytes + kBytesA;
    if constexpr (C::kMulticasts) {
      const int half = rank * (C::kTileN / 2);
      load_tile_for_pair(to + half * kRowBytes, b, full[stage], step * C::kTileK, tile.column + half);
    } else if constexpr (C::kBlockB > 0) {
      TARE_UNROLL for (int column = 0; column < C::kTileN; column += C::kBlockB)
          load_tile(to + column * kRowBytes, b, full[stage], tile.column + column, step * C::kTileK,
                    config.matrix_b(tile.batch));
    } else {
      load_tile(to, b, full[stage], step * C::kTileK, tile.column, config.matrix_b(tile.batch));
    }
  }

  // Weights do not depend on the kernel before this one, so they are fetched while it still runs.
  TARE_INLINE void fill_ring(const Tile& tile, int count) const {
    if constexpr (!C::kPackedB) wait_for_inputs();
    _Pragma("unroll 1") for (int i = 0; i < count; ++i) {
      full[i].arrive_and_expect(kLoadedBytes);
      load_b(i, tile, first_step + i);
    }
    if (C::kPackedB && !C::kMulticasts && config.batches() == 1 && tile.row == 0 && tiles <= tile_stride) {
      _Pragma("unroll 1") for (int i = count; i < steps; ++i)
          prefetch_tile(b, (first_step + i) * C::kTileK, tile.column);
    }
    wait_for_inputs();
    _Pragma("unroll 1") for (int i = 0; i < count; ++i) load_a(i, tile, first_step + i);
  }

  TARE_INLINE void produce() const {
    int step = least(C::kStages, steps);
    fill_ring(locate(first_tile), step);
    Position position;
    position.skip(step);
    for (int number = first_tile; number < tiles; number += tile_stride, step = 0) {
      const Tile tile = locate(number);
      _Pragma("unroll 1") for (; step < steps; ++step, position.advance()) {
        empty[position.stage].wait(position.parity ^ 1);
        full[position.stage].arrive_and_expect(kLoadedBytes);
        load_a(position.stage, tile, first_step + step);
        load_b(position.stage, tile, first_step + step);
      }
    }
  }

  TARE_INLINE void release(int stage) const {
    const int lane = threadIdx.x % 32;
    if constexpr (C::kMulticasts) {
      if (lane < 2) empty[stage].arrive_in_block(lane);
    } else {
      if (lane == 0) empty[stage].arrive();
    }
  }

  // An operand's tile, and the bytes from one multiply's part of its depth to the next.
  template <int kBlock>
  static TARE_INLINE UInt64 describe(unsigned address) {
    return kBlock > 0 ? describe_transposed_tile<most(2 * kBlock, 32), C::kTileK>(address)
                      : describe_tile<kRowBytes>(address);
  }
  static constexpr int kDeeperA = 32 * most(C::kBlockA, 1), kDeeperB = 32 * most(C::kBlockB, 1);

  TARE_INLINE void multiply_tile(Sum (&sums)[C::kRowBlocks][C::kTileN / 2], int consumer,
                                 Position& position) const {
    const unsigned own_rows = C::kPingPong ? 0 : consumer * C::kRowBlocks * 64 * kRowBytes;
    TARE_UNROLL for (auto& block : sums) pin(block);
    int previous = 0;
    // With narrow tiles, working out each stage's addresses takes longer than its multiplies.
    constexpr bool kIsOneLap = C::kSteps == C::kStages * C::kSplitK;
    constexpr int kUnrolled = kIsOneLap ? C::kStages : 1;
    if constexpr (kIsOneLap) position.stage = 0;
    _Pragma("unroll kUnrolled") for (int step = 0; step < steps; ++step, position.advance()) {
      const unsigned stage = ring + position.stage * kStageBytes;
      const UInt64 left = describe<C::kBlockA>(stage + own_rows),
                   right = describe<C::kBlockB>(stage + kBytesA);
      full[position.stage].wait(position.parity);
      begin_multiplies();
      TARE_UNROLL for (int k = 0; k < kRowBytes / 32; ++k) {
        TARE_UNROLL for (int block = 0; block < C::kRowBlocks; ++block) {
          const UInt64 rows = left + (block * 64 * kRowBytes + kDeeperA * k) / 16;
          if constexpr (kSame<typename C::Stored, E4M3>) {
            multiply_float8<E4M3>(sums[block], rows, right + 2 * k, true);
          } else if constexpr (C::kBlockA + C::kBlockB > 0) {
            multiply<typename C::Stored, (C::kBlockA > 0), (C::kBlockB > 0)>(sums[block], rows,
                                                                             right + kDeeperB * k / 16);
          } else {
            multiply<typename C::Stored>(sums[block], rows, right + 2 * k);
          }
        }
      }
      end_multiplies<1>();
      if (step > 0) release(previous);
      previous = position.stage;
    }
    if (C::kPingPong && threadIdx.x % 32 == 0) turn[1 - consumer].arrive();
    wait_for_multiplies();
    TARE_UNROLL for (auto& block : sums) pin(block);
    release(previous);
  }

  // Adds kCount steps to one block of rows after another, so that all share one set of terms.
  template <int kCount>
  TARE_INLINE void multiply_and_promote(float (&sums)[C::kRowBlocks][C::kTileN / 2],
                                        float (&terms)[C::kTileN / 2], int consumer, Position& position,
                                        bool is_last) const {
    const unsigned own_rows = C::kPingPong ? 0 : consumer * C::kRowBlocks * 64 * kRowBytes;
    const Position first = position;
    TARE_UNROLL for (int block = 0; block < C::kRowBlocks; ++block) {
      const bool releases = block + 1 == C::kRowBlocks;
      int previous = 0;
      position = first;
      pin(terms);
      TARE_UNROLL for (int step = 0; step < kCount; ++step, position.advance()) {
        const unsigned stage = ring + position.stage * kStageBytes;
        const UInt64 left = describe_tile<kRowBytes>(stage + own_rows + block * 64 * kRowBytes),
                     right = describe_tile<kRowBytes>(stage + kBytesA);
        if (block == 0) full[position.stage].wait(position.parity);
        begin_multiplies();
        TARE_UNROLL for (int k = 0; k < kRowBytes / 32; ++k)
            multiply_float8<E4M3>(terms, left + 2 * k, right + 2 * k, step + k > 0);
        end_multiplies<1>();
        if (releases && step > 0) release(previous);
        previous = position.stage;
      }
      if (C::kPingPong && releases && is_last && threadIdx.x % 32 == 0) turn[1 - consumer].arrive();
      wait_for_multiplies();
      pin(terms);
      if (releases) release(previous);
      TARE_UNROLL for (int i = 0; i < C::kTileN / 2; ++i) sums[block][i] += terms[i];
    }
  }

  TARE_INLINE void multiply_promoted_tile(float (&sums)[C::kRowBlocks][C::kTileN / 2], int consumer,
                                          Position& position) const {
    constexpr int kEach = C::kPromotionSteps;
    float terms[C::kTileN / 2] = {};
    int left = steps;
    _Pragma("unroll 1") for (; left >= kEach; left -= kEach)
        multiply_and_promote<kEach>(sums, terms, consumer, position, left == kEach);
    if constexpr (kEach > 1 && C::kSteps % (kEach * C::kSplitK) != 0) {
      _Pragma("unroll 1") for (; left > 0; --left)
          multiply_and_promote<1>(sums, terms, consumer, position, left == 1);
    }
  }

  TARE_INLINE void split_stages(int thread) const {
    Position position;
    for (int number = first_tile; number < tiles; number += tile_stride) {
      _Pragma("unroll 1") for (int step = 0; step < steps; ++step, position.advance()) {
        const unsigned right = ring + position.stage * kStageBytes + kBytesA;
        full[position.stage].wait(position.parity);
        split_tile<kBytesB>(right, right + kBytesB, thread);
        if (thread % 32 == 0) split[position.stage].arrive();
      }
    }
  }

  // While one consumer adds its terms and splits its next rows, another multiplies.
  TARE_INLINE void multiply_split_tile(float (&sums)[C::kTileN / 2], int consumer, Position& position) const {
    static_assert(C::kRowBlocks == 1 && !C::kPingPong && !C::kMulticasts);
    float terms[C::kTileN / 2] = {};
    _Pragma("unroll 1") for (int step = 0; step < steps; ++step, position.advance()) {
      const unsigned stage = ring + position.stage * kStageBytes;
      full[position.stage].wait(position.parity);
      const SplitRows<kRowBytes> rows(stage + consumer * 64 * kRowBytes);
      split[position.stage].wait(position.parity);
      rows.multiply(terms, describe_tile<kRowBytes>(stage + kBytesA),
                    describe_tile<kRowBytes>(stage + kLoadedBytes));
      release(position.stage);
      TARE_UNROLL for (int i = 0; i < C::kTileN / 2; ++i) sums[i] += terms[i];
    }
  }

  // It is constant, so this comes before the wait for the inputs.
  TARE_INLINE void start_from_bias(const Tile& tile, Sum (&sums)[C::kRowBlocks][C::kTileN / 2]) const {
    constexpr int kVectorSize = Epilogue::kVectorSize;
    TARE_UNROLL for (int first = 0; first < C::kTileN / 4; first += kVectorSize) {
      const Index column =
          tile.column + first / 8 * 32 + ColumnRuns<Epilogue>::column(threadIdx.x % 4, first % 8);
      const bool fits = config.columns() % C::kTileN == 0;
      const auto bias = load_pack<kVectorSize>(
          config.bias(tile.batch) + (fits ? column : least<Index>(column, config.columns() - kVectorSize)));
      TARE_UNROLL for (int row = 0; row < kRowsEach; ++row) {
        TARE_EACH_COMPONENT sums[row / 2][(first + component) / 2 * 4 + row % 2 * 2 + component % 2] =
            bias[component];
      }
    }
  }

  // Each block of the cluster finishes a share of the units. It adds their parts in order of rank.
  template <class Finisher>
  TARE_INLINE void finish_split(const Sum (&sums)[C::kTileN / 2], Finisher& finisher) const {
    const auto slot = [&](int unit, int sender, int half) {
      return partials + (((unit * C::kSplitK + sender) * 2 + half) * C::kConsumers * 128 + threadIdx.x) * 16;
    };
    TARE_UNROLL for (int unit = 0; unit < kUnits; ++unit) {
      Sum values[8];
      take_unit(sums, unit / 2, unit % 2, values);
      TARE_UNROLL for (int half = 0; half < 2; ++half) {
        send_to_block(unit / kOwnUnits, slot(unit % kOwnUnits, rank, half), summed, values + 4 * half);
      }
    }
    summed.wait(0);
    TARE_UNROLL for (int unit = 0; unit < kOwnUnits; ++unit) {
      Sum values[8] = {};
      TARE_UNROLL for (int part = 0; part < 2 * C::kSplitK; ++part) {
        add_from_shared(slot(unit, part / 2, part % 2), values + 4 * (part % 2));
      }
      if constexpr (!C::kPackedB) ColumnRuns<Epilogue>::gather(values);
      finisher.finish(unit, values);
    }
  }

  template <class Moments>
  TARE_INLINE void consume(const Moments& moments, const Epilogue& epilogue, int warp) const {
    const int consumer = warp / 4, lane = threadIdx.x % 32,
              first_unit = C::kSplitK > 1 ? rank * kOwnUnits : 0;
    const int own_row =
        (C::kPingPong ? 0 : consumer * C::kRowBlocks * 64) + warp % 4 * 16 + lane / 4 + first_unit % 2 * 8;
    const int own_column = first_unit / 2 * 32;
    Position position;
    unsigned turn_parity = consumer == 0 ? 1 : 0;
    if (C::kPingPong && consumer == 1) position.skip(steps);
    for (int number = first_tile + (C::kPingPong ? consumer * tile_stride : 0); number < tiles;
         number += (C::kPingPong ? 2 : 1) * tile_stride) {
      const Tile tile = locate(number);
      Sum sums[C::kRowBlocks][C::kTileN / 2] = {};
      if constexpr (C::kIsBiased) start_from_bias(tile, sums);
      using Plain = TileEpilogue<Epilogue, Index, kOwnUnits, kRowsEach, C::kSpareRegisters, 64, C::kPacksDown,
                                 kTermRegisters>;
      EpilogueWithMoments<C, Moments, Epilogue, kRowsEach, Plain> finisher(
          config, moments, epilogue, tile.batch, tile.row + own_row, tile.column + own_column);
      if constexpr (C::kPingPong) turn[consumer].wait(turn_parity);
      if constexpr (C::kSplits) {
        multiply_split_tile(sums[0], consumer, position);
      } else if constexpr (C::kPromotionSteps > 0) {
        multiply_promoted_tile(sums, consumer, position);
      } else {
        multiply_tile(sums, consumer, position);
      }
      if constexpr (C::kSplitK > 1) return finish_split(sums[0], finisher);
      TARE_UNROLL for (int unit = 0; unit < kOwnUnits; ++unit) {
        Sum values[8];
        take_unit(sums[unit % kRowsEach / 2], unit / kRowsEach, unit % 2, values);
        if constexpr (!C::kPackedB) ColumnRuns<Epilogue>::gather(values);
        finisher.finish(unit, values);
      }
      if constexpr (C::kPingPong) position.skip(steps), turn_parity ^= 1;
    }
  }

 public:
  TARE_INLINE HopperGemm(const C& sizes, const TensorMap& map_a, const TensorMap& map_b)
      : config(sizes), a(map_a), b(map_b) {}

  template <class Moments>
  TARE_INLINE void run(const Moments& moments, const Epilogue& epilogue) const {
    constexpr int kProducer = C::kConsumers * 128;
    let_next_kernel_start();
    if (threadIdx.x == kProducer) prefetch_map(b), prefetch_map(a);
    if (threadIdx.x < C::kStages) {
      full[threadIdx.x].init(1);
      empty[threadIdx.x].init(4 * kSharers * kPair);
      if constexpr (C::kSplits) split[threadIdx.x].init(kSplitterWarps);
      if (C::kPingPong && threadIdx.x == 0) turn[0].init(4), turn[1].init(4);
      if (C::kSplitK > 1 && threadIdx.x == 0) summed.init(1), summed.arrive_and_expect(kPartialBytes);
      publish_barriers();
    }
    __syncthreads();
    if constexpr (kCluster > 1) cluster_sync();

    if (const int warp = uniform_warp_index(); warp >= kProducer / 32) {
      if constexpr (C::kMovesRegisters)
        asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(C::kConsumers == 2 ? 40 : 32));
      if (warp == kProducer / 32 && is_elected()) produce();
      if constexpr (C::kSplits) {
        if (warp > kProducer / 32) split_stages(threadIdx.x - kProducer - 32);
      }
    } else {
      if constexpr (C::kMovesRegisters)
        asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(C::kConsumers == 2 ? 232 : 160));
      consume(moments, epilogue, warp);
    }
    // A block must outlive its partner's last arrival on its barriers.
    if constexpr (C::kMulticasts) cluster_sync();
  }
};

template <class Config, class Epilogue>
TARE_INLINE void hopper_gemm(const Config& config, const Epilogue& epilogue, const TensorMap& a,
                             const TensorMap& b) {
  HopperGemm<Config, Epilogue>(config, a, b).run(NoMoments(), epilogue);
}

template <class Config, class Moments, class Epilogue>
TARE_INLINE void hopper_gemm(const Config& config, const Moments& moments, const Epilogue& epilogue,
                             const TensorMap& a, const TensorMap& b) {
  HopperGemm<Config, Epilogue>(config, a, b).run(moments, epilogue);
}

}  // namespace tare
