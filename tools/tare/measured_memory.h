#pragma once

#include <optional>
#include <string>

#include "base/process_usage.h"
#include "tare/engine_info.h"
#include "tare/gpu.h"

namespace tare::cli {

struct MeasuredMemory {
  ProcessUsage host;
  std::optional<GpuMemory> gpu;  // for a GPU engine
};

MeasuredMemory measure_memory(const EngineInfo& engine);

// Says whose memory each figure counts.
std::string describe(const GpuMemory& memory);

// For --lean. It does nothing where there is no GPU; a GPU engine then says so itself.
void use_lean_context_if_possible();

}  // namespace tare::cli
