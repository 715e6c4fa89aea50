#pragma once

namespace tare::device::cpu {

enum class VectorLevel { Baseline, Avx2, Avx512 };

// The widest that the processor has. ONEDNN_MAX_CPU_ISA lowers it, as it does for oneDNN's kernels.
VectorLevel vector_level();
// Whether oneDNN may use the instructions that add 8-bit products in 32 bits.
bool has_vnni();

// One function, compiled for each level. Attributes rather than compiler flags, so that the linker can never
// pick a wide copy of a shared inline function for a narrow processor.
template <auto function>
struct Versions;

template <class... Arguments, void (*function)(Arguments...)>
struct Versions<function> {
  [[gnu::flatten]] static void baseline(Arguments... arguments) { function(arguments...); }
#ifdef __x86_64__
  [[gnu::flatten, gnu::target("avx2,fma")]] static void avx2(Arguments... arguments) {
    function(arguments...);
  }
  [[gnu::flatten, gnu::target("avx512f,avx512bw,avx512dq,avx512vl,fma")]] static void avx512(
      Arguments... arguments) {
    function(arguments...);
  }
#endif
};

// The best version of `function` for this processor.
template <auto function>
decltype(function) vectorized() {
#ifdef __x86_64__
  if (vector_level() == VectorLevel::Avx512) return Versions<function>::avx512;
  if (vector_level() == VectorLevel::Avx2) return Versions<function>::avx2;
#endif
  return Versions<function>::baseline;
}

}  // namespace tare::device::cpu
