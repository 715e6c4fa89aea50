// Every round of a recurrent layer, for sm_80 and later. A cluster takes one direction and 8 samples. Its
// blocks share out the units, and keep their weights on the chip: in registers, and the rest in shared
// memory. After each round they send each other their part of the next operand. A cluster's blocks all run at
// once, so none waits in vain.
//
// A thread carries the states of one unit and sample. A warp multiplies 16 units of every gate, over a
// quarter of the depth. The weights lie as [direction][block][warp][chunk][gate][lane], and
// families/gemm/recurrence.cpp says how.
//
// Config:
//   Tier, Stored, kSplits  as for multiply_in_warp()
//   kBlocks, kBlockUnits   a multiple of 16
//   kUnits, kDirections, kGates, kStates
//   kChunks, kHeldChunks   32 bytes of the depth each: those of a warp, and those of them in registers
//   samples(), rounds()
// Start, Step: bodies as in tile_epilogue.cuh, over (round and direction, sample, unit). Their vector holds
// the gates'
//   sums and then the states. They replace the states, and leave the operand in place of the first sum.
#pragma once

#include "arch/hopper_copy.cuh"
#include "arch/warp_mma.cuh"
#include "pointwise/scalar_ops.cuh"

namespace tare {

template <class Config>
class Recurrence {
  using C = Config;
  using Index = typename C::Index;
  using Stored = typename C::Stored;
  static constexpr int kSlices = 4, kWarps = C::kBlockUnits / 4, kThreads = 32 * kWarps,
                       kSize = sizeof(Stored);
  // The padding puts the rows that are read together in different banks.
  static constexpr int kRowBytes = kSlices * C::kChunks * 32 + 32, kOperandBytes = 8 * kRowBytes,
                       kPitch = C::kBlockUnits + 4;
  static constexpr int kOwnBytes = C::kBlockUnits * kSize, kKept = C::kChunks - C::kHeldChunks;
  // Shared memory has two operands, then these.
  static constexpr int kOutbox = 2 * kOperandBytes, kSums = kOutbox + 8 * kOwnBytes,
                       kWeights = kSums + kSlices * C::kGates * 8 * kPitch * 4,
                       kBarriers = kWeights + kWarps * kKept * C::kGates * 512;

  const C& config;
  const unsigned lane = threadIdx.x % 32, warp = threadIdx.x / 32, rank = blockIdx.x % C::kBlocks;
  const unsigned direction = blockIdx.x / C::kBlocks % C::kDirections,
                 own_unit = threadIdx.x % C::kBlockUnits, own_sample = threadIdx.x / C::kBlockUnits;
  const Index unit = rank * C::kBlockUnits + own_unit,
              sample = Index(blockIdx.x / C::kBlocks / C::kDirections) * 8 + own_sample;
  const Barrier arrived{shared_memory() + kBarriers};  // one for each operand
  uint4 held[C::kHeldChunks][C::kGates];

  TARE_INLINE uint4& kept(int chunk, int gate) const {
    return shared_array<uint4>(
        kWeights)[((warp * kKept + chunk - C::kHeldChunks) * C::kGates + gate) * 32 + lane];
  }

  TARE_INLINE void load_weights(const uint4* weights) {
    weights += ((direction * C::kBlocks + rank) * kWarps + warp) * C::kChunks * C::kGates * 32 + lane;
    TARE_UNROLL for (int i = 0; i < C::kChunks * C::kGates; ++i) {
      const int chunk = i / C::kGates, gate = i % C::kGates;
      (chunk < C::kHeldChunks ? held[least(chunk, C::kHeldChunks - 1)][gate] : kept(chunk, gate)) =
          weights[32 * i];
    }
    for (int i = threadIdx.x; i < kOutbox / 16; i += kThreads) shared_array<uint4>()[i] = {};
    if constexpr (C::kBlocks > 1) {
      if (threadIdx.x == 0) arrived[0].init(1), arrived[1].init(1), publish_barriers();
      cluster_sync_memory();
    } else {
      __syncthreads();
    }
  }

