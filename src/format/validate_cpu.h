#pragma once

#include <cstdint>

#include "format/engine_generated.h"

namespace tare::format {

// A matmul of so many rows reads weights that are not packed where they lie.
constexpr std::int64_t kFewCpuRows = 16;
constexpr std::uint32_t kMaxCpuAxes = 64;
constexpr std::uint32_t kMaxCpuSpatialAxes = 3;

// Checks every reference, operation and type. As with a GPU's code, the addresses that a step computes are
// trusted. Throws DamagedFile.
void validate_cpu_work(const CpuWork& work, const Profile& profile);

}  // namespace tare::format
