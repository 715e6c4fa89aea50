// The order in which kernels run, and in which each takes its work.
#pragma once

#include <map>

#include "targets/cuda/groups.h"

namespace tare::targets::cuda {

// Puts the groups into levels, whose kernels do not depend on each other and may run at once. A group moves
// up to join a level only if the most bytes that are alive stay as they were. `overwrites` is as for
// ProgramWriter.
void form_levels(const ir::Graph& graph, std::vector<Group>& groups,
                 const std::map<ir::ValueId, ir::ValueId>& overwrites);

// Sends each kernel the other way from the last one that touched its largest input. See in_order() in
// kernels/arch/common.cuh.
void alternate_directions(const ir::Graph& graph, std::vector<Group>& groups);

}  // namespace tare::targets::cuda
