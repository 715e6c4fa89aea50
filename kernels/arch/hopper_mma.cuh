// Hopper's warpgroup matrix instructions (wgmma). Four warps multiply 64 rows by N columns, 32 bytes deep.
// Sum 4j + 2h + e of a thread is row lane / 4 + 8h of its warp's 16, column 8j + 2 (lane % 4) + e.
#pragma once

#include "arch/common.cuh"

namespace tare {

// A swizzled tile in shared memory, whose rows are kRowBytes (32, 64 or 128) long. Each eight rows start
// kPitch rows after the last. The swizzle goes by address, so a tile may start at any row.
template <int kRowBytes, int kPitch = 8>
TARE_INLINE UInt64 describe_tile(unsigned address) {
  constexpr UInt64 kSwizzle = kRowBytes == 128  ? 1
                              : kRowBytes == 64 ? 2
                                                : 3,
                   kEightRows = kPitch * kRowBytes >> 4;
  return (address & 0x3FFFF) >> 4 | 1ull << 16 | kEightRows << 32 | kSwizzle << 62;
}

// A transposed tile is blocks, with a row of kRowBytes for each of kDepth places along the depth.
template <int kRowBytes, int kDepth>
TARE_INLINE UInt64 describe_transposed_tile(unsigned address) {
  return describe_tile<kRowBytes>(address) + (UInt64{kDepth * kRowBytes / 16 - 1} << 16);
}

// The tile that lies `bytes` further on.
TARE_INLINE UInt64 move_tile(UInt64 tile, unsigned bytes) {
  return tile >> 32 << 32 | (static_cast<unsigned>(tile) + (bytes >> 4));
}

// Keeps the compiler from moving accesses to the sums across the asynchronous instructions.
template <int kCount>
TARE_INLINE void pin(float (&sums)[kCount]) {
  TARE_UNROLL for (int i = 0; i < kCount; ++i) asm volatile("" : "+f"(sums[i])::"memory");
}

template <int kCount>
TARE_INLINE void pin(int (&sums)[kCount]) {
  TARE_UNROLL for (int i = 0; i < kCount; ++i) asm volatile("" : "+r"(sums[i])::"memory");
}

TARE_INLINE void begin_multiplies() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

// Closes a batch, and waits until at most kStillRunning batches are unfinished.
template <int kStillRunning>
TARE_INLINE void end_multiplies() {
  asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned %0;" ::"n"(kStillRunning)
               : "memory");
}

TARE_INLINE void wait_for_multiplies() { asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory"); }

// An asm statement must spell out each register. The tiles are bound first, as if written, so that the sums
// have the same numbers for every N.
#define TARE_BIND(as, i)                                                                            \
  as(sums[i]), as(sums[i + 1]), as(sums[i + 2]), as(sums[i + 3]), as(sums[i + 4]), as(sums[i + 5]), \
      as(sums[i + 6]), as(sums[i + 7])
#define TARE_BIND_16(as) TARE_BIND(as, 0)
#define TARE_BIND_32(as) TARE_BIND_16(as), TARE_BIND(as, 8)
#define TARE_BIND_48(as) TARE_BIND_32(as), TARE_BIND(as, 16)
#define TARE_BIND_64(as) TARE_BIND_48(as), TARE_BIND(as, 24)
#define TARE_BIND_80(as) TARE_BIND_64(as), TARE_BIND(as, 32)
#define TARE_BIND_96(as) TARE_BIND_80(as), TARE_BIND(as, 40)
#define TARE_BIND_112(as) TARE_BIND_96(as), TARE_BIND(as, 48)
#define TARE_BIND_128(as) TARE_BIND_112(as), TARE_BIND(as, 56)
#define TARE_BIND_144(as) TARE_BIND_128(as), TARE_BIND(as, 64)
#define TARE_BIND_160(as) TARE_BIND_144(as), TARE_BIND(as, 72)
#define TARE_BIND_176(as) TARE_BIND_160(as), TARE_BIND(as, 80)
#define TARE_BIND_192(as) TARE_BIND_176(as), TARE_BIND(as, 88)
#define TARE_BIND_208(as) TARE_BIND_192(as), TARE_BIND(as, 96)
#define TARE_BIND_224(as) TARE_BIND_208(as), TARE_BIND(as, 104)
#define TARE_BIND_240(as) TARE_BIND_224(as), TARE_BIND(as, 112)
#define TARE_BIND_256(as) TARE_BIND_240(as), TARE_BIND(as, 120)
#define TARE_SUMS_16 "%2, %3, %4, %5, %6, %7, %8, %9"
#define TARE_SUMS_32 TARE_SUMS_16 ", %10, %11, %12, %13, %14, %15, %16, %17"
#define TARE_SUMS_48 TARE_SUMS_32 ", %18, %19, %20, %21, %22, %23, %24, %25"
#define TARE_SUMS_64 TARE_SUMS_48 ", %26, %27, %28, %29, %30, %31, %32, %33"
#define TARE_SUMS_80 TARE_SUMS_64 ", %34, %35, %36, %37, %38, %39, %40, %41"
#define TARE_SUMS_96 TARE_SUMS_80 ", %42, %43, %44, %45, %46, %47, %48, %49"
#define TARE_SUMS_112 TARE_SUMS_96 ", %50, %51, %52, %53, %54, %55, %56, %57"
#define TARE_SUMS_128 TARE_SUMS_112 ", %58, %59, %60, %61, %62, %63, %64, %65"
#define TARE_SUMS_144 TARE_SUMS_128 ", %66, %67, %68, %69, %70, %71, %72, %73"
#define TARE_SUMS_160 TARE_SUMS_144 ", %74, %75, %76, %77, %78, %79, %80, %81"
#define TARE_SUMS_176 TARE_SUMS_160 ", %82, %83, %84, %85, %86, %87, %88, %89"
#define TARE_SUMS_192 TARE_SUMS_176 ", %90, %91, %92, %93, %94, %95, %96, %97"
#define TARE_SUMS_208 TARE_SUMS_192 ", %98, %99, %100, %101, %102, %103, %104, %105"
#define TARE_SUMS_224 TARE_SUMS_208 ", %106, %107, %108, %109, %110, %111, %112, %113"
#define TARE_SUMS_240 TARE_SUMS_224 ", %114, %115, %116, %117, %118, %119, %120, %121"
#define TARE_SUMS_256 TARE_SUMS_240 ", %122, %123, %124, %125, %126, %127, %128, %129"

#define TARE_MULTIPLY(n, depth, type, transposes)                                                    \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #n depth ".f32." type "." type " {" TARE_SUMS_##n \
               "}, %0, %1, 1, 1, 1" transposes ";"                                                   \
               : "+l"(a), "+l"(b), TARE_BIND_##n("+f")                                               \
               : "n"(kTransposedA), "n"(kTransposedB))

