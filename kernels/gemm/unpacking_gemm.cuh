// A product of a few float rows with narrow weights, for sm_75 and later. Its time is that of reading the
// weights, so they go straight to registers, where they are unpacked. The codes are multiplied exactly, and
// each block's scale applies to the FP32 sums. A block's warps each take a slice of the depth.
//
// A chunk is 32 columns by 32 of the depth. Of that depth a lane has 8 adjacent elements, in A and in B. A
// step is some chunks along the depth that share their scales. codegen/code_layout.h lays the weights out.
//
// Config:
//   Tier, Stored               Stored is A's type: Half, BFloat, or float, which is split in two TF32 parts
//   Code, Scale                Scale is also the zero points' type
//   kRowBlocks, kColumnGroups  of 16 rows and 32 columns
//   kSlices, kSteps, kChunks   kChunks are in each step
//   kAhead                     the steps that a warp has loading
//   kBlockSteps, kBlocks       the steps that share their scales, and how many such runs the depth has
//   kHasScales, kHasZeros, kDepth, kPacksDown
//   batches(), rows(), columns(), a(), row_of_a(batch, row)
//   stage_rows()               may copy A to shared memory, for the whole block
// Prologue: optional, in place of that; a body for reduce.cuh, with which each block computes A there.
#pragma once

#include "arch/warp_mma.cuh"
#include "gemm/staged_rows.cuh"
#include "gemm/tile_epilogue.cuh"

namespace tare {

// It leaves L1 to the rows, which every step reads.
TARE_INLINE uint4 load_once(const uint4* from) {
  uint4 part;
  asm volatile("ld.global.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(part.x), "=r"(part.y), "=r"(part.z), "=r"(part.w)
               : "l"(__cvta_generic_to_global(from)));
  return part;
}

// A lane's eight codes of one column. Integers are stored above their lowest value.
template <class Code>
struct EightCodes {
  static constexpr int kWords = kCodeBits<Code> / 4;
  unsigned words[kWords];

  TARE_INLINE float operator[](int i) const {
    if constexpr (kSame<Code, E4M3>) {
      return unpack_code<E4M3>(words[i / 4], i % 4);
    } else if constexpr (kWords == 2) {
      return unpack_code<unsigned char>(words[i / 4], i % 4) + kLowestCode<Code>;
    } else {
      return __uint_as_float(words[0] >> (i / 2 + i % 2 * 4) * 4 & 15 | 0x4B000000) -
             (0x1p23f - kLowestCode<Code>);
    }
  }

  // Codes 2i and 2i + 1. As halves, both become the last digits of a power of two in one instruction.
  template <class Stored>
  TARE_INLINE unsigned pair(int i) const {
    if constexpr (kSame<Stored, Half> && !kSame<Code, E4M3>) {
      constexpr unsigned kBoth = 0x10001, k1024 = 0x6400, k64 = 0x5400, kAbove = -kLowestCode<Code>;
      unsigned raised, offset = (k1024 + kAbove) * kBoth;
      if constexpr (kWords == 2) {
        raised = __byte_perm(words[i / 2], k1024 * kBoth, i % 2 ? 0x5352 : 0x5150);
      } else {
        asm("lop3.b32 %0, %1, %2, %3, 0xEA;"
            : "=r"(raised)
            : "r"(words[0] >> i / 2 * 8), "r"((i % 2 ? 0xF0 : 0xF) * kBoth),
              "r"((i % 2 ? k64 : k1024) * kBoth));
        if (i % 2) offset = (k64 + 16 * kAbove) * kBoth;
      }
      asm("sub.f16x2 %0, %0, %1;" : "+r"(raised) : "r"(offset));
      return raised;
    } else {
      return narrow_pair<Stored>((*this)[2 * i], (*this)[2 * i + 1]);
    }
  }
};

template <class Config, class Epilogue>
class UnpackingGemm {
  using C = Config;
  using Index = typename C::Index;
  using Stored = typename C::Stored;
  using Scale = typename C::Scale;
  using Codes = EightCodes<typename C::Code>;
  using Sums = float[C::kRowBlocks][16 * C::kColumnGroups];
  static constexpr int kRowsEach = 2 * C::kRowBlocks, kUnits = C::kColumnGroups * kRowsEach;
  static constexpr int kRowWords = 2 * sizeof(Stored), kTables = C::kHasZeros ? 2 : 1;