  // Returns when the whole operand of the round is here. No block is more than a round ahead, so two are
  // enough.
  TARE_INLINE void exchange(unsigned round, float element) const {
    const int operand = round % 2 * kOperandBytes;
    shared_array<Stored>(C::kBlocks > 1 ? kOutbox + own_sample * kOwnBytes
                                        : operand + own_sample * kRowBytes)[own_unit] =
        narrow<Stored>(element);
    __syncthreads();
    if constexpr (C::kBlocks > 1) {
      constexpr int kVectors = kOwnBytes / 16;
      if (threadIdx.x == 0) arrived[round % 2].arrive_and_expect(C::kBlocks * 8 * kOwnBytes);
      TARE_UNROLL for (int first = 0; first < C::kBlocks * 8 * kVectors; first += kThreads) {
        const unsigned place = first + threadIdx.x, vector = place % (8 * kVectors);
        if (place >= C::kBlocks * 8 * kVectors) break;
        const auto words = load_pack<4>(shared_array<float>(kOutbox) + 4 * vector);
        send_to_block(place / (8 * kVectors),
                      shared_memory() + operand + vector / kVectors * kRowBytes + rank * kOwnBytes +
                          vector % kVectors * 16,
                      arrived[round % 2], words.elements);
      }
      arrived[round % 2].wait(round / 2 % 2);
    }
  }

  TARE_INLINE float* sums_of(int slice, int gate) const {
    return shared_array<float>(kSums) + (slice * C::kGates + gate) * 8 * kPitch;
  }

  // Leaves this thread's sums at the start of `values`.
  TARE_INLINE void multiply(unsigned round, float* values) const {
    const unsigned slice = warp % kSlices, start = round % 2 * kOperandBytes + lane / 4 * kRowBytes +
                                                   slice * C::kChunks * 32 + lane % 4 * 8;
    float sums[C::kGates][4] = {};
    TARE_UNROLL for (int chunk = 0; chunk < C::kChunks; ++chunk) {
      const uint2 pair = *shared_array<uint2>(start + 32 * chunk);
      unsigned right[2] = {pair.x, pair.y};
      round_operand<C>(right);
      TARE_UNROLL for (int gate = 0; gate < C::kGates; ++gate) {
        const uint4 part =
            chunk < C::kHeldChunks ? held[least(chunk, C::kHeldChunks - 1)][gate] : kept(chunk, gate);
        unsigned left[4] = {part.x, part.y, part.z, part.w};
        round_operand<C>(left);
        multiply_in_warp<C>(sums[gate], left, right);
      }
    }
    TARE_UNROLL for (int i = 0; i < 4 * C::kGates; ++i) {
      sums_of(slice,
              i / 4)[(lane % 4 * 2 + i % 2) * kPitch + warp / kSlices * 16 + lane / 4 + i % 4 / 2 * 8] =
          sums[i / 4][i % 4];
    }
    __syncthreads();
    TARE_UNROLL for (int gate = 0; gate < C::kGates; ++gate) {
      values[gate] = 0;
      TARE_UNROLL for (int other = 0; other < kSlices; ++other) values[gate] +=
          sums_of(other, gate)[own_sample * kPitch + own_unit];
    }
  }

 public:
  TARE_INLINE explicit Recurrence(const C& sizes) : config(sizes) {}

  template <class Start, class Step>
  TARE_INLINE void run(const Start& start, const Step& step, const uint4* weights) {
    let_next_kernel_start();
    load_weights(weights);
    wait_for_inputs();
    const bool is_real = unit < C::kUnits && sample < config.samples();
    float values[C::kGates + C::kStates] = {};
    if (is_real)
      start.finish(start.load_columns(direction, unit), start.load(direction, sample, unit), values,
                   direction, sample, unit);
    _Pragma("unroll 1") for (Index round = 0; round < config.rounds(); ++round) {
      const Index batch = round * C::kDirections + direction;
      typename Step::Columns columns = {};
      typename Step::Loaded loaded = {};
      if (is_real) columns = step.load_columns(batch, unit), loaded = step.load(batch, sample, unit);
      exchange(round, is_real ? values[0] : 0);
      multiply(round, values);
      if (is_real) step.finish(columns, loaded, values, batch, sample, unit);
    }
    if constexpr (C::kBlocks > 1) cluster_sync();  // what this block has sent is then there
  }
};

template <class Config, class Start, class Step>
TARE_INLINE void recurrence(const Config& config, const Start& start, const Step& step,
                            const uint4* weights) {
  Recurrence<Config>(config).run(start, step, weights);
}

}  // namespace tare
