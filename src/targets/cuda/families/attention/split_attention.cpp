#include <algorithm>
#include <bit>

#include "targets/cuda/families/attention/softmax.h"
#include "targets/cuda/families/families.h"
#include "targets/cuda/families/mma_policy.h"
#include "targets/cuda/families/products.h"

namespace tare::targets::cuda {
namespace {

constexpr int kMostQueries = 16, kVectorSize = 4, kMergingThreads = 64;

// The last batch axes, along which the keys and the values repeat.
std::size_t count_shared_axes(const ir::Node& node) {
  const auto& attention = *node.as<ir::Attention>();
  std::size_t count = 0;
  for (std::size_t axis = node.axes.size() - 2; axis-- > 0; ++count) {
    if (node.axes[axis] != 1 && (attention.k.strides[axis] != 0 || attention.v.strides[axis] != 0)) break;
  }
  return count;
}

struct SplitProblem {
  explicit SplitProblem(const Workload& workload)
      : attention(*workload.node().as<ir::Attention>()),
        shared_axes(count_shared_axes(workload.node())),
        sizes(workload.node(), shared_axes),
        element_bytes(static_cast<int>(size_of(workload.graph[attention.q.value].type))),
        rows(static_cast<int>(std::min<std::int64_t>(kMostQueries, sizes.result.rows.highest()))),
        tiles(sizes.result.batches * ceil_div(sizes.result.rows, rows)) {}

  // As in the templates.
  std::int64_t row_bytes() const { return round_up(sizes.depth * element_bytes, 32) + 16; }
  std::int64_t value_row_bytes() const { return round_up(sizes.value_depth, 16) * element_bytes + 16; }
  std::int64_t partial_bytes() const { return rows * (round_up(sizes.value_depth, 8) * 4 + 16); }

  const ir::Attention& attention;
  std::size_t shared_axes;
  AttentionSizes sizes;
  int element_bytes, rows;
  Dim tiles;
};

struct SplitTactic {
  int warps = 4, key_block = 16, splits = 1;
  int shared_bytes = 0;

