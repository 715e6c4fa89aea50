#pragma once

#include <string>
#include <vector>

#include "base/tensor_views.h"
#include "common/console.h"
#include "common/options.h"
#include "tare/runtime.h"

namespace tare::cli {

// What --input may give, of an EngineInfo or a ProfileInfo.
template <class Info>
std::vector<TensorInfo> inputs_and_states(const Info& info) {
  std::vector<TensorInfo> tensors = info.inputs;
  tensors.insert(tensors.end(), info.states.begin(), info.states.end());
  return tensors;
}

// One tensor for each of `wanted`, in order and in its type. An input that was not given has no name.
std::vector<Tensor> match_inputs(std::vector<Tensor> given, const std::vector<TensorInfo>& wanted,
                                 Console& console);

// Takes a tensor for each of inputs_and_states(). A state that has no name stays as it is.
std::vector<Tensor> set_states_and_run(Context& context, const EngineInfo& engine,
                                       const std::vector<Tensor>& tensors);

// The same values on every call. Floats lie in [-1, 1); the rest are 0 or 1, valid as indices and as masks.
Tensor random_tensor(const TensorInfo& info, const Shape& shape);

// Without any input from the user, a bad value is only one of those random ones.
void tolerate_if_random(Context& context, const Options& options, Console& console);

}  // namespace tare::cli
