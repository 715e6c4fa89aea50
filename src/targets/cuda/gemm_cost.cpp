#include "targets/cuda/gemm_cost.h"

#include <algorithm>
#include <cmath>

#include "targets/cuda/estimates.h"

namespace tare::targets::cuda {

double estimate_microseconds(const GemmProblem& problem, const GemmTactic& tactic, const Architecture& gpu,
                             const GemmCosts& costs) {
  constexpr double kCyclesInMicrosecond = 1750, kMemoryBytesInCycle = 1700;
  const auto overlap = [&](double a, double b) { return overlapped(a, b, costs.softness); };
  const double blocks = tactic.tiles(problem) * tactic.cluster(),
               busy = std::min<double>(blocks, gpu.multiprocessors);
  const double rounds = std::ceil(blocks / gpu.multiprocessors),
               together = std::min<double>(rounds, tactic.residents);
  const double steps = ceil_div(problem.steps, tactic.split), m = tactic.tile_m(), n = tactic.tile_n;
  const double sharers = tactic.take_turns ? 1 : tactic.consumers;

  // A narrow wgmma is bound by reading its operands from shared memory.
  const double multiply = m / 64 * problem.tile_k / 16 * std::max(n / 2, (64 + n) / 4) * costs.multiply;
  const double rows =
      m * (problem.gathers ? costs.gather : 1) + n / (tactic.paired ? costs.paired_saving : 1);
  const double load = rows * std::max(2.0 * problem.tile_k, costs.shortest_row) /
                      std::min(costs.own_rate, costs.shared_rate / busy);
  const double wait = tactic.stages >= steps * std::ceil(rounds / together)
                          ? 0
                          : costs.load_latency / (tactic.stages * together);
  const double product = steps * overlap(overlap(multiply, load), wait);

  const double elements = m * n / tactic.split, each = elements / (128 * sharers);
  const double bytes = problem.epilogue.load_bytes + problem.epilogue.store_bytes;
  const double epilogue =
      each * (costs.element + costs.operation * problem.epilogue.operations) * std::sqrt(sharers) +
      costs.tile;

  // Tiles in flight on one multiprocessor hide one's epilogue behind another's product.
  const double in_flight = std::min(rounds, together * (tactic.take_turns ? 2 : 1));
  const double laps = rounds - std::min(1.0, costs.idle_share) * (rounds - blocks / busy);
  double cycles = laps * (product + epilogue);
  if (in_flight > 1) {
    cycles =
        laps * overlap(product, std::max(epilogue / std::sqrt(in_flight), (product + epilogue) / in_flight));
  }
  if (tactic.cluster() > 2 && blocks > 0.85 * gpu.multiprocessors * tactic.residents)
    cycles *= 1 + costs.uneven_clusters;
  const double input_bytes = problem.gathers ? 0 : costs.input_share * problem.steps * problem.tile_k * 2;
  cycles = overlap(
      cycles, problem.batches * problem.rows * (problem.columns * bytes + input_bytes) / costs.memory_rate);
  if (rounds == 1) cycles += costs.last_stores * busy * elements * bytes / kMemoryBytesInCycle;

  if (tactic.split > 1)
    cycles += costs.split + costs.split_element * m * n + costs.split_block * tactic.split;
  if (tactic.paired) cycles += costs.pair;
  cycles += rounds * (costs.held_loads * each * problem.epilogue.load_bytes / 256 * each / 128 +
                      (tactic.take_turns && steps <= 2 ? costs.short_turn : 0));
  // A kernel that takes over half of the GPU leaves the next no room to start early.
  const double share = std::max(static_cast<double>(tactic.shared_bytes(problem.tile_k)) / gpu.shared_bytes(),
                                tactic.moves_registers() ? 1.0 : 0.0);
  if (share * together > 0.5 && 2 * busy > gpu.multiprocessors) {
    cycles += costs.cold_weights * std::min<double>(problem.columns, busy * n) *
              std::min<double>(steps, tactic.stages) * tactic.split * problem.tile_k * 2 /
              kMemoryBytesInCycle;
  }
  return (costs.launch + cycles + costs.block * busy * together) / kCyclesInMicrosecond;
}

}  // namespace tare::targets::cuda