  // A lane's share of one step. Its sums have eight columns of each group.
  struct Weights {
    uint4 codes[C::kColumnGroups][C::kChunks][Codes::kWords];
    Pack<Scale, 8> tables[C::kColumnGroups][kTables];
  };

  const C& config;
  const uint4* codes;
  const Scale* tables;
  const unsigned lane = threadIdx.x % 32, slice = threadIdx.x / 32;
  const unsigned groups = ceil_div(config.columns(), 32),
                 row_tiles = ceil_div(config.rows(), 16 * C::kRowBlocks),
                 // Blocks that read the same weights run together.
      matrices = config.batches() * row_tiles, first_group = blockIdx.x / matrices * C::kColumnGroups;
  const Index batch = blockIdx.x % matrices / row_tiles,
              own_row = blockIdx.x % matrices % row_tiles * 16 * C::kRowBlocks + lane / 4;

  TARE_INLINE void load_weights(Weights& weights, unsigned step) const {
    TARE_UNROLL for (int g = 0; g < C::kColumnGroups; ++g) {
      const Index group = least(first_group + g, groups - 1);
      const uint4* from = codes + (group * C::kSteps + step) * (C::kChunks * Codes::kWords * 32) + lane;
      TARE_UNROLL for (auto& chunk : weights.codes[g]) {
        TARE_UNROLL for (uint4& part : chunk) part = load_once(from), from += 32;
      }
      TARE_UNROLL for (int table = 0; table < (C::kHasScales ? kTables : 0); ++table) {
        weights.tables[g][table] = load_pack<8>(
            tables + ((group * C::kBlocks + step / C::kBlockSteps) * kTables + table) * 32 + lane % 4 * 8);
      }
    }
  }

  TARE_INLINE void load_row(unsigned (&words)[kRowWords], Index row, unsigned chunk) const {
    const unsigned depth = chunk * 32 + lane % 4 * 8;
    const bool is_inside =
        row < config.rows() && (C::kDepth == C::kSteps * C::kChunks * 32 || depth < C::kDepth);
    TARE_UNROLL for (int i = 0; i < kRowWords / 4; ++i) {
      uint4 part = {};
      if (is_inside)
        part = reinterpret_cast<const uint4*>(config.a() + config.row_of_a(batch, row) + depth)[i];
      words[4 * i] = part.x, words[4 * i + 1] = part.y, words[4 * i + 2] = part.z, words[4 * i + 3] = part.w;
    }
  }

  static TARE_INLINE Codes codes_of(const uint4 (&parts)[Codes::kWords], int tile) {
    Codes eight;
    TARE_UNROLL for (int i = 0; i < Codes::kWords; ++i) eight.words[i] = tile == 0   ? parts[i].x
                                                                         : tile == 1 ? parts[i].y
                                                                         : tile == 2 ? parts[i].z
                                                                                     : parts[i].w;
    return eight;
  }

  // `word` gives B's words along the chunk's depth.
  template <class Word>
  static TARE_INLINE void multiply(float* sums, const unsigned (&rows)[2][kRowWords], Word word) {
    TARE_UNROLL for (int i = 0; i < kRowWords; i += 2) {
      const unsigned left[4] = {rows[0][i], rows[1][i], rows[0][i + 1], rows[1][i + 1]},
                     right[2] = {word(i), word(i + 1)};
      if constexpr (kSame<Stored, float>) {
        const unsigned low[4] = {low_part(left[0]), low_part(left[1]), low_part(left[2]), low_part(left[3])};
        Ampere::multiply<float>(sums, low, right);
      }
      C::Tier::template multiply<Stored>(sums, left, right);
    }
  }

