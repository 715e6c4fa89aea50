#pragma once

#include <algorithm>
#include <string_view>

#include "base/architecture.h"

namespace tare::targets::cuda {

// How the templates that use mma.sync differ between the tiers. kernels/ has a struct for each.
struct MmaPolicy {
  TensorCores tier;
  std::string_view name, in_kernels;
  int copy_registers;  // that hold each of a thread's copies on its way to shared memory
  int most_stages;
};

constexpr MmaPolicy kMmaPolicies[] = {
    {TensorCores::Turing, "turing", "Turing", 4, 2},
    {TensorCores::Ampere, "ampere", "Ampere", 0, 6},
};

// The newest that these tensor cores can run, of which there must be one.
inline const MmaPolicy& mma_policy(TensorCores cores) {
  return *(std::ranges::upper_bound(kMmaPolicies, cores, {}, &MmaPolicy::tier) - 1);
}

}  // namespace tare::targets::cuda
