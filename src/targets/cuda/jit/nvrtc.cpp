#include "targets/cuda/jit/nvrtc.h"

#include <dlfcn.h>
#include <glob.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "base/architecture.h"
#include "base/error.h"
#include "base/shared_library.h"
#include "base/text.h"
#include "targets/cuda/jit/kernel_cache.h"
#include "targets/cuda/jit/kernel_headers.h"

namespace tare::targets::cuda {
namespace {

struct Program;

// Declared here so that building Tare needs no nvrtc.h. Each returns 0 on success.
struct Nvrtc {
  int (*version)(int*, int*);
  int (*count_architectures)(int*);
  int (*list_architectures)(int*);
  int (*create)(Program**, const char*, const char*, int, const char* const*, const char* const*);
  int (*destroy)(Program**);
  int (*compile)(Program*, int, const char* const*);
  int (*log_size)(Program*, std::size_t*);
  int (*log)(Program*, char*);
  int (*cubin_size)(Program*, std::size_t*);
  int (*cubin)(Program*, std::byte*);
  int (*ptx_size)(Program*, std::size_t*);
  int (*ptx)(Program*, std::byte*);
  int major = 0, minor = 0;
  std::vector<int> architectures;
  std::filesystem::path file;
  std::string identity;  // the version has no patch number, so the file stands in for it
};

std::vector<std::string> expand(const std::string& pattern) {
  glob_t found{};
  glob(pattern.c_str(), 0, nullptr, &found);
  std::vector<std::string> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return paths;
}

// "" is the loader's own search.
std::vector<std::string> search_folders() {
  if (const char* chosen = std::getenv("TARE_NVRTC_DIR")) return {std::string(chosen) + "/"};
  std::vector<std::string> folders;
  // In a wheel, this library is in site-packages/tare/lib, and the environment's own NVRTC comes first.
  const std::filesystem::path package = own_folder().parent_path();
  if (std::error_code ignored; std::filesystem::exists(package / "__init__.py", ignored))
    folders = expand(package.parent_path().string() + "/nvidia/*/lib/");
  folders.emplace_back();
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const char* home = std::getenv(variable)) folders.push_back(std::string(home) + "/lib64/");
  }
  const std::string wheels =
      own_folder().parent_path().string() + "/venv/lib/python3*/site-packages/nvidia/*/lib/";
  for (const std::string& pattern : {std::string("/usr/local/cuda*/lib64/"), wheels}) {
    for (std::string& folder : expand(pattern)) folders.push_back(std::move(folder));
  }
  return folders;
}

std::optional<Nvrtc> open_nvrtc(const std::string& folder, int major) {
  std::string why_not;
  const auto library = SharedLibrary::open(fmt::format("{}libnvrtc.so.{}", folder, major), why_not);
  if (!library) return std::nullopt;
  Nvrtc nvrtc{};
  bool is_complete = true;
  const auto bind = [&]<class Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(library->find(name));
    is_complete = is_complete && function != nullptr;
  };
  bind(nvrtc.version, "nvrtcVersion");
  bind(nvrtc.count_architectures, "nvrtcGetNumSupportedArchs");
  bind(nvrtc.list_architectures, "nvrtcGetSupportedArchs");
  bind(nvrtc.create, "nvrtcCreateProgram");
  bind(nvrtc.destroy, "nvrtcDestroyProgram");
  bind(nvrtc.compile, "nvrtcCompileProgram");
  bind(nvrtc.log_size, "nvrtcGetProgramLogSize");
  bind(nvrtc.log, "nvrtcGetProgramLog");
  bind(nvrtc.cubin_size, "nvrtcGetCUBINSize");
  bind(nvrtc.cubin, "nvrtcGetCUBIN");
  bind(nvrtc.ptx_size, "nvrtcGetPTXSize");
  bind(nvrtc.ptx, "nvrtcGetPTX");
  int count = 0;
  if (!is_complete || nvrtc.version(&nvrtc.major, &nvrtc.minor) != 0 ||
      nvrtc.count_architectures(&count) != 0) {
    return std::nullopt;
  }
  nvrtc.architectures.resize(count);
  nvrtc.list_architectures(nvrtc.architectures.data());
  Dl_info info{};
  dladdr(reinterpret_cast<void*>(nvrtc.cubin), &info);
  nvrtc.file = std::filesystem::absolute(info.dli_fname);
  nvrtc.identity = fmt::format("{}.{} {} {}", nvrtc.major, nvrtc.minor, file_size(nvrtc.file),
                               last_write_time(nvrtc.file).time_since_epoch().count());
  // NVRTC opens this by name, which fails outside the loader's path unless it is already loaded.
  SharedLibrary::open(fmt::format("{}libnvrtc-builtins.so.{}.{}", folder, nvrtc.major, nvrtc.minor), why_not);
  return nvrtc;
}

