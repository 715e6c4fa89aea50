#pragma once

#include <algorithm>
#include <any>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "base/architecture.h"
#include "targets/cuda/codegen/kernel.h"

namespace tare::targets::cuda {

// Consecutive nodes of a graph, and the GPU that is to compute them. The graph outlives it.
struct Workload {
  const ir::Graph& graph;
  std::span<const ir::Node> nodes;
  Architecture gpu;
  bool tf32 = false;
  std::span<const int> readers;  // from count_readers(). Only a workload of several nodes needs them

  const ir::Node& node() const { return nodes.front(); }
  Workload first(std::size_t count) const { return {graph, nodes.first(count), gpu, tf32, readers}; }
  Workload alone(const ir::Node& other) const { return {graph, {&other, 1}, gpu, tf32, readers}; }
  bool has_one_reader(ir::ValueId value) const { return readers[value] == 1; }
};

// How many nodes read each value. The caller counts as one for each output.
std::vector<int> count_readers(const ir::Graph& graph);

// One way in which a family can compute a workload.
struct Tactic {
  double cost = 0;          // comparable only within one list
  int spare_registers = 0;  // of each thread, by estimate
  std::any config;          // the family's own
};

// A template of kernels/, and how to specialise it.
struct Family {
  std::string name;
  // How many of the nodes, from the first on, it takes as one kernel; 0 if it does not take the first. The
  // other two are given just those.
  std::function<std::size_t(const Workload&)> matches;
  // Those worth considering, cheapest first. Never empty.
  std::function<std::vector<Tactic>(const Workload&)> tactics;
  std::function<Kernel(const Workload&, const Tactic&)> emit;
  // It takes some of a later family's nodes by a rule of thumb, so the tuner tries that one's tactics too.
  bool is_specialist = false;
  // It is offered the nodes from a loop's start on, which no other family sees.
  bool takes_loops = false;
  // Its kernel may have earlier launches, although its node is no routine.
  bool may_launch_twice = false;
  // Its last product can be taken in parts: see layer_parts.h.
  bool takes_parts = true;
};

// A kernel that the compiler leaves short of registers is chosen again, with a backoff that rises from 0 to
// this. Each step goes on to the next tactic that has kBackoffRegisters more to spare.
constexpr int kMostBackoff = 3, kBackoffRegisters = 24;

// For a template that needs no cost model: `emit` takes less of everything as its backoff rises.
Family family_by_backoff(std::string name, std::function<std::size_t(const Workload&)> matches,
                         Kernel (*emit)(const Workload&, int backoff));

// Takes configurations that have spare_registers().
template <class Config, class Cost>
std::vector<Tactic> cheapest_first(const std::vector<Config>& configs, const Cost& cost) {
  std::vector<Tactic> tactics;
  tactics.reserve(configs.size());
  for (const Config& config : configs) tactics.push_back({cost(config), config.spare_registers(), config});
  std::ranges::stable_sort(tactics, {}, &Tactic::cost);
  return tactics;
}

}  // namespace tare::targets::cuda
