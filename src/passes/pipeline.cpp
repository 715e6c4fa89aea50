#include "passes/pipeline.h"

#include <vector>

#include "ir/core/verify.h"
#include "passes/state/states.h"

namespace tare::passes {
namespace {

struct Pass {
  std::string_view name;
  std::function<void(ir::Graph&)> run;
  bool is_required = false;
};

}  // namespace

void run_pipeline(ir::Graph& graph, const PipelineOptions& options) {
  const auto attention = [&](ir::Graph& current) {
    if (!options.runs_attention) return;
    const auto operand_type = foresee_operand_types(current, options.storage);
    form_attention(current, [&](const ir::Node& node) {
      const auto type = operand_type(node);
      return type && options.runs_attention(node, *type);
    });
    fold_score_scales(current);
  };
  const auto optimize_region = [&](ir::Graph& inner) {
    PipelineOptions quiet = options;
    quiet.after_pass = {};
    quiet.foresight = Foresight::RefuseNone;
    inner.shares_weights = graph.shares_weights;
    run_pipeline(inner, quiet);
  };
  const std::vector<Pass> passes{
      {"remove dead code", remove_dead_code, true},
      {kIsolateChecks,
       [&](ir::Graph& current) { isolate_checks(current, options.foresight, options.logger); }, true},
      {"quantize", [&](ir::Graph& current) { quantize_model(current, options.quantization, options.logger); },
       true},
      // Before folding, which would widen the weights again.
      {"keep codes narrow", [&](ir::Graph& current) { keep_codes_narrow(current, options.narrow_products); }},
      {"narrow widened operands", narrow_widened_operands},
      {"unroll tiny products", unroll_tiny_products},
      // Before folding, so that a broadcast constant is folded small and weights are not transposed twice.
      {"choose layouts", choose_layouts},
      {"fold constants", fold_constants},
      // First, since a repeat would stand between a scale and its product.
      {"split shared heads", split_shared_heads},
      {"hoist scales", hoist_scales},
      // The last two leave new views, and axes along which nothing changes any more.
      {"choose layouts", choose_layouts},
      {"fold constants", fold_constants},
      {"merge common subexpressions", merge_common_subexpressions},
      // Producers come first, since an epilogue is free and a Matmul's reader cannot take in a Map.
      {"fuse into producers", fuse_into_producers},
      {"split products", split_products},
      // These three match whole epilogues and softmaxes.
      {"fold scales", fold_scales},
      {"fold affine", fold_affine},
      {"form attention", attention},
      // Only now, since it could give an attention's two products different axes.
      {"split shared samples", split_shared_samples},
      // A Reduce is never evaluated inside its readers.
      {"unroll tiny sums", unroll_tiny_sums},
      {"fuse into consumers", fuse_into_consumers},
      // Once they have taken in what computes their values.
      {kFused, merge_checks},
      {"skip unread rows", skip_unread_rows},
      {"peel projections", graph.shares_weights ? peel_projections : nullptr},
      // After attention is formed, since it spreads Q, K and V apart.
      {"merge matmuls", merge_matmuls},
      {"join parallel convs", join_parallel_convs},
      {"join sums", join_sums},
      // After fusion, so that only what is really stored is rounded.
      {kAssignTypes, [&](ir::Graph& current) { assign_types(current, options.storage); }, true},
      // Some copies only changed a type.
      {"inline views", inline_views},
      {"lower appends", lower_appends, true},
      {"expand weights", [&](ir::Graph& current) { expand_weights(current, options.unpacks_weights); }, true},
      {"legalize", options.legalize, true},
      // The last three add copies.
      {"fold constants", fold_constants, true},
      {"fuse into producers", fuse_into_producers},
      {"fuse into consumers", fuse_into_consumers},
      {"merge common subexpressions", merge_common_subexpressions},
      // Late, since it gives values several writers.
      {"write into slices", write_into_slices},
      // After all fusion, which would undo it.
      {"coalesce stores", options.coalesces_stores ? coalesce_stores : nullptr},
      {"pack 4-bit constants", pack_4_bit_constants},
      {"remove dead code", remove_dead_code, true},
      {"order steps", [&](ir::Graph& current) { order_steps(current, options.can_work_in_place); }},
      {"gather peaks", options.gathers_peaks ? gather_peaks : nullptr},
      // No other pass knows that a node may run twice, or not at all.
      {"inline regions",
       [&](ir::Graph& current) { inline_regions(current, optimize_region, options.can_work_in_place); },
       true},
      {"store states", store_states, true},
  };
  for (const Pass& pass : passes) {
    if (!pass.run || !(options.optimize || pass.is_required)) continue;
    try {
      pass.run(graph);
      ir::verify(graph);
    } catch (Error& error) {
      // A check's failure names its own node.
      if (pass.name != kIsolateChecks || error.code() != ErrorCode::InvalidArgument)
        error.add_context(fmt::format("pass '{}'", pass.name));
      throw;
    }
    if (options.after_pass) options.after_pass(pass.name, graph);
  }
}

}  // namespace tare::passes
