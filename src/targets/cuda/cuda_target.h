#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "tare/logger.h"
#include "targets/cuda/families/families.h"
#include "targets/cuda/jit/nvrtc.h"
#include "targets/target.h"

namespace tare::targets::cuda {

struct TargetOptions {
  Architecture gpu = architecture_of(90);
  // As in BuildOptions. A portable target's GPU is portable_architecture().
  bool tf32 = false, portable = false;
  std::vector<Family> families = all_families();
  // Is warned of each kernel that needs a stack.
  Logger logger;
  // Off, the target only guides the passes, and needs no NVRTC.
  bool compiles = true;
  // Off, each kernel waits for the one before it.
  bool forms_levels = true;
  // The tuner's. One may give a node's kernel in place of the cost model, and the other, on any thread, a
  // source's code in place of NVRTC.
  std::function<std::optional<Kernel>(const ir::Graph&, const ir::Node&)> choose_kernel;
  std::function<std::optional<Cubin>(const std::string& source)> known_cubin;
  // As in Toolchain.
  int driver = 0;
  bool is_for_this_machine = false;

  Toolchain toolchain() const { return {gpu.number, portable, driver, is_for_this_machine}; }
  Workload workload(const ir::Graph& graph, const ir::Node& node) const {
    return {graph, {&node, 1}, gpu, tf32};
  }
  // Of the node alone.
  Match match(const ir::Graph& graph, const ir::Node& node) const {
    return first_match(families, workload(graph, node));
  }
};

// "node conv1", for messages.
std::string describe(const ir::Node& node);

// Throws NoNvrtc, or Unsupported for an unknown architecture.
std::unique_ptr<Target> make_target(TargetOptions options);

}  // namespace tare::targets::cuda
