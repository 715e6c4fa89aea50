#pragma once

#include <functional>
#include <string>
#include <vector>

#include "targets/cuda/jit/nvrtc.h"

namespace tare::targets::cuda {

// Gives what `compile` gave, in any process, for the same `inputs` and the headers that they include. The
// inputs must hold all else that decides the result. docs/tuning.md has the folder and its bound.
// Thread-safe. A cache that is damaged or cannot be written only costs time.
Cubin through_kernel_cache(const std::vector<std::string>& inputs, const std::function<Cubin()>& compile);

// For base/record.h. The binding stops compiling when Cubin gains a member.
void fields(auto& record, Cubin& cubin) {
  auto& [bytes, registers, stack_bytes, spill_bytes, serializes_wgmma, ptx_bytes] = cubin;
  record(bytes, registers, stack_bytes, spill_bytes, serializes_wgmma, ptx_bytes);
}

}  // namespace tare::targets::cuda
