#include <atomic>

#include "base/fault.h"
#include "device/cpu/kernels.h"

namespace tare::device::cpu {
namespace {

void check_each(void* out, const void* a, const void* b, const void* c, std::int64_t count) {
  const auto *values = static_cast<const std::int64_t*>(a), *lows = static_cast<const std::int64_t*>(b),
             *highs = static_cast<const std::int64_t*>(c);
  Fault& fault = *static_cast<Fault*>(out);
  for (std::int64_t i = 0; i < count; ++i) {
    if (lows[i] <= values[i] && values[i] <= highs[i]) continue;
    // The first failure stays. The host reads it once the threads have joined.
    if (std::atomic_ref(fault.is_set).exchange(1) != 0) return;
    fault.value = values[i];
    fault.low = lows[i];
    fault.high = highs[i];
  }
}

}  // namespace

Kernel find_check() { return check_each; }

}  // namespace tare::device::cpu
