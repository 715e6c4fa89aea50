#include "device/cuda/driver.h"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <cstdlib>

#include "base/error.h"
#include "base/shared_library.h"

// Null without AddressSanitizer. Unlike dlsym, this also finds one that is linked statically.
extern "C" [[gnu::weak, gnu::visibility("default")]] void __asan_init();

namespace tare::device::cuda {
namespace {

constexpr const char* kDriverFile = "libcuda.so.1";
constexpr int kOldestVersion = 12000;
constexpr std::string_view kOrUseCpu = "or build the engine with --target cpu";

std::string version_text(int version) { return fmt::format("{}.{}", version / 1000, version % 1000 / 10); }

[[noreturn]] void fail_without_driver(std::string_view cause) {
  fail(ErrorCode::NoDriver,
       "no NVIDIA driver is installed ({}), so no GPU can be used; install the driver, {}", cause, kOrUseCpu);
}

[[noreturn]] void fail_with_old_driver(std::string_view cause) {
  fail(ErrorCode::OldDriver,
       "the NVIDIA driver {}, and Tare needs CUDA {} (driver 525); upgrade the driver, {}", cause,
       version_text(kOldestVersion), kOrUseCpu);
}

void require_version(decltype(Driver::cuDriverGetVersion) get_version) {
  int version = 0;
  if (get_version != nullptr && get_version(&version) == CUDA_SUCCESS && version < kOldestVersion) {
    fail_with_old_driver("supports CUDA " + version_text(version));
  }
}

std::atomic<bool> is_forked{false};

[[noreturn]] void fail_after_fork(std::string_view certainty) {
  fail(ErrorCode::DeviceFailure,
       "this process cannot use the GPU, since it was {}forked from one that had already started CUDA; fork "
       "before "
       "the first use of the GPU, or start a fresh process, as Python's multiprocessing does with 'spawn'",
       certainty);
}

Driver open_driver() {
  std::string why_not;
  const auto library = SharedLibrary::open(kDriverFile, why_not);
  // The loader gives the bare name only for a library that it did not find.
  if (!library && why_not.starts_with("libcuda.so.1:")) fail_without_driver(why_not);
  if (!library) {
    fail(ErrorCode::DeviceFailure,
         "the NVIDIA driver is installed, but cannot be loaded ({}); install it again, {}", why_not,
         kOrUseCpu);
  }
  Driver table;
  const char* missing = nullptr;
  const auto find = [&]<class Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(library->find(name));
    if (function == nullptr) missing = name;
  };
#define TARE_FIND(name) find(table.name, #name);
  TARE_CUDA_CALLS(TARE_FIND)
#undef TARE_FIND
  if (missing != nullptr) {
    require_version(table.cuDriverGetVersion);
    fail_with_old_driver(fmt::format("lacks {}", missing));
  }
  find(table.cuGraphAddDependencies_v2, "cuGraphAddDependencies_v2");
  return table;
}

Driver& own_table() {
  static Driver table = open_driver();
  return table;
}

// The child's destructors still run, and the driver's state did not come with it.
void disown_driver() {
  is_forked = true;
  const auto disable = []<class... Parameters>(CUresult (*&function)(Parameters...)) {
    function = [](Parameters...) { return CUDA_ERROR_NOT_INITIALIZED; };
  };
#define TARE_DISABLE(name) disable(own_table().name);
  TARE_CUDA_CALLS(TARE_DISABLE)
#undef TARE_DISABLE
}

[[noreturn]] void fail_without_gpu(int device, int count) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  const std::string filter =
      visible != nullptr ? fmt::format(" with CUDA_VISIBLE_DEVICES='{}'", visible) : "";
  if (count == 0) {
    fail(ErrorCode::NoGpu, "the NVIDIA driver finds no GPU{}; use a machine that has one, {}", filter,
         kOrUseCpu);
  }
  fail(ErrorCode::NoGpu, "there is no GPU {}{}; choose a device from 0 to {}", device, filter, count - 1);
}

