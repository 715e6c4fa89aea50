// Nodes in a row, in the terms of kernels/pointwise/per_sample.cuh.
#pragma once

#include <map>

#include "targets/cuda/families/family.h"
#include "targets/cuda/families/gemm/pointwise_product.h"

namespace tare::targets::cuda {

struct SampleChain {
  // The workload must have at most longest() nodes.
  explicit SampleChain(const Workload& workload);

  // How many nodes each read a result of those before, and only within their own sample.
  static std::size_t longest(const Workload& workload);

  Dim samples;  // the first axis, or else 1
  // The floats that only these nodes touch, and their elements for one sample, if those are few.
  std::map<ir::ValueId, std::int64_t> small_values;
};

}  // namespace tare::targets::cuda
