// Warp matrix instructions, and a policy for each tier that has them. Addresses in shared memory are 32-bit
// numbers. A multiply takes 16 rows by 8 columns, 32 bytes deep, and leaves its sums as hopper_mma.cuh
// describes.
#pragma once

#include "arch/common.cuh"
#include "arch/split_tf32.cuh"

namespace tare {

TARE_INLINE unsigned shared_memory() {
  extern __shared__ __align__(128) char dynamic_shared[];
  return static_cast<unsigned>(__cvta_generic_to_shared(dynamic_shared));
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
  static TARE_INLINE void multiply(float* sums, const unsigned (&a)[4], const unsigned* b) {
    if constexpr (kSame<Stored, Half>) {
      TARE_MULTIPLY_IN_WARP("m16n8k16", "f16");
    } else if constexpr (kSame<Stored, BFloat>) {
      TARE_MULTIPLY_IN_WARP("m16n8k16", "bf16");
    } else {
      TARE_MULTIPLY_IN_WARP("m16n8k8", "tf32");
    }
  }
};

// With no cp.async, a copy passes through registers. Its multiply is half as deep, and takes only FP16.
struct Turing {
  static constexpr bool kHoldsCopies = true;

  struct Copy {
    Pack<Half, 8> held;

    TARE_INLINE void start(unsigned /*to*/, const void* from, int bytes) {
      held = {};
      if (bytes >= 16) {
        held = load_pack<8>(static_cast<const Half*>(from));
      } else if (bytes > 0) {
        TARE_UNROLL for (int i = 0; i < 8; ++i) {
          if (2 * i < bytes)
            held.words[i / 2] |= unsigned{static_cast<const Half*>(from)[i].bits} << i % 2 * 16;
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

  static TARE_INLINE void multiply_half(int half, float* sums, const unsigned (&a)[4], const unsigned* b) {
    asm volatile(
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(b[half]));
  }

  template <class Stored>
  static TARE_INLINE void multiply(float* sums, const unsigned (&a)[4], const unsigned* b) {
    static_assert(kSame<Stored, Half>);
    multiply_half(0, sums, a, b), multiply_half(1, sums, a, b);
  }
};

// sums += a b, as Config's Tier, Stored and kSplits say. The compiler splits each word only once.
template <class Config>
TARE_INLINE void multiply_in_warp(float* sums, const unsigned (&a)[4], const unsigned* b) {
  if constexpr (Config::kSplits) {
    const unsigned low_a[4] = {low_part(a[0]), low_part(a[1]), low_part(a[2]), low_part(a[3])},
                   low_b[2] = {low_part(b[0]), low_part(b[1])};
    float terms[4] = {};
    Ampere::multiply<float>(terms, low_a, b);
    Ampere::multiply<float>(terms, a, low_b);
    Ampere::multiply<float>(terms, a, b);
    TARE_UNROLL for (int i = 0; i < 4; ++i) sums[i] += terms[i];
  } else {
    Config::Tier::template multiply<typename Config::Stored>(sums, a, b);
  }
}

}  // namespace tare
