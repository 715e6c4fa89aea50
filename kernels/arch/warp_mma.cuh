// Warp matrix instructions, and a policy for each tier that has them. Addresses in shared memory are 32-bit
// numbers. A multiply takes 16 rows by 8 columns, 32 bytes deep, and leaves its sums as hopper_mma.cuh
// describes.
#pragma once

#include "arch/common.cuh"
#include "arch/split_tf32.cuh"

namespace tare {

TARE_INLINE unsigned shared_memory() {
  return static_cast<unsigned>(__cvta_generic_to_shared(shared_array<char>()));
}

// Four matrices of 8 rows by 16 bytes. Each lane gives the address of one row.
TARE_INLINE void load_matrices(unsigned (&words)[4], unsigned row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(row)
               : "memory");
}

TARE_INLINE void load_transposed_matrices(unsigned (&words)[4], unsigned row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(row)
               : "memory");
}

TARE_INLINE unsigned load_word(unsigned from) {
  unsigned word;
  asm volatile("ld.shared.b32 %0, [%1];" : "=r"(word) : "r"(from) : "memory");
  return word;
}

// The row and the 16-byte vector that this lane names to load 16 rows of A, or 16 columns of B.
TARE_INLINE int lane_row_of_a() { return threadIdx.x % 16; }
TARE_INLINE int lane_vector_of_a() { return threadIdx.x / 16 % 2; }
TARE_INLINE int lane_row_of_b() { return threadIdx.x % 8 + threadIdx.x / 16 % 2 * 8; }
TARE_INLINE int lane_vector_of_b() { return threadIdx.x / 8 % 2; }

// Tensor cores would cut an FP32 operand short, and that bias would grow with every layer.
template <class Config, int kCount>
TARE_INLINE void round_operand(unsigned (&words)[kCount]) {
  if constexpr (kSame<typename Config::Stored, float> && !Config::kSplits) {
    TARE_UNROLL for (unsigned& word : words) {
      asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(word) : "f"(__uint_as_float(word)));
    }
  }
}

#define TARE_MULTIPLY_IN_WARP(shape, type)                                       \
  asm volatile("mma.sync.aligned." shape ".row.col.f32." type "." type           \
               ".f32 "                                                           \
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])      \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

#define TARE_MULTIPLY_BYTES_IN_WARP(type)                                             \
  asm volatile("mma.sync.aligned.m16n8k32.row.col.s32." type                          \
               ".s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])           \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

#define TARE_MULTIPLY_EIGHT_ROWS(type)                                                                \
  asm volatile("mma.sync.aligned.m8n8k16.row.col.s32." type ".s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};" \
               : "+r"(sums[2 * rows]), "+r"(sums[2 * rows + 1])                                       \
               : "r"(a[2 * half + rows]), "r"(b[half]))

// A Copy fills 16 bytes of shared memory: `bytes` from global memory, and the rest with zeros. With none,
// `from` may be any aligned address. Its bytes are there after start(), finish() and wait_for_copies().
struct Ampere {
  static constexpr bool kHoldsCopies = false;

  struct Copy {
    TARE_INLINE void start(unsigned to, const void* from, int bytes) {
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(bytes)
                   : "memory");
    }
    TARE_INLINE void finish(unsigned /*to*/) {}
  };

  static TARE_INLINE void end_group_of_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

  // For the whole block.
  template <int kGroupsStillRunning>
  static TARE_INLINE void wait_for_copies() {
    asm volatile("cp.async.wait_group %0;" ::"n"(kGroupsStillRunning) : "memory");
    __syncthreads();
  }

  template <class Stored>
  static TARE_INLINE void multiply(SumOf<Stored>* sums, const unsigned (&a)[4], const unsigned* b) {
    if constexpr (kSame<Stored, signed char>) {
      TARE_MULTIPLY_BYTES_IN_WARP("s8.s8");
    } else if constexpr (kSame<Stored, unsigned char>) {
      TARE_MULTIPLY_BYTES_IN_WARP("u8.s8");
    } else if constexpr (kSame<Stored, E4M3>) {
      TARE_MULTIPLY_IN_WARP("m16n8k32", "e4m3");
    } else if constexpr (kSame<Stored, Half>) {
      TARE_MULTIPLY_IN_WARP("m16n8k16", "f16");
    } else if constexpr (kSame<Stored, BFloat>) {
      TARE_MULTIPLY_IN_WARP("m16n8k16", "bf16");
    } else {
      TARE_MULTIPLY_IN_WARP("m16n8k8", "tf32");
    }
  }
};

