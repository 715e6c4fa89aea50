#include "floors.h"

namespace tare::cli {
namespace {

// A kernel's text starts with its template, and those of these tiers use the tensor cores.
double flops_for(const StepInfo& step, const GpuPeakRates& rates) {
  const std::string_view kernel = step.kernel,
                         first_type = std::string_view(step.types).substr(0, step.types.find(' '));
  if (kernel.find("unpacking_gemm") != std::string_view::npos ||
      kernel.find("gemv") != std::string_view::npos)
    return first_type == "float32" ? rates.tf32_flops / 2 : rates.half_flops;
  if (!kernel.starts_with("hopper_") && !kernel.starts_with("ampere_") && !kernel.starts_with("turing_") &&
      !kernel.starts_with("split_") && !kernel.starts_with("recurrence"))
    return rates.fp32_flops;
  if (first_type.ends_with("int8") || first_type.starts_with("float8")) return 2 * rates.half_flops;
  if (kernel.find("3xtf32") != std::string_view::npos) return rates.tf32_flops / 3;
  return kernel.find("tf32") != std::string_view::npos ? rates.tf32_flops : rates.half_flops;
}

std::optional<double> ms_for(std::uint64_t amount, double per_second) {
  if (per_second <= 0) return std::nullopt;
  return 1000 * static_cast<double>(amount) / per_second;
}

}  // namespace

Floors floors_of(const StepInfo& step, const GpuPeakRates& rates) {
  return {ms_for(step.flops, flops_for(step, rates)), ms_for(step.bytes, rates.memory_bytes)};
}

}  // namespace tare::cli
