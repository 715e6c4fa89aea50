#include "targets/cuda/gemm_tactics.h"

#include <algorithm>

#include "targets/cuda/estimates.h"
#include "targets/cuda/gemm_cost.h"
#include "targets/cuda/kernel.h"

namespace tare::targets::cuda {
namespace {

constexpr int kMostHopperStages = 12;

// Gives the tactic as many stages as fit and are of use. False if it cannot work, or is plainly wasteful.
bool complete(const GemmProblem& problem, const Architecture& gpu, GemmTactic& tactic) {
  const std::int64_t blocks = tactic.tiles(problem) * tactic.cluster();
  if (tactic.sum_registers() > 128 || tactic.spare_registers() < 8 + 2 * problem.epilogue.load_bytes) {
    if (tactic.sum_registers() > 16 || tactic.residents > 1) return false;
  }
  if (tactic.tile_n >= problem.columns + 32 || (tactic.tile_m() > 64 && tactic.tile_m() >= 2 * problem.rows))
    return false;
  if (tactic.take_turns && blocks <= gpu.multiprocessors * tactic.residents) return false;
  if (tactic.residents > 2 && blocks <= gpu.multiprocessors * (tactic.residents - 2)) return false;
  if (tactic.paired &&
      (!problem.has_one_b || tactic.residents > 1 || tactic.split > 1 || tactic.tile_n < 128 ||
       problem.rows <= tactic.tile_m() || blocks < 64 || problem.steps < 4)) {
    return false;
  }
  if (tactic.split > 1) {
    const int units = tactic.tile_n / 16, own_units = units / tactic.split;
    if (tactic.take_turns || tactic.row_blocks > 1 || units % tactic.split != 0 ||
        (own_units > 1 && own_units % 2 != 0) || problem.steps < 2 * tactic.split ||
        blocks > gpu.multiprocessors * tactic.residents) {
      return false;
    }
  }
  const std::int64_t loads =
      ceil_div(problem.steps, tactic.split) * ceil_div(blocks, gpu.multiprocessors * tactic.residents);
  tactic.stages = static_cast<int>(std::min<std::int64_t>(kMostHopperStages, loads));
  while (tactic.shared_bytes(problem.tile_k) > gpu.shared_budget(tactic.residents)) --tactic.stages;
  return tactic.stages >= std::min<std::int64_t>(loads, problem.steps == 1 ? 2 : 3);
}

}  // namespace

int GemmTactic::spare_registers() const {
  constexpr int kForAddressesAndOneUnit = 44;
  const int limit = moves_registers() ? 232 : std::min(248, registers_among(threads() / 32 * residents));
  return limit - sum_registers() - kForAddressesAndOneUnit;
}

int GemmTactic::shared_bytes(int tile_k) const {
  constexpr int kAlignmentAndBarriers = 1024 + 256;
  return stages * (tile_m() + tile_n) * tile_k * 2 + (split > 1 ? tile_m() * tile_n * 4 : 0) +
         kAlignmentAndBarriers;
}

std::int64_t GemmTactic::tiles(const GemmProblem& problem) const {
  return problem.batches * ceil_div(problem.rows, tile_m() * (paired ? 2 : 1)) *
         ceil_div(problem.columns, tile_n);
}

std::string GemmTactic::text() const {
  return fmt::format("{}x{} stages={} occupancy={}{}{}{}", tile_m(), tile_n, stages, residents,
                     take_turns       ? " ping-pong"
                     : consumers == 2 ? " cooperative"
                                      : "",
                     paired ? " multicast" : "", split > 1 ? fmt::format(" split-k={}", split) : "");
}

std::vector<Tactic> rank_tactics(const GemmProblem& problem, const Architecture& gpu) {
  const GemmTactic crews[] = {{.consumers = 1},
                              {.consumers = 2},
                              {.consumers = 2, .row_blocks = 2},
                              {.consumers = 2, .take_turns = true},
                              {.consumers = 2, .row_blocks = 2, .take_turns = true}};
  const std::pair<int, bool> clusters[] = {{1, false}, {1, true}, {2, false}, {4, false}, {8, false}};
  std::vector<GemmTactic> tactics;
  for (GemmTactic tactic : crews) {
    for (const int tile_n : {32, 64, 96, 128, 160, 192, 256}) {
      for (const int residents : {1, 2, 3, 4}) {
        for (const auto& [split, paired] : clusters) {
          tactic.tile_n = tile_n, tactic.residents = residents, tactic.split = split, tactic.paired = paired;
          if (complete(problem, gpu, tactic)) tactics.push_back(tactic);
        }
      }
    }
  }
  return cheapest_first(
      tactics, [&](const GemmTactic& tactic) { return estimate_microseconds(problem, tactic, gpu); });
}

}  // namespace tare::targets::cuda
