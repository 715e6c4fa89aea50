#pragma once

#include "support/tensors.h"

namespace tare::testing {

// A gather takes any other number in its Int32 input, and fails the run for this one.
constexpr std::int32_t kBadIndex = 1234567;

// Fills an empty net with what breaks fusers: values with two readers, intermediates that are also outputs,
// inputs passed straight out, reshapes of transposes, broadcasts, sizes that are 1 or odd, and constants near
// 1e9. Every third seed has sizes that vary. Returns the symbols' values at which to run it.
std::vector<Symbols> add_random_graph(Net& net, unsigned seed);

}  // namespace tare::testing