  int spare_registers() const { return 256 - key_block; }
};

// In cycles. A round of loads takes their latency, and the time that one multiprocessor needs to take them
// in.
double estimate_cycles(const SplitProblem& problem, const SplitTactic& tactic, const Architecture& gpu) {
  constexpr double kLatency = 900, kOwnRate = 48, kLaunch = 1500;
  const double blocks = max(problem.tiles, 1).typical() * tactic.splits;
  const double resident = std::clamp(gpu.shared_bytes() / (tactic.shared_bytes + 1024), 1, 16 / tactic.warps);
  const double key_blocks = ceil_div(ceil_div(problem.sizes.keys, tactic.key_block), tactic.splits),
               rounds = std::ceil(key_blocks / tactic.warps);
  const double bytes = key_blocks * tactic.key_block * (problem.sizes.depth + problem.sizes.value_depth) *
                       problem.element_bytes;
  const double each = std::ceil(blocks / gpu.multiprocessors);
  const double waits =
      std::ceil(each / resident) * rounds * (kLatency + 8.0 * tactic.key_block + 0.002 * tactic.shared_bytes);
  return waits + std::max(each * bytes / kOwnRate, 2 * blocks * bytes / gpu.l2_rate) +
         (tactic.splits == 1 ? 0 : 20.0 * tactic.splits + kLaunch);
}

std::vector<SplitTactic> list_tactics(const SplitProblem& problem, const Architecture& gpu) {
  std::vector<SplitTactic> tactics;
  for (const int warps : {2, 4, 8}) {
    for (const int key_block : {16, 32, 48, 64}) {
      const std::int64_t tiles =
          16 * problem.row_bytes() + warps * key_block * (problem.row_bytes() + problem.value_row_bytes());
      const auto shared_bytes = static_cast<int>(std::max(tiles, warps * problem.partial_bytes()));
      // Half is left for the neighbouring kernels to start in.
      if (shared_bytes > gpu.shared_budget(warps * key_block > 32 ? 2 : 1)) continue;
      // A Turing thread holds its copies in registers.
      if (gpu.tensor_cores == TensorCores::Turing && key_block > 16) continue;
      for (const int splits : {1, 2, 4, 8, 16, 32}) {
        if (splits > 1 && ceil_div(problem.sizes.scores.columns.highest(), key_block) < splits) continue;
        tactics.push_back({warps, key_block, splits, shared_bytes});
      }
    }
  }
  return tactics;
}

// Its rows are those of a view's own last but one axis.
ir::View without_shared_axes(ir::View view, std::size_t count) {
  for (Dims* dims : {&view.shape, &view.strides}) dims->erase(dims->end() - 2 - count, dims->end() - 2);
  return view;
}

Kernel split_attention_kernel(const Workload& workload, const SplitTactic& tactic) {
  const ir::Node& node = workload.node();
  const SplitProblem problem(workload);
  const AttentionSizes& sizes = problem.sizes;
  const Argument scratch{.scratch = Scratch{0, problem.tiles * tactic.splits * problem.partial_bytes()}};
  const auto start = [&] {
    KernelWriter writer(workload.graph, node);
    writer.constant("kKeySplits", tactic.splits);
    writer.constant("kRows", problem.rows);
    return writer;
  };

  KernelWriter writer = start();
  add_softmax(writer, node, sizes, tactic.key_block, true, kVectorSize);
  writer.member(fmt::format("using Tier = {};", mma_policy(workload.gpu.tensor_cores).in_kernels));
  writer.flag("kSplits", operand_form(workload) == OperandForm::Split);
  writer.constant("kWarps", tactic.warps);
  add_rows(writer, "q", problem.attention.q, problem.shared_axes + 1);
  add_rows(writer, "k", without_shared_axes(problem.attention.k, problem.shared_axes));
  add_rows(writer, "v", without_shared_axes(problem.attention.v, problem.shared_axes));
  if (tactic.splits > 1) writer.add_argument("void*", scratch);
  const std::string text =
      fmt::format("{} {}x{} splits={}", template_text("split_attention", operand_form(workload)),
                  tactic.warps, tactic.key_block, tactic.splits);
  Kernel parts = writer.finish("attention/split_attention",
                               {.tactic = text,
                                .blocks = problem.tiles * tactic.splits,
                                .threads = 32 * tactic.warps,

                                .shared_bytes = tactic.shared_bytes},
                               sizes.value_depth > 128 ? 1 : 2);
  if (tactic.splits == 1) return parts;

  // A cluster that merged its own parts was measured to be slower than a second kernel.
  KernelWriter merger = start();
  const int vector_size =
      std::min(kVectorSize, epilogue_vector_size(workload.graph, node, sizes.value_depth));
  add_softmax_settings(merger, node, sizes);
  merger.constant("kThreads", kMergingThreads);
  merger.size("batches", sizes.result.batches);
  add_tile_body(merger, "Epilogue", node.body, sizes.result, vector_size);
  merger.add_argument("const void*", scratch);
  return merger.finish(
      "attention/merge_attention",
      {.tactic = "merge of " + text,
       .blocks = ceil_div(problem.tiles * problem.rows * (sizes.value_depth / vector_size), kMergingThreads),
       .threads = kMergingThreads,
       .earlier = {std::move(parts)}});
}

bool has_few_queries(const Workload& workload) {
  constexpr std::int64_t kLeastKeys = 64;
  const auto* attention = workload.node().as<ir::Attention>();
  if (attention == nullptr || !attention->weight.code.empty()) return false;
  const SplitProblem problem(workload);
  return problem.sizes.result.rows.typical() <= kMostQueries &&
         problem.sizes.scores.columns.highest() >= kLeastKeys && !list_tactics(problem, workload.gpu).empty();
}

}  // namespace

Family split_attention_family() {
  return {.name = "split_attention",
          .matches = has_few_queries,
          .tactics =
              [](const Workload& workload) {
                const SplitProblem problem(workload);
                return cheapest_first(list_tactics(problem, workload.gpu), [&](const SplitTactic& tactic) {
                  return estimate_cycles(problem, tactic, workload.gpu);
                });
              },
          .emit =
              [](const Workload& workload, const Tactic& tactic) {
                return split_attention_kernel(workload, std::any_cast<SplitTactic>(tactic.config));
              },
          .is_specialist = true,
          .may_launch_twice = true};
}

}  // namespace tare::targets::cuda
