#pragma once

#include "targets/cuda/cuda_target.h"

namespace tare::targets::cuda {

// Copies operands into the layouts that the quickest template needs, and splits long rows. Copies of
// constants are left to be folded.
void legalize(ir::Graph& graph, const TargetOptions& options);

}  // namespace tare::targets::cuda
