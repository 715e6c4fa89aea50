#pragma once

#include <functional>
#include <vector>

#include "common/arguments.h"
#include "common/console.h"
#include "tare/model_info.h"
#include "tare/tensor.h"

namespace tare::cli {

// The inputs that files may be for, with each size that is known. It is called only if a file needs it.
using ListInputs = std::function<std::vector<ModelTensor>()>;

std::vector<ModelTensor> as_model_tensors(const std::vector<TensorInfo>& inputs);

// Reads files of any InputFormat. An archive may give several tensors. A name that is no input's stays as
// typed.
std::vector<Tensor> read_input_files(const std::vector<NamedFile>& files, const ListInputs& list_inputs,
                                     Console& console);

}  // namespace tare::cli
