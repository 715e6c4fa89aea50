#include "targets/cuda/families/gemm/hopper_tactics.h"

#include <algorithm>

#include "targets/cuda/codegen/kernel.h"
#include "targets/cuda/families/estimates.h"
#include "targets/cuda/families/gemm/hopper_cost.h"
#include "targets/cuda/families/products.h"

namespace tare::targets::cuda {
namespace {

constexpr int kMostHopperStages = 12, kMostSplitStages = 8;  // for which there are barriers
constexpr int kPromotionDepth = 256;

// Gives the tactic as many stages as fit and are of use. False if it cannot work, or is plainly wasteful.
bool complete(const GemmProblem& problem, const Architecture& gpu, GemmTactic& tactic) {
  const std::int64_t blocks = tactic.tiles(problem) * tactic.cluster();
  if (tactic.splits && (tactic.row_blocks > 1 || tactic.is_ping_pong || tactic.multicasts)) return false;
  if (tactic.consumers == 3 && (tactic.splits || tactic.split_k > 1)) return false;
  // The scales of an 8-bit product's epilogue need the registers that a third consumer would take.
  if (tactic.consumers == 3 && problem.is_narrow && tactic.tile_n > 128) return false;
  if (tactic.row_blocks * tactic.tile_n > (tactic.splits ? 128 : 256) ||
      tactic.spare_registers() < 8 + 2 * problem.epilogue.load_bytes) {
    if (tactic.row_blocks * tactic.tile_n > 32 || tactic.occupancy > 1) return false;
  }
  if (tactic.tile_n >= problem.columns + 32 || (tactic.tile_m() > 64 && tactic.tile_m() >= 2 * problem.rows))
    return false;
  if (tactic.is_ping_pong && blocks <= gpu.multiprocessors * tactic.occupancy) return false;
  if (tactic.occupancy > 2 && blocks <= gpu.multiprocessors * (tactic.occupancy - 2)) return false;
  if (tactic.multicasts &&
      (!problem.has_one_b || tactic.occupancy > 1 || tactic.split_k > 1 || tactic.tile_n < 128 ||
       problem.rows <= tactic.tile_m() || blocks < 64 || problem.steps < 4)) {
    return false;
  }
  if (tactic.split_k > 1) {
    const int units = tactic.tile_n / 16, own_units = units / tactic.split_k;
    if (tactic.is_ping_pong || tactic.row_blocks > 1 || units % tactic.split_k != 0 ||
        (own_units > 1 && own_units % 2 != 0) || problem.steps < 2 * tactic.split_k ||
        blocks > gpu.multiprocessors * tactic.occupancy) {
      return false;
    }
  }
  const std::int64_t loads =
      ceil_div(problem.steps, tactic.split_k) * ceil_div(blocks, gpu.multiprocessors * tactic.occupancy);
  tactic.stages =
      static_cast<int>(std::min<std::int64_t>(tactic.splits ? kMostSplitStages : kMostHopperStages, loads));
  while (tactic.shared_bytes(problem.tile_k) > gpu.shared_budget(tactic.occupancy)) --tactic.stages;
  if (tactic.row_blocks > 1 && tactic.stages <= tactic.promotion_steps) return false;
  return tactic.stages >= std::min<std::int64_t>(loads, problem.steps == 1 ? 2 : 3);
}

}  // namespace

int GemmTactic::spare_registers() const {
  constexpr int kForAddressesAndOneUnit = 44;
  const int limit = moves_registers() ? (consumers == 2 ? 232 : 160)
                                      : std::min(248, registers_among(threads() / 32 * occupancy));
  return limit - sum_registers() - kForAddressesAndOneUnit;
}

int GemmTactic::shared_bytes(int tile_k) const {
  constexpr int kBarrierBytes = 256;
  return stages * (tile_m() + (splits ? 2 : 1) * tile_n) * tile_k * 2 +
         (split_k > 1 ? tile_m() * tile_n * 4 : 0) + kBarrierBytes;
}

std::int64_t GemmTactic::tiles(const GemmProblem& problem) const {
  return problem.batches * ceil_div(problem.rows, tile_m() * (multicasts ? 2 : 1)) *
         ceil_div(problem.columns, tile_n);
}

std::string GemmTactic::text() const {
  return fmt::format("{}x{} stages={} occupancy={}{}{}{}", tile_m(), tile_n, stages, occupancy,
                     is_ping_pong    ? " ping-pong"
                     : consumers > 1 ? " cooperative"
                                     : "",
                     multicasts ? " multicast" : "", split_k > 1 ? fmt::format(" split-k={}", split_k) : "");
}

std::vector<Tactic> rank_tactics(const GemmProblem& problem, const Architecture& gpu) {
  const GemmTactic schedules[] = {{.consumers = 1},
                                  {.consumers = 2},
                                  {.consumers = 2, .row_blocks = 2},
                                  {.consumers = 3},
                                  {.consumers = 2, .is_ping_pong = true},
                                  {.consumers = 2, .row_blocks = 2, .is_ping_pong = true}};
  const std::pair<int, bool> clusters[] = {{1, false}, {1, true}, {2, false}, {4, false}, {8, false}};
  std::vector<GemmTactic> tactics;
  for (GemmTactic tactic : schedules) {
    tactic.splits = problem.splits;
    if (problem.is_float8 && problem.steps * 2 * problem.tile_k > kLongestFloat8Sum)
      tactic.promotion_steps = kPromotionDepth / (2 * problem.tile_k);
    for (const int tile_n : {32, 64, 96, 128, 160, 192, 256}) {
      for (const int occupancy : {1, 2, 3, 4}) {
        for (const auto& [split_k, multicasts] : clusters) {
          tactic.tile_n = tile_n, tactic.occupancy = occupancy, tactic.split_k = split_k,
          tactic.multicasts = multicasts;
          if (complete(problem, gpu, tactic)) tactics.push_back(tactic);
        }
      }
    }
  }
  return cheapest_first(
      tactics, [&](const GemmTactic& tactic) { return estimate_microseconds(problem, tactic, gpu); });
}

}  // namespace tare::targets::cuda
