#pragma once

#include <gmock/gmock.h>

#include "builder/compile.h"
#include "device/cuda/gpu_query.h"
#include "support/tensors.h"
#include "tuner/cache_entries.h"
#include "tuner/tuner.h"

namespace tare::testing {

// A candidate that is given the node's result as `y`. The driver's double acts on its name, and a GPU on its
// code.
struct Impostor {
  std::string name, code;
};

class Tuning : public ::testing::Test {
 protected:
  void SetUp() override {
    try {
      architecture = device::cuda::describe_gpu(0).architecture;
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
  }

  // Makes these every layer's candidates.
  void offer(const std::vector<Impostor>& impostors) {
    options.list_candidates = [impostors](const ir::Graph&, const ir::Node& node, const auto&) {
      std::vector<std::function<tuner::Kernel()>> makers;
      for (const auto& [name, code] : impostors) {
        const tuner::Kernel kernel{
            .tactic = name,
            .entry = name,
            .source = "extern \"C\" __global__ void " + name + "(volatile float* y) {\n" + code + "\n}\n",
            .threads = 32,
            .arguments = {{.value = node.outputs().front()}}};
        makers.emplace_back([kernel] { return tuner::Kernel(kernel); });
      }
      return makers;
    };
  }

  format::Image build(const Net& net) {
    messages = warnings = "";
    const Logger logger = [&](LogLevel level, std::string_view message) {
      (level >= LogLevel::Warning ? warnings : messages) += std::string(message) + "\n";
    };
    const auto target = tuner::make_target({.gpu = architecture_of(architecture), .logger = logger}, options);
    return builder::compile(net.graph, *target, {.memory_limit = options.memory_limit});
  }

  static std::string first_kernel(const format::Image& image) {
    return image.description.profiles.front()->steps.front()->kernel;
  }

  static Net one_map() {
    Net net;
    net.output(net.relu(net.input({1024})));
    return net;
  }

  int architecture = 0;
  tuner::TunerOptions options{.tunes = true};
  std::string messages, warnings;
};

}  // namespace tare::testing
