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
  // Of one set of fragments, the share that needs no registers, since a shallow multiply frees its part
  // early.
  double fragment_saving;
  // Multiplies the time of a product whose rows fill only a part of each line of L1, if its copies pass
  // through that.
  double short_row_cost;
};

constexpr MmaPolicy kMmaPolicies[] = {
    {TensorCores::Turing, "turing", "Turing", 4, 2, 0.75, 1.2},
    {TensorCores::Ampere, "ampere", "Ampere", 0, 6, 0, 1},
};

// The newest that these tensor cores can run, of which there must be one.
inline const MmaPolicy& mma_policy(TensorCores cores) {
  return *(std::ranges::upper_bound(kMmaPolicies, cores, {}, &MmaPolicy::tier) - 1);
}

}  // namespace tare::targets::cuda