// With no cp.async, a copy passes through registers. Its multiply is half as deep, and takes only FP16 and
// 8-bit integers.
struct Turing {
  static constexpr bool kHoldsCopies = true;

  struct Copy {
    Pack<Half, 8> held;

    template <class Stored>
    TARE_INLINE void start(unsigned /*to*/, const Stored* from, int bytes) {
      constexpr int kSize = sizeof(Stored);
      held = {};
      if (bytes >= 16) {
        held = load_pack<8>(reinterpret_cast<const Half*>(from));
      } else if (bytes > 0) {
        TARE_UNROLL for (int i = 0; i < 16 / kSize; ++i) {
          if (kSize * i >= bytes) continue;
          const unsigned bits = kSize == 1 ? reinterpret_cast<const unsigned char*>(from)[i]
                                           : reinterpret_cast<const Half*>(from)[i].bits;
          held.words[kSize * i / 4] |= bits << kSize * i % 4 * 8;
        }
      }
    }
    TARE_INLINE void finish(unsigned to) {
      asm volatile("st.shared.v4.b32 [%0], {%1, %2, %3, %4};" ::"r"(to), "r"(held.words[0]),
                   "r"(held.words[1]), "r"(held.words[2]), "r"(held.words[3])
                   : "memory");
    }
  };

  static TARE_INLINE void end_group_of_copies() {}

  template <int kGroupsStillRunning>
  static TARE_INLINE void wait_for_copies() {
    __syncthreads();
  }

  template <class Stored>
  static TARE_INLINE void multiply_half(int half, SumOf<Stored>* sums, const unsigned (&a)[4],
                                        const unsigned* b) {
    if constexpr (kSame<Stored, Half>) {
      asm volatile(
          "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, "
          "%3};"
          : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
          : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(b[half]));
    } else {
      TARE_UNROLL for (int rows = 0; rows < 2; ++rows) {
        if constexpr (kSame<Stored, signed char>) {
          TARE_MULTIPLY_EIGHT_ROWS("s8");
        } else {
          TARE_MULTIPLY_EIGHT_ROWS("u8");
        }
      }
    }
  }

  template <class Stored>
  static TARE_INLINE void multiply(SumOf<Stored>* sums, const unsigned (&a)[4], const unsigned* b) {
    multiply_half<Stored>(0, sums, a, b), multiply_half<Stored>(1, sums, a, b);
  }
};

// sums += a b, as Config's Tier, Stored and kSplits say. The compiler splits each word only once.
template <class Config, class Sum>
TARE_INLINE void multiply_in_warp(Sum* sums, const unsigned (&a)[4], const unsigned* b) {
  if constexpr (Config::kSplits) {
    const unsigned low_a[4] = {low_part(a[0]), low_part(a[1]), low_part(a[2]), low_part(a[3])},
                   low_b[2] = {low_part(b[0]), low_part(b[1])};
    float terms[4] = {};
    Ampere::multiply<float>(terms, low_a, b);
    Ampere::multiply<float>(terms, a, low_b);
    Ampere::multiply<float>(terms, a, b);
    TARE_UNROLL for (int i = 0; i < 4; ++i) sums[i] += terms[i];
  } else if constexpr (kSame<typename Config::Stored, E4M3>) {
    float terms[4] = {};  // since FP8 sums keep fewer bits than FP32 has
    Ampere::multiply<E4M3>(terms, a, b);
    TARE_UNROLL for (int i = 0; i < 4; ++i) sums[i] += terms[i];
  } else {
    Config::Tier::template multiply<typename Config::Stored>(sums, a, b);
  }
}

// The same from sm_80 on, where the weights are the rows. They are signed if they are integers.
template <class Stored>
TARE_INLINE void multiply_by_weights(SumOf<Stored>* sums, const unsigned (&a)[4], const unsigned* b) {
  if constexpr (kSame<Stored, unsigned char>) {
    TARE_MULTIPLY_BYTES_IN_WARP("s8.u8");
  } else {
    Ampere::multiply<Stored>(sums, a, b);
  }
}

}  // namespace tare
