// Stored types, vector accesses and dependent launch. Every kernel includes this.
#pragma once

#include "arch/codes.cuh"

namespace tare {

using Int64 = long long;
using UInt64 = unsigned long long;

struct Half {
  unsigned short bits;
};
struct BFloat {
  unsigned short bits;
};
struct Flag {
  unsigned char byte;
};

template <class T>
TARE_INLINE constexpr T floor_div(T a, T b) {
  return a / b - (a % b < 0);
}
template <class T>
TARE_INLINE constexpr T floor_mod(T a, T b) {
  return a % b + (a % b < 0 ? b : 0);
}
template <class T>
TARE_INLINE constexpr T ceil_div(T a, int b) {
  return (a + b - 1) / b;
}

// A size that is known only at run time. Its / and % take no negative number. The GPU has no integer
// division, so the host also passes 2^62 / value + 1. With that, two multiplications give the exact quotient
// of any 32-bit number by a value up to 2^30.
struct Divisor {
  Int64 value, reciprocal;
};
template <class T>
TARE_INLINE T operator/(T a, Divisor b) {
  if constexpr (sizeof(T) == 8) {
    return static_cast<UInt64>(a) / static_cast<UInt64>(b.value);
  } else {
    const unsigned number = a, low = b.reciprocal, high = b.reciprocal >> 32;
    return (static_cast<UInt64>(number) * high + __umulhi(number, low)) >> 30;
  }
}
template <class T>
TARE_INLINE T operator%(T a, Divisor b) {
  return a - a / b * static_cast<T>(b.value);
}
template <class T>
TARE_INLINE T floor_div(T a, Divisor b) {
  const T flip = a < 0 ? -1 : 0;
  return ((a ^ flip) / b) ^ flip;
}
template <class T>
TARE_INLINE T floor_mod(T a, Divisor b) {
  return a - floor_div(a, b) * static_cast<T>(b.value);
}

// From a stored type to the type that expressions use.
template <class Stored>
TARE_INLINE auto widen(Stored value) {
  if constexpr (kSame<Stored, Half>) {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
    return wide;
  } else if constexpr (kSame<Stored, BFloat>) {
    return __uint_as_float(static_cast<unsigned>(value.bits) << 16);
  } else if constexpr (kSame<Stored, Flag>) {
    return value.byte != 0;
  } else if constexpr (kSame<Stored, E4M3>) {
    return unpack_code<E4M3>(value.bits, 0);
  } else if constexpr (kIsFloat8<Stored>) {
    return value.value();
  } else if constexpr (kSame<Stored, float> || kSame<Stored, double> || kSame<Stored, UInt64>) {
    return value;
  } else {
    return static_cast<Int64>(value);
  }
}

template <class Stored, class Wide>
TARE_INLINE Stored narrow(Wide value) {
  if constexpr (kSame<Stored, Half>) {
    Half half;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half.bits) : "f"(value));
    return half;
  } else if constexpr (kSame<Stored, BFloat>) {
    const unsigned bits = __float_as_uint(value);
    return {static_cast<unsigned short>(value != value ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)};
  } else if constexpr (kSame<Stored, Flag>) {
    return {value};
  } else if constexpr (kSame<Stored, E4M3>) {
    return {static_cast<unsigned char>(pack_codes<E4M3>(value, 0, 0, 0))};
  } else if constexpr (kIsFloat8<Stored>) {
    return {Stored::bits_of(value)};
  } else if constexpr (kSame<Wide, float> && sizeof(Stored) <= 2) {
    return static_cast<Stored>(static_cast<int>(nearest_code<Stored>(value)));
  } else if constexpr (kCodeBits<Stored> == 4) {
    return static_cast<Stored>((value - kLowestCode<Stored> & 15) + kLowestCode<Stored>);
  } else {
    return static_cast<Stored>(value);
  }
}

// For a value that stays in a register. A code is rounded as its store would round it, and a float is not.
template <class Stored, class Wide>
TARE_INLINE float as_if_stored(Wide value) {
  if constexpr (kSame<Stored, Half> || kSame<Stored, BFloat>) {
    return value;
  } else if constexpr (kIsByte<Stored> && kSame<Wide, float>) {
    return nearest_code<Stored>(value);
  } else {
    return widen(narrow<Stored>(value));
  }
}

// Two 16-bit floats in one register.
template <class Stored>
TARE_INLINE unsigned narrow_pair(float low, float high) {
#if __CUDA_ARCH__ >= 800
  unsigned pair;
  if constexpr (kSame<Stored, Half>) {
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));
  }
  return pair;
#else
  return narrow<Stored>(low).bits | static_cast<unsigned>(narrow<Stored>(high).bits) << 16;
#endif
}

// 1 for those that are not held as words.
template <class Stored>
TARE_INLINE constexpr int elements_in_word(int count) {
  const int fitting = sizeof(Stored) == 2 ? 2 : kIsByte<Stored> || kSame<Stored, E4M3> ? 4 : 1;
  return count >= fitting ? fitting : 1;
}

// Adjacent elements, moved by as few instructions as can be. Their address is a multiple of their size, or
// of 16. They are held as whole words, so that two halves take one register.
template <class Stored, int kVectorSize, int kInWord = elements_in_word<Stored>(kVectorSize)>
struct alignas(least<int>(sizeof(Stored) * kVectorSize, 16)) Pack {
  Stored elements[kVectorSize];

  TARE_INLINE auto operator[](int component) const { return widen(elements[component]); }
  TARE_INLINE float real(int component) const { return (*this)[component]; }
  template <class Wide>
  TARE_INLINE void fill(const Wide (&values)[kVectorSize]) {
    TARE_EACH_COMPONENT elements[component] = narrow<Stored>(values[component]);
  }
};

