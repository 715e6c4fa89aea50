#pragma once

#include <optional>

#include "tare/engine_info.h"
#include "tare/gpu.h"

namespace tare::cli {

// The least time that a step's arithmetic, and its traffic, could take. Absent where the rate is unknown.
struct Floors {
  std::optional<double> arithmetic_ms, bandwidth_ms;
};

Floors floors_of(const StepInfo& step, const GpuPeakRates& rates);

}  // namespace tare::cli