bool knows(const Nvrtc& nvrtc, int architecture) {
  return std::ranges::count(nvrtc.architectures, architecture) != 0;
}

// st.async, with which the blocks of a cluster add up their sums, came with 12.1.
bool is_recent_enough(const Nvrtc& nvrtc, int architecture) {
  return architecture_of(architecture).tensor_cores != TensorCores::Hopper ||
         std::pair(nvrtc.major, nvrtc.minor) >= std::pair(12, 1);
}

// Machine code loads on any driver of its major version, or of a later one.
bool suits_driver(const Nvrtc& nvrtc, int driver) { return driver == 0 || nvrtc.major <= driver / 1000; }

// The first that `accepts` takes, of version 13 and then of 12. Each is opened once, and only if need be.
const Nvrtc* find_nvrtc(const std::function<bool(const Nvrtc&)>& accepts) {
  static std::mutex mutex;
  static const std::vector<std::string> folders = search_folders();
  static std::map<std::pair<int, std::string>, std::optional<Nvrtc>> opened;
  const std::lock_guard lock(mutex);
  for (const int major : {13, 12}) {
    for (const std::string& folder : folders) {
      const auto [entry, is_new] = opened.try_emplace({major, folder});
      if (is_new) entry->second = open_nvrtc(folder, major);
      if (entry->second && accepts(*entry->second)) return &*entry->second;
    }
  }
  return nullptr;
}

const Nvrtc& nvrtc_for(const Toolchain& toolchain) {
  constexpr std::string_view kWhere = "and if need be set TARE_NVRTC_DIR to the library's folder";
  const int architecture = toolchain.architecture, driver = toolchain.driver;
  const auto compiles = [&](const Nvrtc& nvrtc) {
    return knows(nvrtc, architecture) && is_recent_enough(nvrtc, architecture);
  };
  if (const Nvrtc* best =
          find_nvrtc([&](const Nvrtc& nvrtc) { return compiles(nvrtc) && suits_driver(nvrtc, driver); }))
    return *best;
  if (const Nvrtc* newer = find_nvrtc(compiles)) {
    if (!toolchain.is_for_this_machine) return *newer;
    fail(ErrorCode::NoNvrtc,
         "this machine's driver supports CUDA {}.{}, and cannot load what NVRTC {}.{} compiles; install "
         "NVRTC 12, as "
         "`pip install nvidia-cuda-nvrtc-cu12` does, {}; or upgrade to driver 580",
         driver / 1000, driver % 1000 / 10, newer->major, newer->minor, kWhere);
  }
  if (const Nvrtc* old = find_nvrtc([&](const Nvrtc& nvrtc) { return knows(nvrtc, architecture); })) {
    fail(ErrorCode::NoNvrtc,
         "kernels for sm_{} need NVRTC 12.1 or later, but {} is {}.{}; install a newer one, as `pip install "
         "nvidia-cuda-nvrtc-cu12` does, {}",
         architecture, old->file.string(), old->major, old->minor, kWhere);
  }
  const Nvrtc* found = find_nvrtc([](const Nvrtc&) { return true; });
  if (found == nullptr) {
    fail(ErrorCode::NoNvrtc,
         "building for a GPU needs NVRTC, and neither libnvrtc.so.13 nor libnvrtc.so.12 was found; install "
         "the CUDA "
         "toolkit or the nvidia-cuda-nvrtc wheel, {}",
         kWhere);
  }
  std::vector<std::string> names;
  names.reserve(found->architectures.size());
  for (const int known : found->architectures) names.push_back(fmt::format("sm_{}", known));
  fail(ErrorCode::Unsupported, "NVRTC {}.{} cannot compile for sm_{}; choose one of {}, or install {}",
       found->major, found->minor, architecture, join(names, ", "),
       architecture < std::ranges::min(found->architectures) ? "NVRTC 12" : "a newer NVRTC");
}

