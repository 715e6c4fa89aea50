// Matmuls of few rows by weights that are not packed: a decoder's cache, a tied table, a recurrent layer's.
// oneDNN would copy those in each call, which takes longer than the product.
#pragma once

#include <cstdint>
#include <memory>

#include "device/cpu/task.h"
#include "format/cpu_generated.h"

namespace tare::device::cpu {

// Null unless the product is one of those at these sizes.
std::unique_ptr<Task> make_few_rows_task(const format::CpuProduct& product,
                                         std::span<const std::int64_t> exprs);

}  // namespace tare::device::cpu
