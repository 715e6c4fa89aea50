#include "targets/cuda/families/gemm/hopper_cost.h"

#include <algorithm>
#include <cmath>

#include "targets/cuda/families/estimates.h"

namespace tare::targets::cuda {

double estimate_microseconds(const GemmProblem& problem, const GemmTactic& tactic, const Architecture& gpu,
                             const GemmCosts& costs) {
  constexpr double kMemoryBytesInCycle = 1700;
  const auto overlap = [&](double a, double b) { return overlapped(a, b, costs.softness); };
  const double blocks = tactic.tiles(problem) * tactic.cluster(),
               busy = std::min<double>(blocks, gpu.multiprocessors);
  const double waves = std::ceil(blocks / gpu.multiprocessors),
               together = std::min<double>(waves, tactic.occupancy);
  const double steps = ceil_div(problem.steps, tactic.split_k), m = tactic.tile_m(), n = tactic.tile_n;
  const double sharers = tactic.is_ping_pong ? 1 : tactic.consumers;

  // A narrow wgmma is bound by reading its operands from shared memory.
  double multiply = m / 64 * problem.tile_k / 16 * std::max(n / 2, (64 + n) / 4) * costs.multiply;
  if (problem.splits) {
    // A consumer pauses after each stage, and only another can use the tensor cores meanwhile.
    const double own = 3.0 * problem.tile_k / 16 * n / 2 * costs.multiply,
                 pause = 150 + 2 * problem.tile_k + n;
    multiply = overlap(overlap(own * sharers, (own + pause) / together), n * problem.tile_k / 10);
  }
  if (tactic.promotion_steps > 0) {
    // Likewise while it adds its terms to the sums.
    const double pause = tactic.row_blocks * (100 + n / 2) / tactic.promotion_steps;
    multiply = overlap(multiply, (multiply / sharers + pause) / together);
  }
  // Gathering A sets the pace by itself, so sharing B then saves nothing.
  const double rows =
      problem.gathers ? m * costs.gather + n : m + n / (tactic.multicasts ? costs.multicast_saving : 1);
  const double load = rows * std::max(2.0 * problem.tile_k, costs.shortest_row) /
                      std::min(costs.own_rate, costs.shared_rate / busy);
  const double wait = tactic.stages >= steps * std::ceil(waves / together)
                          ? 0
                          : costs.load_latency / (tactic.stages * together);
  const double product = steps * overlap(overlap(multiply, load), wait);

  const double elements = m * n / tactic.split_k, each = elements / (128 * sharers);
  const double bytes = problem.epilogue.load_bytes + problem.epilogue.store_bytes;
  const double epilogue =
      each * (costs.element + costs.operation * problem.epilogue.operations) * std::sqrt(sharers) +
      costs.tile;

  // Tiles in flight on one multiprocessor hide one's epilogue behind another's product.
  const double in_flight = std::min(waves, together * (tactic.is_ping_pong ? 2 : 1));
  const double busy_waves = waves - std::min(1.0, costs.idle_share) * (waves - blocks / busy);
  double cycles = busy_waves * (product + epilogue);
  if (in_flight > 1) {
    cycles = busy_waves *
             overlap(product, std::max(epilogue / std::sqrt(in_flight), (product + epilogue) / in_flight));
  }
  if (tactic.cluster() > 2 && blocks > 0.85 * gpu.multiprocessors * tactic.occupancy)
    cycles *= 1 + costs.uneven_clusters;
  const double input_bytes = problem.gathers ? 0 : costs.input_share * problem.steps * problem.tile_k * 2;
  // Blocks that load and store parts of the same lines slow each other down.
  const bool shares_lines =
      problem.epilogue.load_bytes > 0 && n < problem.columns && n < 128 && problem.epilogue.store_bytes == 1;
  cycles = overlap(cycles, problem.batches * problem.rows *
                               (problem.columns * bytes * (shares_lines ? 2 : 1) + input_bytes) /
                               costs.memory_rate);
  if (waves == 1) cycles += costs.last_stores * busy * elements * bytes / kMemoryBytesInCycle;

  if (tactic.split_k > 1)
    cycles += costs.split_k + costs.split_element * m * n * std::max(1.0, m * n / costs.split_tile) +
              costs.split_block * tactic.split_k;
  if (tactic.multicasts) cycles += costs.multicast;
  cycles += waves * (costs.held_loads * each * problem.epilogue.load_bytes / 256 * each / 128 +
                     (tactic.is_ping_pong && steps <= 2 ? costs.short_ping_pong : 0));
  // A kernel that takes over half of the GPU leaves the next no room to start early.
  const double share = std::max(static_cast<double>(tactic.shared_bytes(problem.tile_k)) / gpu.shared_bytes(),
                                tactic.moves_registers() ? 1.0 : 0.0);
  if (share * together > 0.5 && 2 * busy > gpu.multiprocessors) {
    cycles += costs.cold_weights * std::min<double>(problem.columns, busy * n) *
              std::min<double>(steps, tactic.stages) * tactic.split_k * problem.tile_k * 2 /
              kMemoryBytesInCycle;
  }
  return (costs.launch + cycles + costs.block * busy * together) / kCyclesInMicrosecond;
}

}  // namespace tare::targets::cuda
