#include <cmath>

#include "ir/core/matrices.h"
#include "targets/cuda/codegen/tile_body.h"
#include "targets/cuda/families/families.h"
#include "targets/cuda/families/gemm/staged_rows.h"
#include "targets/cuda/families/gemm/weight_columns.h"
#include "targets/cuda/families/products.h"

namespace tare::targets::cuda {
namespace {

// The template's Config says what these mean.
struct GemvTactic {
  int tiles = 1, slices = 1, stages = 1, stage_depth = 128;

  int warps() const { return tiles * slices; }
  int ring_bytes() const { return warps() * stages * stage_depth * 16; }
  static int spare_registers() { return 128; }
};

struct GemvProblem {
  explicit GemvProblem(const Workload& workload)
      : node(workload.nodes.back()),
        weights(*weight_matrix(workload.graph, *node.as<ir::Matmul>())),
        columns(weights.shape[0].constant()),
        depth(weights.shape[1].constant()),
        row_bytes(staged_bytes(workload.graph, node)) {}

  std::int64_t blocks(const GemvTactic& tactic) const { return ceil_div(columns, 8 * tactic.tiles); }

  const ir::Node& node;
  ir::View weights;
  std::int64_t columns, depth;
  int row_bytes;
};

// How far it is from what was measured to be best. Large weights need many warps to keep memory busy. Small
// ones are there before their rows, and then fewer warps are sooner done.
double estimate_cost(const GemvProblem& problem, const GemvTactic& tactic, const Architecture& gpu) {
  constexpr double kBytesOfWarp = 5 << 10;
  const double each =
      std::clamp(2.0 * problem.columns * problem.depth / kBytesOfWarp / gpu.multiprocessors, 4.0, 16.0);
  const double warps = static_cast<double>(problem.blocks(tactic)) * tactic.warps() / gpu.multiprocessors;
  return std::fabs(std::log2(warps / each)) +
         0.1 * std::fabs(std::log2(tactic.warps() / std::min(each, 8.0)));
}

std::vector<Tactic> gemv_tactics(const Workload& workload) {
  const GemvProblem problem(workload);
  const int most_stages = workload.gpu.shared_kib > 128 ? 5 : 2;
  std::vector<GemvTactic> tactics;
  for (const int slices : {1, 2, 4, 8, 16}) {
    for (const int warps : {4, 8, 16}) {
      if (warps < slices || 64 * slices >= 2 * problem.depth) continue;
      GemvTactic tactic{warps / slices, slices, 1, 128};
      while (tactic.stage_depth > 64 && tactic.stage_depth * slices >= 2 * problem.depth)
        tactic.stage_depth /= 2;
      tactic.stages = static_cast<int>(
          std::min<std::int64_t>(most_stages, ceil_div(problem.depth, tactic.stage_depth * slices)));
      if (tactic.ring_bytes() + problem.row_bytes <= workload.gpu.shared_budget(1)) tactics.push_back(tactic);
    }
  }
  return cheapest_first(
      tactics, [&](const GemvTactic& tactic) { return estimate_cost(problem, tactic, workload.gpu); });
}

Kernel gemv_kernel(const Workload& workload, const GemvTactic& tactic) {
  const GemvProblem problem(workload);
  const Matrices result = Matrices::of_product(problem.node);
  KernelWriter writer(workload.graph, workload.nodes);
  writer.member(fmt::format("using Stored = {};", stored_name(workload.graph[problem.weights.value].type)));
  writer.constant("kDepth", problem.depth);
  writer.constant("kTiles", tactic.tiles);
  writer.constant("kSlices", tactic.slices);
  writer.constant("kStages", tactic.stages);
  writer.constant("kStageDepth", tactic.stage_depth);
  writer.flag("kHasUpperRows", result.rows.highest() > 8);
  writer.size("rows", result.rows);
  writer.size("columns", result.columns);
  add_staged_rows(writer, workload, 32 * tactic.warps(), tactic.ring_bytes());
  add_tile_body(writer, "Epilogue", problem.node.body, result, problem.columns % 2 == 0 ? 2 : 1);
  const WeightColumns columns(writer, problem.node, problem.weights, workload.gpu);
  writer.member(fmt::format("TARE_INLINE Index column_of_b(Index column) const {{ return {}; }}",
                            columns.offset_of_column));
  writer.add_argument(fmt::format("const {}*", stored_name(workload.graph[problem.weights.value].type)),
                      columns.argument);
  return writer.finish(
      "gemm/gemv",
      {.tactic = fmt::format("{}gemv {}x{} slices={} stages={}", prologue_text(workload), 8 * tactic.tiles,
                             tactic.stage_depth, tactic.slices, tactic.stages),
       .blocks = problem.blocks(tactic) * min(result.rows, 1),
       .threads = 32 * tactic.warps(),
       .shared_bytes = tactic.ring_bytes() + problem.row_bytes},
      (result.rows.highest() > 8 ? 16 : 32) / tactic.warps());
}

bool is_gemv(const Workload& workload, const ir::Node& node) {
  constexpr std::int64_t kLeastDepth = 128;  // weights that are soon read do as well in the others' tiles
  const ir::Graph& graph = workload.graph;
  const ir::Matmul& matmul = *node.as<ir::Matmul>();
  const auto weights = weight_matrix(graph, matmul);
  // Rows that are too long to stage come through L1, which pays only where the weights outgrow L2.
  constexpr std::int64_t kMostRows = 16, kManyWeights = 16 << 20;
  const bool suits_rows =
      staged_bytes(graph, node) > 0 ||
      (weights && matmul.a.shape.size() == 2 && matmul.a.shape[0].highest() <= kMostRows &&
       product(weights->shape).constant() >= kManyWeights);
  return weights && workload.gpu.tensor_cores >= TensorCores::Ampere && is_half(graph[weights->value].type) &&
         graph[matmul.a.value].type == graph[weights->value].type && has_aligned_rows(graph, matmul.a) &&
         suits_rows && exact_div(weights->shape[1], 8) && weights->shape[1].constant() >= kLeastDepth;
}

}  // namespace

Family gemv_family() {
  return {"gemv",
          [](const Workload& workload) {
            return count_with_prologue(workload,
                                       [&](const ir::Node& node) { return is_gemv(workload, node); });
          },
          gemv_tactics,
          [](const Workload& workload, const Tactic& tactic) {
            return gemv_kernel(workload, std::any_cast<GemvTactic>(tactic.config));
          },
          true};
}

}  // namespace tare::targets::cuda
