#include "targets/cuda/families/attention/attention_tactics.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "targets/cuda/families/estimates.h"

namespace tare::targets::cuda {
namespace {

std::int64_t tiles_of(const AttentionProblem& problem, const AttentionTactic& tactic) {
  return problem.batches * ceil_div(problem.queries, tactic.queries());
}

// Gives the tactic its stages and its ways to load. False if it cannot work, or is plainly wasteful.
bool complete(const AttentionProblem& problem, const Architecture& gpu, AttentionTactic& tactic) {
  constexpr int kBarrierBytes = 128, kForLoop = 32, kMostStages = 4;
  const auto chunks = static_cast<int>(ceil_div(problem.depth, 64)),
             value_chunks = static_cast<int>(ceil_div(problem.value_depth, 64));
  const std::int64_t blocks = ceil_div(std::max<std::int64_t>(problem.most_keys, 1), tactic.key_block);
  const auto shared_bytes = [&] {
    return (chunks * tactic.queries() + tactic.stages * (chunks + value_chunks) * tactic.key_block) * 128 +
           kBarrierBytes;
  };
  tactic.stages = static_cast<int>(
      std::clamp<std::int64_t>(ceil_div(problem.keys, tactic.key_block), blocks > 1 ? 2 : 1, kMostStages));
  while (tactic.stages > 0 && shared_bytes() > gpu.shared_budget(tactic.occupancy)) --tactic.stages;
  tactic.shared_bytes = shared_bytes();
  tactic.streams_queries = tactic.warpgroups == 1 && blocks == 1 && !problem.may_lack_keys &&
                           tiles_of(problem, tactic) > gpu.multiprocessors * tactic.occupancy;

  // With one block, the sums begin only when the scores have been narrowed.
  const int scores = tactic.key_block / 2, sums = 32 * value_chunks;
  tactic.registers = kForLoop + (blocks == 1 ? std::max(scores, scores / 2 + sums) : scores + sums) +
                     std::min(scores, scores * problem.key_bytes / 8);
  const int for_early_loads = scores * problem.score_bytes / 4;
  tactic.loads_early =
      !problem.is_mostly_clear && for_early_loads > 0 && for_early_loads <= tactic.spare_registers();
  if (tactic.loads_early) tactic.registers += for_early_loads;
  return tactic.stages >= std::min<std::int64_t>(2, blocks) && tactic.spare_registers() >= 0 &&
         (tactic.warpgroups == 1 || (blocks > 1 && tactic.queries() < problem.queries + 64));
}

// In cycles. The figures are fitted to the tuner's timings on an H100.
double estimate(const AttentionProblem& problem, const AttentionTactic& tactic, const Architecture& gpu) {
  constexpr double kWaits = 374, kLateLoads = 2550, kTile = 2790, kStreamedTile = 2020, kLoadRate = 154,
                   kMisaligned = 10, kClumping = 0.52, kPartialWave = 0.09, kSoftness = 1.74;
  const auto overlap = [&](double a, double b) { return overlapped(a, b, kSoftness); };
  const double keys = tactic.key_block, blocks = ceil_div(problem.keys, tactic.key_block),
               tiles_each = ceil_div(tiles_of(problem, tactic), gpu.multiprocessors);
  const int room = std::min(gpu.shared_bytes() / (tactic.shared_bytes + 1024),
                            512 / (tactic.warpgroups * tactic.registers));
  const double occupancy = tactic.streams_queries ? tactic.occupancy : std::max(tactic.occupancy, room);
  // Blocks that start early crowd onto the first multiprocessors to come free.
  const double spread = std::min(tiles_each, occupancy),
               together = spread + (blocks > 1 ? kClumping * (occupancy - spread) : 0);

  const int operations = problem.is_mostly_clear ? 1 : problem.operations,
            score_bytes = problem.is_mostly_clear ? 0 : problem.score_bytes;
  const double multiply =
                   0.85 * keys * (round_up(problem.depth, 16) + round_up(problem.value_depth, 64)) / 32,
               softmax = keys / 2 * (6.8 + 4 * operations) + 266;
  const double alone =
      multiply + softmax + kWaits + (score_bytes > 0 && !tactic.loads_early ? kLateLoads : 0);
  const double bytes =
      2 * (problem.depth + problem.value_depth) * (problem.depth % 16 == 0 ? 1 : kMisaligned) +
      tactic.queries() * score_bytes;
  const double step = overlap(
      alone, together * overlap(tactic.warpgroups * overlap(multiply, softmax), keys * bytes / kLoadRate));
  const double waves = std::lerp(tiles_each / spread, std::ceil(tiles_each / spread), kPartialWave);
  const double unmasked = problem.is_causal ? 0.5 + 0.5 * tactic.queries() / problem.queries : 1;
  return waves * (tactic.streams_queries ? kStreamedTile : kTile) +
         std::max(1.0, waves * unmasked) * blocks * step;
}

}  // namespace

int AttentionTactic::spare_registers() const {
  return std::min(255, registers_among(4 * warpgroups * occupancy)) - registers;
}

std::string AttentionTactic::text() const {
  return fmt::format("{}x{} stages={} occupancy={}", queries(), key_block, stages, occupancy);
}

int even_key_block(std::int64_t keys, std::int64_t largest) {
  return static_cast<int>(round_up(ceil_div(keys, ceil_div(keys, std::max<std::int64_t>(largest, 16))), 16));
}

std::vector<Tactic> rank_tactics(const AttentionProblem& problem, const Architecture& gpu) {
  std::set<int> key_blocks{even_key_block(problem.keys, 64), even_key_block(problem.keys, 128)};
  // A short sequence is quickest as one block, with no running softmax.
  if (problem.keys <= 256) key_blocks.insert(even_key_block(problem.keys, 256));
  // Wide heads leave room for fewer keys.
  if (std::max(problem.depth, problem.value_depth) > 128) {
    for (const int largest : {32, 48, 80}) key_blocks.insert(even_key_block(problem.keys, largest));
  }
  std::vector<AttentionTactic> tactics;
  for (const int key_block : key_blocks) {
    for (const auto& [warpgroups, occupancy] :
         {std::pair{1, 2}, {1, 3}, {1, 4}, {1, 1}, {2, 1}, {2, 2}, {3, 1}}) {
      AttentionTactic tactic{warpgroups, occupancy, key_block};
      if (complete(problem, gpu, tactic)) tactics.push_back(tactic);
    }
  }
  return cheapest_first(tactics,
                        [&](const AttentionTactic& tactic) { return estimate(problem, tactic, gpu); });
}

}  // namespace tare::targets::cuda
