#pragma once

#include "targets/cuda/cuda_target.h"

namespace tare::targets::cuda {

// Makes one product of a gated layer, whose two halves are then never stored. Their columns alternate in its
// weights, so that one thread holds both sums of each element. The halves may be two products of one input,
// or the two halves of one product's columns.
void pair_gated_products(ir::Graph& graph, const TargetOptions& options);

}  // namespace tare::targets::cuda
