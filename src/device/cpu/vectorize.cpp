#include "device/cpu/vectorize.h"

#include <oneapi/dnnl/dnnl.h>

namespace tare::device::cpu {
namespace {

// oneDNN's numbers are sets of features.
bool allowed(unsigned isa) { return (dnnl_get_effective_cpu_isa() & isa) == isa; }

}  // namespace

bool has_vnni() { return allowed(dnnl_cpu_isa_avx512_core_vnni) || allowed(dnnl_cpu_isa_avx2_vnni); }

VectorLevel vector_level() {
#ifdef __x86_64__
  if (allowed(dnnl_cpu_isa_avx512_core) && __builtin_cpu_supports("avx512vl")) return VectorLevel::Avx512;
  if (allowed(dnnl_cpu_isa_avx2) && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    return VectorLevel::Avx2;
  }
#endif
  return VectorLevel::Baseline;
}

}  // namespace tare::device::cpu
