#pragma once

#include "trtexec/build.h"
#include "trtexec/given.h"

namespace tare::trtexec {

// Gives an 8-bit build the ranges that it lacks, once it has its shapes. `usual` has each input's. Without
// real inputs, only an engine that is not kept is quantised.
void complete_ranges(Build& build, const ModelInfo& model, const Ranges& usual, const Given& given,
                     bool is_saved, Console& console);

}  // namespace tare::trtexec
