// Context::run(), which passes the caller's tensors through buffers that the context owns.
#pragma once

#include "runtime/context_state.h"

namespace tare::runtime {

// The first run does so, if nothing has before.
void allocate_staging(Context::State& state);

std::vector<Tensor> run_on_host_tensors(Context::State& state, const std::vector<TensorView>& given);

}  // namespace tare::runtime