  TARE_INLINE void add_step(Sums& sums, const Weights& weights, unsigned step) const {
    TARE_UNROLL for (int block = 0; block < C::kRowBlocks; ++block) {
      float terms[16 * C::kColumnGroups] = {}, row_sums[4] = {};
      TARE_UNROLL for (int chunk = 0; chunk < C::kChunks; ++chunk) {
        unsigned rows[2][kRowWords];
        TARE_UNROLL for (int half = 0; half < 2; ++half)
            load_row(rows[half], own_row + 16 * block + 8 * half, step * C::kChunks + chunk);
        TARE_UNROLL for (int tile = 0; tile < 4 * C::kColumnGroups; ++tile) {
          const Codes eight = codes_of(weights.codes[tile / 4][chunk], tile % 4);
          multiply(terms + 4 * tile, rows, [&](int i) {
            if constexpr (kSame<Stored, float>) {
              return __float_as_uint(eight[i]);
            } else {
              return eight.template pair<Stored>(i);
            }
          });
        }
        constexpr unsigned kOnes = kSame<Stored, float>  ? 0x3F800000
                                   : kSame<Stored, Half> ? 0x3C003C00
                                                         : 0x3F803F80;
        if constexpr (C::kHasZeros) multiply(row_sums, rows, [](int) { return kOnes; });
      }
      TARE_UNROLL for (int i = 0; i < 16 * C::kColumnGroups; ++i) {
        const auto& own = weights.tables[i / 16];
        const int column = i % 16 / 4 * 2 + i % 2;
        if constexpr (C::kHasZeros) terms[i] -= own[kTables - 1][column] * row_sums[i % 4];
        sums[block][i] += C::kHasScales ? own[0][column] * terms[i] : terms[i];
      }
    }
  }

 public:
  TARE_INLINE UnpackingGemm(const C& sizes, const uint4* weights, const Scale* scales)
      : config(sizes), codes(weights), tables(scales) {}

  // `prepare` waits for the rows, or computes them.
  template <class Prepare>
  TARE_INLINE void run(const Epilogue& epilogue, Prepare prepare) const {
    let_next_kernel_start();
    Weights ring[C::kAhead] = {};
    TARE_UNROLL for (int i = 0; i < C::kAhead; ++i) {
      if (slice + i * C::kSlices < C::kSteps) load_weights(ring[i], slice + i * C::kSlices);
    }
    prepare();
    Sums sums = {};
    _Pragma("unroll 1") for (unsigned first = slice; first < C::kSteps; first += C::kAhead * C::kSlices) {
      TARE_UNROLL for (int i = 0; i < C::kAhead; ++i) {
        const unsigned step = first + i * C::kSlices, next = step + C::kAhead * C::kSlices;
        if (C::kSteps % (C::kAhead * C::kSlices) != 0 && step >= C::kSteps) break;
        add_step(sums, ring[i], step);
        if (next < C::kSteps) load_weights(ring[i], next);
      }
    }
    // The other slices have no rows to finish.
    TileEpilogue<Epilogue, Index, kUnits, kRowsEach, 32, 16, C::kPacksDown> finisher(
        epilogue, batch, own_row, slice == 0 ? config.rows() : 0, Index(first_group) * 32,
        slice == 0 ? config.columns() : 0);
    if constexpr (C::kSlices > 1) add_slices<C::kSlices, 32>(sums, shared_memory());
    if (slice > 0) return;
    TARE_UNROLL for (int unit = 0; unit < kUnits; ++unit) {
      float values[8];
      take_unit(sums[unit % kRowsEach / 2], unit / kRowsEach, unit % 2, values);
      finisher.finish(unit, values);
    }
  }
};

template <class Config, class Epilogue>
TARE_INLINE void unpacking_gemm(const Config& config, const Epilogue& epilogue, const uint4* codes,
                                const typename Config::Scale* tables = nullptr) {
  UnpackingGemm<Config, Epilogue>(config, codes, tables).run(epilogue, [&] {
    wait_for_inputs();
    config.stage_rows();
  });
}

template <class Config, class Prologue, class Epilogue, class = typename Prologue::Config>
TARE_INLINE void unpacking_gemm(const Config& config, const Prologue& prologue, const Epilogue& epilogue,
                                const uint4* codes, const typename Config::Scale* tables = nullptr) {
  UnpackingGemm<Config, Epilogue>(config, codes, tables).run(epilogue, [&] { reduce_in_block(prologue); });
}

}  // namespace tare
