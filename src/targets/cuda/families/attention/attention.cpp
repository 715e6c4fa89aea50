#include <algorithm>

#include "targets/cuda/codegen/operands.h"
#include "targets/cuda/codegen/tensor_maps.h"
#include "targets/cuda/codegen/tile_body.h"
#include "targets/cuda/families/attention/attention_tactics.h"
#include "targets/cuda/families/attention/softmax.h"
#include "targets/cuda/families/families.h"
#include "targets/cuda/families/mma_policy.h"
#include "targets/cuda/families/products.h"

namespace tare::targets::cuda {
namespace {

AttentionProblem as_hopper_attention(const ir::Graph& graph, const ir::Node& node) {
  const AttentionSizes sizes(node);
  const Score score(node);
  AttentionProblem problem{.batches = max(sizes.result.batches, 1).typical(),
                           .queries = max(sizes.result.rows, 1).typical(),
                           .keys = sizes.keys,
                           .most_keys = sizes.scores.columns.highest(),
                           .depth = sizes.depth,
                           .value_depth = sizes.value_depth,
                           .may_lack_keys = sizes.scores.columns.lowest() == 0};
  const int query_axis = static_cast<int>(node.axes.size()) - 2;
  problem.is_causal = score.spans && score.spans->index.uses_variable(query_axis);
  for (const ir::Instr& instr : node.as<ir::Attention>()->weight.code)
    problem.operations += ir::cost_of(instr.op);
  problem.is_mostly_clear = score.clear_factor.has_value();
  for (const ir::Instr& instr : score.body.code) {
    problem.operations += ir::cost_of(instr.op);
    if (instr.op != ir::Op::Load || !instr.index.uses_variable(query_axis + 1)) continue;
    (instr.index.uses_variable(query_axis) ? problem.score_bytes : problem.key_bytes) +=
        static_cast<int>(size_of(graph[instr.source].type));
  }
  return problem;
}

Kernel hopper_attention_kernel(const ir::Graph& graph, const ir::Node& node, const AttentionTactic& tactic) {
  const auto& attention = *node.as<ir::Attention>();
  const AttentionSizes sizes(node);
  const Dim tiles = sizes.result.batches * ceil_div(sizes.result.rows, tactic.queries());

  KernelWriter writer(graph, node);
  add_softmax(writer, node, sizes, tactic.key_block, tactic.loads_early);
  writer.constant("kWarpgroups", tactic.warpgroups);
  writer.constant("kStages", tactic.stages);
  writer.flag("kStreamsQueries", tactic.streams_queries);
  writer.size("tiles", tiles);
  writer.add_argument(kTensorMapParameter, tile_map(writer, "q", attention.q, tactic.queries(), 64));
  writer.add_argument(kTensorMapParameter, tile_map(writer, "k", attention.k, tactic.key_block, 64));
  writer.add_argument(kTensorMapParameter, tile_map(writer, "v", attention.v, tactic.key_block, 64));
  return writer.finish("attention/hopper_attention",
                       {.tactic = "hopper_attention " + tactic.text(),
                        .blocks = tiles,
                        .threads = 128 * tactic.warpgroups,
                        .shared_bytes = tactic.shared_bytes,
                        .persistent_occupancy = tactic.streams_queries ? tactic.occupancy : 0},
                       tactic.occupancy);
}

// As across the frames of a video. They would fill only a few of a warpgroup's 64 rows.
bool has_many_short_sequences(const Workload& workload) {
  const AttentionSizes sizes(workload.node());
  return std::max(sizes.result.rows.highest(), sizes.scores.columns.highest()) <= 32 &&
         sizes.result.batches.typical() > 4 * workload.gpu.multiprocessors;
}

Kernel ampere_attention_kernel(const Workload& workload, int backoff) {
  const ir::Graph& graph = workload.graph;
  const ir::Node& node = workload.node();
  const Architecture& gpu = workload.gpu;
  const MmaPolicy& policy = mma_policy(gpu.tensor_cores);
  const auto& attention = *node.as<ir::Attention>();
  const AttentionSizes sizes(node);
  const DataType type = graph[attention.q.value].type;
  const auto size = static_cast<std::int64_t>(size_of(type));
  const auto blocks = [&](int warps) {
    return sizes.result.batches * ceil_div(sizes.result.rows, 16 * warps);
  };
  // Fewer queries in a block spread a small problem over more multiprocessors.
  int warps = blocks(4).typical() * 2 <= gpu.multiprocessors || sizes.result.rows.highest() <= 32 ? 2 : 4;
  if (sizes.result.rows.highest() <= 16 && has_many_short_sequences(workload)) warps = 1;
  const std::int64_t row_bytes = round_up(sizes.depth * size, 32) + 16,
                     value_row_bytes = round_up(sizes.value_depth, 16) * size + 16;
  const auto shared_bytes = [&](int key_block) {
    return static_cast<int>((16 * warps + key_block) * row_bytes + key_block * value_row_bytes);
  };
  std::int64_t largest = (sizes.value_depth > 64 ? 64 : 128) >> std::max(0, backoff - 1);
  const bool splits = operand_form(workload) == OperandForm::Split;
  if (splits) largest = 32;  // the low parts take the registers of more keys
  while (largest > 32 && shared_bytes(even_key_block(sizes.keys, largest)) > gpu.shared_budget(2))
    largest -= 16;
  const bool is_wide = std::max(sizes.depth, sizes.value_depth) > 128;
  if (is_wide) largest = std::min<std::int64_t>(largest, splits || backoff > 0 ? 16 : 32);
  while (shared_bytes(even_key_block(sizes.keys, largest)) > gpu.shared_budget(1))
    largest > 16 ? largest -= 16 : warps /= 2;
  const int key_block = even_key_block(sizes.keys, largest);

  KernelWriter writer(graph, node);
  add_softmax(writer, node, sizes, key_block, false);
  writer.member(fmt::format("using Tier = {};", policy.in_kernels));
  writer.flag("kSplits", splits);
  writer.constant("kWarps", warps);
  add_rows(writer, "q", attention.q);
  add_rows(writer, "k", attention.k);
  add_rows(writer, "v", attention.v);
  return writer.finish(
      "attention/ampere_attention",
      {.tactic = fmt::format("{} {}x{}",
                             template_text(fmt::format("{}_attention", policy.name), operand_form(workload)),
                             16 * warps, key_block),
       .blocks = blocks(warps),
       .threads = 32 * warps,
       .shared_bytes = shared_bytes(key_block)},
      backoff == 0 && !is_wide && shared_bytes(key_block) <= gpu.shared_budget(3) ? 3 : 2);
}

}  // namespace

Family hopper_attention_family() {
  const auto matches = [](const Workload& workload) {
    const auto* attention = workload.node().as<ir::Attention>();
    return attention != nullptr && workload.gpu.tensor_cores == TensorCores::Hopper &&
           is_half(workload.graph[attention->q.value].type) && !has_many_short_sequences(workload);
  };
  return {"hopper_attention", matches,
          [](const Workload& workload) {
            return rank_tactics(as_hopper_attention(workload.graph, workload.node()), workload.gpu);
          },
          [](const Workload& workload, const Tactic& tactic) {
            return hopper_attention_kernel(workload.graph, workload.node(),
                                           std::any_cast<AttentionTactic>(tactic.config));
          }};
}

// An Attention is formed only where has_attention_kernel(), so the GPU has tensor cores.
Family ampere_attention_family(TensorCores tier) {
  const auto matches = [tier](const Workload& workload) {
    return workload.node().as<ir::Attention>() != nullptr &&
           mma_policy(workload.gpu.tensor_cores).tier == tier;
  };
  return family_by_backoff(fmt::format("{}_attention", mma_policy(tier).name), matches,
                           ampere_attention_kernel);
}

}  // namespace tare::targets::cuda