void start_driver() {
  require_own_process();
  require_version(driver().cuDriverGetVersion);
  const CUresult result = driver().cuInit(0);
  if (result == CUDA_SUCCESS) {
    [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, disown_driver);
    return;
  }
  // Something other than this library started it in the parent.
  if (result == CUDA_ERROR_NOT_INITIALIZED) fail_after_fork("most likely ");
  if (result == CUDA_ERROR_NO_DEVICE) fail_without_gpu(0, 0);
  if (result == CUDA_ERROR_STUB_LIBRARY) fail_without_driver("libcuda.so.1 is the toolkit's stub");
  if (result == CUDA_ERROR_SYSTEM_DRIVER_MISMATCH || result == CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE) {
    fail(ErrorCode::OldDriver,
         "the NVIDIA driver's library and kernel module do not match: {}; reboot if the driver was just "
         "upgraded, {}",
         describe(result), kOrUseCpu);
  }
  if (result != CUDA_ERROR_OUT_OF_MEMORY) {
    const std::string_view remedy = result == CUDA_ERROR_SYSTEM_NOT_READY
                                        ? "start nvidia-fabricmanager, which this machine's GPUs need"
                                    : result == CUDA_ERROR_MPS_CONNECTION_FAILED
                                        ? "start the MPS daemon, or unset CUDA_MPS_PIPE_DIRECTORY"
                                        : "check that nvidia-smi works, and reload nvidia_uvm or reboot";
    fail(ErrorCode::DeviceFailure, "the NVIDIA driver cannot start: {}; {}, {}", describe(result), remedy,
         kOrUseCpu);
  }
  if (&__asan_init != nullptr) {
    fail(
        ErrorCode::SanitizerConflict,
        "the NVIDIA driver cannot start, because AddressSanitizer guards the addresses that it needs (cuInit "
        "reports out of memory); run with ASAN_OPTIONS=protect_shadow_gap=0");
  }
  fail(ErrorCode::OutOfMemory,
       "the NVIDIA driver cannot start: it is out of host memory or address space; check `ulimit -v`");
}

// After these the driver refuses all work in the process.
bool is_kernel_fault(CUresult result) {
  switch (result) {
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_MISALIGNED_ADDRESS: return true;
    default: return false;
  }
}

}  // namespace

const Driver& driver() { return own_table(); }

const Driver* driver_if_loaded() try {
  static std::atomic<bool> is_loaded{false};
  if (!is_loaded && dlopen(kDriverFile, RTLD_NOW | RTLD_NOLOAD) != nullptr) is_loaded = true;
  return is_loaded ? &driver() : nullptr;
} catch (const Error&) {
  return nullptr;
}

CUdevice find_gpu(int device) {
  start_driver();
  int count = 0;
  check(driver().cuDeviceGetCount(&count), "count the GPUs");
  if (device < 0 || device >= count) fail_without_gpu(device, count);
  CUdevice handle = 0;
  check(driver().cuDeviceGet(&handle, device), "open the GPU");
  return handle;
}

void require_own_process() {
  if (is_forked) fail_after_fork("");
}

std::string driver_version() {
  int version = 0;
  check(driver().cuDriverGetVersion(&version), "read the driver's version");
  return version_text(version);
}

std::string describe(CUresult result) {
  const char *name = nullptr, *meaning = nullptr;
  if (driver().cuGetErrorName(result, &name) != CUDA_SUCCESS ||
      driver().cuGetErrorString(result, &meaning) != CUDA_SUCCESS) {
    return fmt::format("CUDA error {}", static_cast<int>(result));
  }
  return fmt::format("{} ({})", meaning, name);
}

void check(CUresult result, std::string_view action) {
  if (result == CUDA_SUCCESS) return;
  require_own_process();
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    fail(ErrorCode::OutOfMemory, "cannot {}: the GPU is out of memory; release some, or use another GPU",
         action);
  }
  if (is_kernel_fault(result)) {
    fail(ErrorCode::DeviceFailure,
         "cannot {}: a kernel faulted on the GPU: {}. The process must restart to use the GPU again. Check "
         "that "
         "bound memory outlives its runs; compute-sanitizer names the kernel",
         action, describe(result));
  }
  fail(ErrorCode::DeviceFailure, "cannot {}: {}", action, describe(result));
}

}  // namespace tare::device::cuda