// The largest number that comes before `label` in the assembler's report, or -1.
int reported(const std::string& log, std::string_view label) {
  int largest = -1;
  for (std::size_t at = log.find(label); at != std::string::npos; at = log.find(label, at + 1)) {
    const std::size_t start = log.find_last_not_of("0123456789", at - 1) + 1;
    if (start < at) largest = std::max(largest, std::stoi(log.substr(start, at - start)));
  }
  return largest;
}

Cubin compile(const Nvrtc& nvrtc, const std::string& source, const std::vector<const char*>& options,
              bool is_ptx) {
  std::vector<const char*> names, texts;
  for (const KernelHeader& header : kernel_headers())
    names.push_back(header.name), texts.push_back(header.text);
  Program* program = nullptr;
  ensure(nvrtc.create(&program, source.c_str(), "kernel.cu", static_cast<int>(names.size()), texts.data(),
                      names.data()) == 0,
         "NVRTC creates a program");
  const std::unique_ptr<Program*, int (*)(Program**)> owner(&program, nvrtc.destroy);

  const int status = nvrtc.compile(program, static_cast<int>(options.size()), options.data());
  std::size_t size = 0;
  nvrtc.log_size(program, &size);
  std::string log(size, '\0');
  nvrtc.log(program, log.data());
  log.resize(std::strlen(log.c_str()));
  if (status != 0 || (is_ptx ? nvrtc.ptx_size : nvrtc.cubin_size)(program, &size) != 0) {
    fail(ErrorCode::CompileFailed,
         "NVRTC {}.{} could not compile a kernel; this is a fault in Tare, please report it:\n{}",
         nvrtc.major, nvrtc.minor, log);
  }
  std::vector<std::byte> bytes(size);
  (is_ptx ? nvrtc.ptx : nvrtc.cubin)(program, bytes.data());
  if (is_ptx) return {.bytes = Bytes(std::move(bytes)), .ptx_bytes = size};
  Cubin cubin{Bytes(std::move(bytes)), reported(log, " registers"), reported(log, " bytes stack frame"),
              reported(log, " bytes spill stores"), log.find("Performance Loss") != std::string::npos};
  ensure(cubin.stack_bytes >= 0 && cubin.spill_bytes >= 0, "the assembler reports stack and spills");
  return cubin;
}

// An sm_ target gives a cubin, and a compute_ one PTX.
Cubin compile_for(const Nvrtc& nvrtc, const std::string& source, const std::string& target) {
  const std::string flag = "--gpu-architecture=" + target;
  std::vector<const char*> options{flag.c_str(), "--std=c++17", "--device-as-default-execution-space",
                                   "--ptxas-options=-v", "--disable-warnings"};
  // From 12.9 NVRTC would start the driver to use its cache, and a hit has no report.
  if (std::pair(nvrtc.major, nvrtc.minor) >= std::pair(12, 9)) options.push_back("--no-cache");
  std::vector<std::string> inputs{nvrtc.identity, source};
  inputs.insert(inputs.end(), options.begin(), options.end());
  return through_kernel_cache(
      inputs, [&] { return compile(nvrtc, source, options, target.starts_with("compute_")); });
}

}  // namespace

void require_nvrtc(const Toolchain& toolchain) { nvrtc_for(toolchain); }

std::filesystem::path nvrtc_folder(const Toolchain& toolchain) {
  return nvrtc_for(toolchain).file.parent_path();
}

Cubin compile_kernel(const std::string& source, const Toolchain& toolchain) {
  const Nvrtc& nvrtc = nvrtc_for(toolchain);
  const bool is_exact = architecture_of(toolchain.architecture).has_exclusive_code();
  Cubin cubin =
      compile_for(nvrtc, source, fmt::format("sm_{}{}", toolchain.architecture, is_exact ? "a" : ""));
  if (!toolchain.is_portable) return cubin;
  const Bytes ptx = compile_for(nvrtc, source, "compute_90").bytes;
  std::vector<std::byte> both(cubin.bytes.span().begin(), cubin.bytes.span().end());
  both.insert(both.end(), ptx.span().begin(), ptx.span().end());
  cubin.bytes = Bytes(std::move(both));
  cubin.ptx_bytes = ptx.size();
  return cubin;
}

}  // namespace tare::targets::cuda