template <class Stored, int kVectorSize>
struct alignas(least(2 * kVectorSize, 16)) Pack<Stored, kVectorSize, 2> {
  unsigned words[kVectorSize / 2];

  TARE_INLINE auto operator[](int component) const {
    unsigned short low, high;
    asm("mov.b32 {%0, %1}, %2;" : "=h"(low), "=h"(high) : "r"(words[component / 2]));
    if constexpr (kSame<Stored, short>) {
      return widen(static_cast<short>(component % 2 ? high : low));
    } else {
      return widen(Stored{component % 2 ? high : low});
    }
  }
  TARE_INLINE float real(int component) const { return (*this)[component]; }
  template <class Wide>
  TARE_INLINE void fill(const Wide (&values)[kVectorSize]) {
    TARE_UNROLL for (int word = 0; word < kVectorSize / 2; ++word) {
      const Wide low = values[2 * word], high = values[2 * word + 1];
      if constexpr (kSame<Stored, Half> || kSame<Stored, BFloat>) {
        words[word] = narrow_pair<Stored>(low, high);
      } else {
        words[word] = (narrow<Stored>(low) & 0xFFFFu) | static_cast<unsigned>(narrow<Stored>(high)) << 16;
      }
    }
  }
};

template <class Stored, int kVectorSize>
struct alignas(least(kVectorSize, 16)) Pack<Stored, kVectorSize, 4> {
  unsigned words[kVectorSize / 4];

  TARE_INLINE auto operator[](int component) const {
    if constexpr (kIsByte<Stored>) {
      return widen(static_cast<Stored>(words[component / 4] >> component % 4 * 8));
    } else {
      return real(component);
    }
  }
  TARE_INLINE float real(int component) const {
    return unpack_code<Stored>(words[component / 4], component % 4);
  }

  template <class Wide>
  TARE_INLINE void fill(const Wide (&values)[kVectorSize]) {
    TARE_UNROLL for (int word = 0; word < kVectorSize / 4; ++word) {
      const Wide* four = values + 4 * word;
      if constexpr (kSame<Wide, float>) {
        words[word] = pack_codes<Stored>(four[0], four[1], four[2], four[3]);
      } else {
        words[word] =
            __byte_perm(__byte_perm(four[0], four[1], 0x40), __byte_perm(four[2], four[3], 0x40), 0x5410);
      }
    }
  }
};

// What tensor cores add the products of such operands to.
template <class Stored, bool = kIsByte<Stored>>
struct Accumulator {
  using Type = float;
};
template <class Stored>
struct Accumulator<Stored, true> {
  using Type = int;
};
template <class Stored>
using SumOf = typename Accumulator<Stored>::Type;

TARE_INLINE unsigned bits_of(float sum) { return __float_as_uint(sum); }
TARE_INLINE unsigned bits_of(int sum) { return sum; }

template <int kVectorSize, class Stored>
TARE_INLINE Pack<Stored, kVectorSize> load_pack(const Stored* from) {
  return *reinterpret_cast<const Pack<Stored, kVectorSize>*>(from);
}

TARE_INLINE void prefetch_to_l2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(address)));
}

// The block's dynamic shared memory, from this byte on.
template <class T>
TARE_INLINE T* shared_array(int offset = 0) {
  extern __shared__ __align__(128) char dynamic_shared[];
  return reinterpret_cast<T*>(dynamic_shared + offset);
}

template <class Stored, class Wide, int kVectorSize>
TARE_INLINE void store_pack(Stored* to, const Wide (&values)[kVectorSize]) {
  Pack<Stored, kVectorSize> pack;
  pack.fill(values);
  *reinterpret_cast<Pack<Stored, kVectorSize>*>(to) = pack;
}

// The piece of work that comes `number`th of `count`. A kernel that runs the other way from the last one to
// touch its input starts with the part that is still in L2.
template <class Config>
TARE_INLINE unsigned in_order(const Config& config, unsigned number = blockIdx.x,
                              unsigned count = gridDim.x) {
  return config.backwards ? count - 1 - number : number;
}

// A kernel may start while the one before it still runs. Until wait_for_inputs() it may read weights, and
// nothing else; it may write nothing. Every kernel waits, so that finishing implies that all before it
// have. No pointer is marked restrict, as that would let the compiler move a load above the wait.
//
// The kernels of a level do not depend on each other. The first lets the next start only once it has waited
// itself, so the others find their inputs done, and wait only before they finish.
enum class Role { Alone, Leads, Follows };
#ifndef TARE_ROLE
#define TARE_ROLE Alone
#endif

TARE_INLINE void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  if constexpr (Role::TARE_ROLE != Role::Leads) asm volatile("griddepcontrol.launch_dependents;");
  // In place of the wait, this drops what L1 holds of earlier tensors.
  if constexpr (Role::TARE_ROLE == Role::Follows) {
#if 100 * __CUDACC_VER_MAJOR__ + __CUDACC_VER_MINOR__ >= 1208
    asm volatile("fence.acquire.gpu;" ::: "memory");
#else
    asm volatile("fence.acq_rel.gpu;" ::: "memory");
#endif
  }
#endif
}

TARE_INLINE void wait_for_inputs() {
#if __CUDA_ARCH__ >= 900
  if constexpr (Role::TARE_ROLE != Role::Follows) asm volatile("griddepcontrol.wait;" ::: "memory");
  if constexpr (Role::TARE_ROLE == Role::Leads)
    asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

TARE_INLINE void wait_for_level() {
#if __CUDA_ARCH__ >= 900
  if (Role::TARE_ROLE == Role::Follows && blockIdx.x == 0) asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

}  // namespace tare
