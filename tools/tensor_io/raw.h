#pragma once

#include <cstddef>
#include <span>

#include "tare/model_info.h"
#include "tare/tensor.h"

namespace tare::cli {

// Reads little-endian, row-major elements of the input's type. The file's size decides one open dimension.
Tensor parse_raw(std::span<const std::byte> file, const ModelTensor& input);

}  // namespace tare::cli
