#include "measured_memory.h"

#include <fmt/core.h>

#include "base/text.h"

namespace tare::cli {

MeasuredMemory measure_memory(const EngineInfo& engine) {
  // The host first: asking about the GPU loads NVML, which is no cost of running an engine.
  MeasuredMemory measured{measure_process()};
  if (engine.target != "cpu") measured.gpu = gpu_status().memory;
  return measured;
}

std::string describe(const GpuMemory& memory) {
  const std::string others =
      memory.rest_of_process
          ? fmt::format("the driver's context and code {}, other processes {}",
                        size_text(*memory.rest_of_process), size_text(*memory.other_processes))
          : fmt::format("the driver's context and other processes together {}",
                        size_text(memory.total - memory.free - memory.tare));
  return fmt::format("Tare {}, {}; {} of {} is free", size_text(memory.tare), others, size_text(memory.free),
                     size_text(memory.total));
}

void use_lean_context_if_possible() {
  try {
    use_lean_context();
  } catch (const Error& error) {
    const ErrorCode code = error.code();
    if (code != ErrorCode::NoDriver && code != ErrorCode::OldDriver && code != ErrorCode::NoGpu) throw;
  }
}

}  // namespace tare::cli
