// The largest of several vectors of FP16 or of bytes, found two components at a time, as for a pool. A byte
// above its lowest code is a subnormal FP16.
#pragma once

#include "pointwise/scalar_ops.cuh"

namespace tare {

template <class Stored, int kVectorSize>
class PackedMax {
  static constexpr bool kIsHalf = kSame<Stored, Half>;
  Pack<Half, kVectorSize> peaks;  // of bytes, each word's even ones come before its odd ones

  TARE_INLINE void raise(int word, unsigned pair) {
#if __CUDA_ARCH__ >= 800
    asm("max.NaN.f16x2 %0, %0, %1;" : "+r"(peaks.words[word]) : "r"(pair));
#else
    const Pack<Half, 2> other{{pair}};
    peaks.words[word] =
        narrow_pair<Half>(op_max(peaks[2 * word], other[0]), op_max(peaks[2 * word + 1], other[1]));
#endif
  }

 public:
  TARE_INLINE PackedMax() {
    constexpr unsigned kMinusInfinities = 0xFC00FC00;
    TARE_UNROLL for (unsigned& word : peaks.words) word = kMinusInfinities;
  }

  TARE_INLINE void take(const Pack<Stored, kVectorSize>& vector) {
    TARE_UNROLL for (int i = 0; i < sizeof(vector) / 4; ++i) {
      if constexpr (kIsHalf) {
        raise(i, vector.words[i]);
      } else {
        const unsigned bytes = kLowestCode<Stored> < 0 ? vector.words[i] ^ 0x80808080 : vector.words[i];
        raise(2 * i, bytes & 0x00FF00FF), raise(2 * i + 1, __byte_perm(bytes, 0, 0x4341));
      }
    }
  }

  TARE_INLINE float operator[](int component) const {
    if constexpr (kIsHalf) {
      return peaks[component];
    } else {
      return peaks[component / 4 * 4 + component % 2 * 2 + component % 4 / 2] * 0x1p24f + kLowestCode<Stored>;
    }
  }
};

}  // namespace tare
