#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "tare/logger.h"
#include "targets/cuda/ampere_tactics.h"
#include "targets/cuda/attention_tactics.h"
#include "targets/cuda/gemm_tactics.h"
#include "targets/cuda/kernel.h"
#include "targets/cuda/nvrtc.h"
#include "targets/target.h"

namespace tare::targets::cuda {

// See templates.h.
constexpr int kMostThrift = 3;

struct TargetOptions {
  int architecture = 90;
  // Off, a GPU gets the kernels that older ones get, so that they can be tested there. Hopper's needs
  // Ampere's.
  bool uses_hopper_tier = true, uses_ampere_tier = true;
  // As in BuildOptions. A portable target's architecture is 80.
  bool tf32 = false, portable = false;
  // May reorder or shorten the cost model's ranking. The first tactic that compiles well is used.
  std::function<void(const GemmProblem&, std::vector<GemmTactic>&)> rank_gemm;
  std::function<void(const AmpereProblem&, std::vector<AmpereTactic>&)> rank_ampere_gemm;
  std::function<void(std::vector<AttentionTactic>&)> rank_attention;
  // Is warned of each kernel that needs a stack.
  Logger logger;
  // Off, the target only guides the passes, and needs no NVRTC.
  bool compiles = true;
  // The tuner's. One may give a node's kernel in place of the cost model, and the other, on any thread, a
  // source's code in place of NVRTC.
  std::function<std::optional<Kernel>(const ir::Graph&, const ir::Node&)> choose_kernel;
  std::function<std::optional<Cubin>(const std::string& source)> known_cubin;
  // As in Toolchain.
  int driver = 0;
  bool is_for_this_machine = false;

  Toolchain toolchain() const { return {architecture, portable, driver, is_for_this_machine}; }
  bool is_hopper() const { return architecture == 90 && uses_hopper_tier; }
  bool has_tensor_cores() const { return architecture >= 80 && uses_ampere_tier; }
  Chip chip() const { return portable ? Chip::portable() : Chip::of(architecture); }
};

// "node conv1", for messages.
std::string describe(const ir::Node& node);

// Throws NoNvrtc, or Unsupported for an unknown architecture.
std::unique_ptr<Target> make_target(TargetOptions options);

}  // namespace tare::targets::cuda
