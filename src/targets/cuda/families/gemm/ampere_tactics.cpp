#include "targets/cuda/families/gemm/ampere_tactics.h"

#include <algorithm>

#include "targets/cuda/families/estimates.h"
#include "targets/cuda/families/gemm/ampere_cost.h"
#include "targets/cuda/families/mma_policy.h"

namespace tare::targets::cuda {
namespace {

// Gives the tactic as many stages as fit and are of use. False if it cannot work, or is plainly wasteful.
bool complete(const AmpereProblem& problem, const Architecture& gpu, AmpereTactic& tactic) {
  const MmaPolicy& policy = mma_policy(gpu.tensor_cores);
  const int rows_in_pass = tactic.threads() * 16 / tactic.row_bytes();
  tactic.address_registers = static_cast<int>(
      ceil_div(tactic.tile_m(), rows_in_pass) * (2 + problem.checked_axes + policy.copy_registers) +
      ceil_div(tactic.tile_n(), rows_in_pass) * (2 + policy.copy_registers));
  // The low parts of one chunk, and the terms of the multiplies that are under way.
  tactic.split_registers = problem.splits ? 4 * (tactic.row_blocks + 2 * tactic.column_groups) + 16 : 0;
  const std::int64_t steps = ceil_div(problem.depth_bytes, tactic.row_bytes());
  const double saved = policy.fragment_saving * 4 * (tactic.row_blocks + 2 * tactic.column_groups);
  if (tactic.spare_registers() + saved < 0 || tactic.row_bytes() > 512 ||
      tactic.threads() * tactic.occupancy > std::min(1536, gpu.threads))
    return false;
  if (tactic.row_bytes() > 128 ? steps < 2
                               : tactic.slice_bytes > 32 && tactic.row_bytes() >= 2 * problem.depth_bytes)
    return false;
  if (tactic.slice_bytes == 32 && tactic.slices == 1 && problem.depth_bytes > 96) return false;
  if (tactic.tile_n() >= problem.columns + 32 && tactic.tile_n() > 32 &&
      tactic.tile_n() > 1.15 * problem.columns)
    return false;
  if (tactic.tile_m() > 16 && tactic.tile_m() >= 2 * problem.rows) return false;
  if (tactic.occupancy > 2 && tactic.blocks(problem) <= gpu.multiprocessors * (tactic.occupancy - 1))
    return false;
  tactic.stages = static_cast<int>(std::min<std::int64_t>(policy.most_stages, steps + 1));
  while (tactic.stages > 1 && tactic.shared_bytes() > gpu.shared_budget(tactic.occupancy)) --tactic.stages;
  return tactic.stages >= 2;
}

}  // namespace

int AmpereTactic::spare_registers() const {
  constexpr int kForLoop = 28;
  const int limit = std::min(255, registers_among(threads() / 32 * occupancy));
  const int fragments = 2 * 4 * (row_blocks + 2 * column_groups);
  return limit - 16 * row_blocks * column_groups - fragments - address_registers - split_registers - kForLoop;
}

int AmpereTactic::registers_for_epilogue() const {
  return spare_registers() + 4 * (row_blocks + 2 * column_groups) + address_registers + split_registers - 8;
}

int AmpereTactic::shared_bytes() const {
  return std::max(stages * (tile_m() + tile_n()) * row_bytes(), (slices - 1) * tile_m() * tile_n() * 4);
}

std::int64_t AmpereTactic::blocks(const AmpereProblem& problem) const {
  return problem.batches * ceil_div(problem.rows, tile_m()) * ceil_div(problem.columns, tile_n());
}

std::string AmpereTactic::text() const {
  return fmt::format("{}x{}x{}B warps={}x{}x{} stages={} occupancy={}", tile_m(), tile_n(), row_bytes(),
                     warps_m, warps_n, slices, stages, occupancy);
}

std::vector<Tactic> rank_tactics(const AmpereProblem& problem, const Architecture& gpu) {
  const AmpereTactic warp_layouts[] = {
      {4, 2, 4, 2},    {2, 4, 4, 2},    {2, 2, 4, 2},    {2, 4, 4, 1},    {4, 1, 2, 3},    {4, 2, 2, 3},
      {4, 1, 4, 2},    {2, 2, 4, 1},    {2, 2, 2, 2},    {2, 2, 2, 1},    {4, 1, 2, 1},    {4, 1, 1, 1},
      {2, 2, 2, 1, 2}, {2, 2, 2, 2, 2}, {2, 3, 2, 1},    {4, 2, 2, 1},    {4, 2, 2, 2},    {4, 2, 1, 1},
      {4, 1, 1, 1, 2}, {2, 1, 1, 1, 4}, {2, 1, 2, 1, 2}, {2, 1, 2, 1, 4}, {1, 2, 2, 1, 2}, {1, 2, 2, 1, 4},
      {1, 1, 2, 1, 4}, {1, 1, 2, 1, 8}, {1, 1, 1, 1, 4}, {1, 1, 1, 1, 8}};
  std::vector<AmpereTactic> tactics;
  for (AmpereTactic tactic : warp_layouts) {
    for (const int slice_bytes : {128, 64, 32}) {
      for (const int occupancy : {1, 2, 3, 4}) {
        tactic.slice_bytes = slice_bytes, tactic.occupancy = occupancy;
        if (complete(problem, gpu, tactic)) tactics.push_back(tactic);
      }
    }
  }
  return cheapest_first(
      tactics, [&](const AmpereTactic& tactic) { return estimate_microseconds(problem, tactic, gpu); });
}

}  // namespace tare::targets::cuda
