#include "targets/cuda/families/gemm/ampere_cost.h"

#include <algorithm>
#include <cmath>

#include "targets/cuda/families/estimates.h"
#include "targets/cuda/families/mma_policy.h"

namespace tare::targets::cuda {

double estimate_microseconds(const AmpereProblem& problem, const AmpereTactic& tactic,
                             const Architecture& gpu, const AmpereCosts& costs) {
  constexpr double kCyclesInMicrosecond = 1750;
  const auto overlap = [&](double a, double b) { return overlapped(a, b, costs.softness); };
  const double blocks = tactic.blocks(problem), busy = std::min<double>(blocks, gpu.multiprocessors);
  const double mean_waves = blocks / busy, whole_waves = std::ceil(mean_waves);
  const double waves = mean_waves + std::min(1.0, costs.uneven) * (whole_waves - mean_waves),
               together = std::min<double>(waves, tactic.occupancy);
  const double m = tactic.tile_m(), n = tactic.tile_n(), warps = tactic.threads() / 32.0;
  const double steps = ceil_div(problem.depth_bytes, tactic.row_bytes()),
               bytes = (m + n) * tactic.row_bytes();
  const double schedulers = std::min(4.0, warps * together);

  // With one warp on each tensor core, nothing hides that warp's loads and barriers.
  const double multiply = m * n * tactic.row_bytes() / 2 / gpu.mma_rate * 4 / schedulers *
                          (problem.splits ? 3 : 1) * (costs.multiply + costs.lone_warp / (warps * together));
  const double issue = ((m + n) * costs.copy + m * problem.checked_axes * costs.checked_copy) *
                       tactic.row_bytes() / 512 / schedulers;
  const double shared =
      (bytes + warps * (16 * tactic.row_blocks + 32 * tactic.column_groups) * tactic.slice_bytes) /
      costs.shared_rate;
  const double load = bytes * (tactic.row_bytes() < 128 ? costs.short_row : 1) /
                      std::min(costs.own_rate, costs.l2_share * gpu.l2_rate / busy);
  const MmaPolicy& policy = mma_policy(gpu.tensor_cores);
  const int stages = tactic.stages + (policy.copy_registers > 0 ? 1 : 0);
  const double wait = tactic.stages > steps ? 0 : costs.load_latency / (stages - 1.3) / together;
  const double product =
      steps * (overlap(overlap(multiply + issue, shared), overlap(load, wait)) + costs.step / together) *
      (tactic.row_bytes() < 128 ? policy.short_row_cost : 1);

  const EpilogueCost& cost = problem.epilogue;
  const double finishers = std::min(4.0, warps / tactic.slices);
  const double epilogue =
      overlap(m * n / 32 / finishers * (costs.element + costs.operation * cost.operations),
              m * n * (cost.load_bytes + cost.store_bytes) / costs.store_rate) +
      (tactic.slices - 1) * m * n * costs.slice / costs.shared_rate;
  const double exposed = costs.first_load + (tactic.loads_early() ? 0 : costs.late_load);

  // Blocks that share a multiprocessor hide each other's first loads and epilogues.
  double cycles = waves * std::max(overlap(product, epilogue), (exposed + product + epilogue) / together);
  if (2 * tactic.shared_bytes() * together > gpu.shared_bytes()) cycles += costs.crowding;
  return (costs.launch + cycles + costs.block * busy * together) / kCyclesInMicrosecond;
}

}  // namespace tare::targets::cuda
