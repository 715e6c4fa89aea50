#include "builder/choose_target.h"

#include <charconv>

#include "base/log.h"
#include "device/cuda/gpu_query.h"
#include "targets/cpu/cpu_target.h"
#include "targets/cuda/cuda_target.h"

namespace tare::builder {
namespace {

// Starts the driver only if it is older than the newest NVRTC, which is when the answer matters.
bool is_this_machines(int architecture, int driver) try {
  constexpr int kNewestNvrtc = 13000;
  return driver > 0 && driver < kNewestNvrtc && device::cuda::describe_gpu(0).architecture == architecture;
} catch (const Error&) {
  return false;
}

std::unique_ptr<targets::Target> for_gpu(int architecture, const BuildOptions& options,
                                         const MakeGpuTarget& make) {
  const int driver = device::cuda::installed_cuda_version();
  return make({.gpu = options.portable ? portable_architecture() : architecture_of(architecture),
               .tf32 = options.tf32,
               .portable = options.portable,
               .logger = options.logger,
               .driver = driver,
               .is_for_this_machine = !options.portable && is_this_machines(architecture, driver)});
}

std::unique_ptr<targets::Target> for_this_gpu(const BuildOptions& options, const MakeGpuTarget& make) {
  const device::cuda::GpuDescription gpu = device::cuda::describe_gpu(0);
  log(options.logger, LogLevel::Info, "target {}: chose sm_{}, since this machine has a GPU ({})",
      options.target, gpu.architecture, gpu.name);
  return for_gpu(gpu.architecture, options, make);
}

std::optional<int> parse_architecture(std::string_view name) {
  if (!name.starts_with("sm_")) return std::nullopt;
  if (name == "sm_90a") name.remove_suffix(1);
  int number = 0;
  const auto [end, error] = std::from_chars(name.data() + 3, name.data() + name.size(), number);
  return error == std::errc() && end == name.data() + name.size() ? std::optional(number) : std::nullopt;
}

}  // namespace

std::unique_ptr<targets::Target> choose_target(const BuildOptions& options, const MakeGpuTarget& make) {
  const std::string& name = options.target;
  const auto architecture = parse_architecture(name);
  if (!architecture && name != "auto" && name != "cpu" && name != "cuda") {
    fail(ErrorCode::InvalidArgument,
         "'{}' is not a target; use auto, cpu, cuda, or a GPU architecture such as sm_80 or sm_90", name);
  }
  if (options.portable) {
    const int oldest = portable_architecture().number;
    if (name != "cpu" && architecture.value_or(oldest) >= oldest) return for_gpu(oldest, options, make);
    fail(ErrorCode::InvalidArgument,
         "a portable engine is for sm_80 and later GPUs, and not for {}; leave out one of the two", name);
  }
  if (name == "cpu") return targets::cpu::make_target();
  if (name == "cuda") return for_this_gpu(options, make);
  if (architecture) return for_gpu(*architecture, options, make);
  try {
    return for_this_gpu(options, make);
  } catch (const Error& error) {
    // A GPU that is there but fails is reported, not hidden behind a slow engine.
    if (error.code() != ErrorCode::NoDriver && error.code() != ErrorCode::NoGpu) throw;
    log(options.logger, LogLevel::Info, "target auto: chose cpu, since this machine has no {}",
        error.code() == ErrorCode::NoDriver ? "NVIDIA driver" : "visible NVIDIA GPU");
    return targets::cpu::make_target();
  }
}

}  // namespace tare::builder