// sums += a b'. The tiles run along the depth, unless they are transposed, as only 16-bit ones may be.
#define TARE_DEFINE_MULTIPLY(n, flags)                                 \
  template <class Stored, int kTransposedA = 0, int kTransposedB = 0>  \
  TARE_INLINE void multiply(float(&sums)[n / 2], UInt64 a, UInt64 b) { \
    if constexpr (kSame<Stored, Half>) {                               \
      TARE_MULTIPLY(n, "k16", "f16", flags);                           \
    } else if constexpr (kSame<Stored, BFloat>) {                      \
      TARE_MULTIPLY(n, "k16", "bf16", flags);                          \
    } else {                                                           \
      TARE_MULTIPLY(n, "k8", "tf32", "");                              \
    }                                                                  \
  }

TARE_DEFINE_MULTIPLY(16, ", %10, %11")
TARE_DEFINE_MULTIPLY(32, ", %18, %19")
TARE_DEFINE_MULTIPLY(48, ", %26, %27")
TARE_DEFINE_MULTIPLY(64, ", %34, %35")
TARE_DEFINE_MULTIPLY(80, ", %42, %43")
TARE_DEFINE_MULTIPLY(96, ", %50, %51")
TARE_DEFINE_MULTIPLY(112, ", %58, %59")
TARE_DEFINE_MULTIPLY(128, ", %66, %67")
TARE_DEFINE_MULTIPLY(144, ", %74, %75")
TARE_DEFINE_MULTIPLY(160, ", %82, %83")
TARE_DEFINE_MULTIPLY(176, ", %90, %91")
TARE_DEFINE_MULTIPLY(192, ", %98, %99")
TARE_DEFINE_MULTIPLY(208, ", %106, %107")
TARE_DEFINE_MULTIPLY(224, ", %114, %115")
TARE_DEFINE_MULTIPLY(240, ", %122, %123")
TARE_DEFINE_MULTIPLY(256, ", %130, %131")

#define TARE_MULTIPLY_HELD(type)                                                             \
  asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32." type "." type " {" TARE_SUMS_64 \
               "}, {%34, %35, %36, %37}, %1, 1, 1, 1, 1;"                                    \
               : "+l"(unused), "+l"(b), TARE_BIND_64("+f")                                   \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]))

// sums += a b, where a is in registers and b's rows are 64 columns.
template <class Stored>
TARE_INLINE void multiply_held(float (&sums)[32], const unsigned (&a)[4], UInt64 b) {
  UInt64 unused = 0;
  if constexpr (kSame<Stored, Half>) {
    TARE_MULTIPLY_HELD("f16");
  } else {
    TARE_MULTIPLY_HELD("bf16");
  }
}

// sums = a b', or with kAdds += that, in TF32, where a is in registers.
#define TARE_DEFINE_MULTIPLY_HELD(n, last_operands)                                           \
  template <int kAdds>                                                                        \
  TARE_INLINE void multiply_held_tf32(float(&sums)[n / 2], const unsigned(&a)[4], UInt64 b) { \
    UInt64 unused = 0;                                                                        \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k8.f32.tf32.tf32 {" TARE_SUMS_##n    \
                 "}, " last_operands ", 1, 1;"                                                \
                 : "+l"(unused), "+l"(b), TARE_BIND_##n("+f")                                 \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "n"(kAdds));                   \
  }

TARE_DEFINE_MULTIPLY_HELD(32, "{%18, %19, %20, %21}, %1, %22")
TARE_DEFINE_MULTIPLY_HELD(64, "{%34, %35, %36, %37}, %1, %38")
TARE_DEFINE_MULTIPLY_HELD(96, "{%50, %51, %52, %53}, %1, %54")
TARE_DEFINE_MULTIPLY_HELD(128, "{%66, %67, %68, %69}, %1, %70")

}  // namespace tare
