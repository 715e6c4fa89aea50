// What the other headers are written with. Functions need no __device__: NVRTC is told to make that the
// default.
#pragma once

#define TARE_INLINE __forceinline__
#define TARE_UNROLL _Pragma("unroll")
#define TARE_EACH_COMPONENT TARE_UNROLL for (int component = 0; component < kVectorSize; ++component)

namespace tare {

template <class A, class B>
constexpr bool kSame = false;
template <class A>
constexpr bool kSame<A, A> = true;

template <class T>
TARE_INLINE constexpr T least(T a, T b) {
  return a < b ? a : b;
}
template <class T>
TARE_INLINE constexpr T most(T a, T b) {
  return a > b ? a : b;
}
}  // namespace tare
