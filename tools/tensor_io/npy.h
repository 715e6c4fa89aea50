#pragma once

#include <cstddef>
#include <span>

#include "base/file.h"
#include "tare/runtime.h"

namespace tare::cli {

// Reads every version, byte order and memory order of NumPy's .npy format.
Tensor parse_npy(std::span<const std::byte> file);

// For any type but BFloat16, which NumPy lacks.
void write_npy(AtomicFile& file, const Tensor& tensor);

}  // namespace tare::cli
