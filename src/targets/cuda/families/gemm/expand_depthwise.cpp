#include "targets/cuda/families/estimates.h"
#include "targets/cuda/families/families.h"
#include "targets/cuda/families/gemm/expand_problem.h"

namespace tare::targets::cuda {
namespace {

constexpr int kExpandWarps = 4;

struct ExpandTactic {
  ExpandPatch patch;

  int occupancy() const { return std::min(8, 512 / static_cast<int>(round_up(patch.registers, 8))); }
  int spare_registers() const {
    return std::min(255, registers_among(kExpandWarps * occupancy())) - patch.registers;
  }
  Dim blocks(const ExpandProblem& problem) const {
    return ceil_div(problem.quads(patch) * ceil_div(problem.conv.groups, 8 * patch.vector_size),
                    kExpandWarps);
  }
};

// The constants of both estimates are fitted to an H200's times.
double estimate_cycles(const ExpandProblem& problem, const ExpandTactic& tactic, const Architecture& gpu) {
  const double each =
                   ceil_div(std::max<std::int64_t>(tactic.blocks(problem).typical(), 1), gpu.multiprocessors),
               waves = 0.8 * std::max(1.0, each / tactic.occupancy()) +
                       0.2 * std::ceil(each / tactic.occupancy());
  return 2030 + overlapped(each * kExpandWarps * problem.busy_cycles(tactic.patch),
                           waves * problem.latency(tactic.patch), 2);
}

double estimate_cycles_apart(const ExpandProblem& problem, const Workload& workload) {
  const auto count = [](const Dims& shape) { return static_cast<double>(product(shape).typical()); };
  const double inputs = count(problem.expansion.input.shape), middles = count(problem.conv.input.shape),
               outputs = count(workload.nodes[1].axes);
  const double element_cycles = size_of(workload.graph[problem.conv.input.value].type) /
                                (kShareOfL2Rate * workload.gpu.l2_rate),
               lanes = workload.gpu.fp32_rate * workload.gpu.multiprocessors;
  return 3500 + 23 * problem.chunks() + 69 * problem.taps() +
         overlapped((inputs + middles) * element_cycles, middles * problem.before.operations / lanes, 2) +
         overlapped((middles + outputs) * element_cycles,
                    outputs * (3 * problem.taps() + problem.after.operations) / lanes, 2);
}

std::vector<Tactic> expand_tactics(const Workload& workload) {
  const ExpandProblem problem = *ExpandProblem::of(workload);
  std::vector<ExpandTactic> tactics;
  for (const ExpandPatch& patch : problem.patches()) tactics.push_back({patch});
  return cheapest_first(
      tactics, [&](const ExpandTactic& tactic) { return estimate_cycles(problem, tactic, workload.gpu); });
}

Kernel expand_depthwise_kernel(const Workload& workload, const ExpandTactic& tactic) {
  const ExpandProblem problem = *ExpandProblem::of(workload);
  KernelWriter writer(workload.graph, workload.nodes);
  writer.constant("kThreads", 32 * kExpandWarps);
  problem.add_bodies(writer, workload, tactic.patch);
  problem.add_operands(writer, workload);
  return writer.finish("gemm/expand_depthwise",
                       {.tactic = "expand_depthwise " + tactic.patch.text(),
                        .blocks = tactic.blocks(problem),
                        .threads = 32 * kExpandWarps},
                       tactic.occupancy());
}

std::size_t count_expanded(const Workload& workload) {
  constexpr double kLeastGain = 1.05;
  const auto problem = ExpandProblem::of(workload);
  const std::vector<Tactic> tactics = problem ? expand_tactics(workload) : std::vector<Tactic>();
  return !tactics.empty() && kLeastGain * tactics.front().cost < estimate_cycles_apart(*problem, workload)
             ? 2
             : 0;
}

}  // namespace

double estimate_cycles_without_projection(const Workload& workload) {
  const double apart = estimate_cycles_apart(*ExpandProblem::of(workload), workload);
  const std::vector<Tactic> tactics = expand_tactics(workload);
  return tactics.empty() ? apart : std::min(apart, tactics.front().cost);
}

Family expand_depthwise_family() {
  return {"expand_depthwise", count_expanded, expand_tactics,
          [](const Workload& workload, const Tactic& tactic) {
            return expand_depthwise_kernel(workload, std::any_cast<ExpandTactic>(tactic.config));
          }};
}

}  // namespace tare::targets::cuda
