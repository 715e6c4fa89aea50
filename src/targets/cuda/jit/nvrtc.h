#pragma once

#include <filesystem>
#include <string>

#include "base/bytes.h"

namespace tare::targets::cuda {

struct Cubin {
  Bytes bytes;
  int registers = 0, stack_bytes = 0, spill_bytes = 0;
  bool serializes_wgmma = false;  // the assembler could not keep the multiplies asynchronous
  std::uint64_t ptx_bytes = 0;    // of a portable kernel, at the end of `bytes`

  bool is_strained() const { return spill_bytes > 0 || serializes_wgmma; }
};

// What decides which NVRTC compiles, and for what.
struct Toolchain {
  int architecture = 0;
  bool is_portable = false;  // kernels also get PTX for sm_90 and later
  // This machine's, as 12040, or 0. An NVRTC whose code it loads comes first, and is the only kind that will
  // do for this machine's own GPU.
  int driver = 0;
  bool is_for_this_machine = false;
};

// Loads NVRTC 13 or 12 on first use. Throws NoNvrtc, or Unsupported for an architecture that it does not
// know.
void require_nvrtc(const Toolchain& toolchain);
// Where that NVRTC was found.
std::filesystem::path nvrtc_folder(const Toolchain& toolchain);

// Thread-safe, cached on disk, and needs no GPU. Throws CompileFailed with the compiler's log.
Cubin compile_kernel(const std::string& source, const Toolchain& toolchain);

}  // namespace tare::targets::cuda
