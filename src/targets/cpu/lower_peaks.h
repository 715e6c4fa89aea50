#pragma once

#include "targets/cpu/lowering.h"

namespace tare::targets::cpu {

// For a node that ir::finds_only_peaks(). As one row it would have one thread, so this finds the peaks of
// several parts first, and leaves the elements to a Map.
void lower_peaks(const ir::Node& node, Lowering& lowering);

}  // namespace tare::targets::cpu
