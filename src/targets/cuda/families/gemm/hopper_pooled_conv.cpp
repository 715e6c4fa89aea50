#include "ir/core/body_builder.h"
#include "ir/core/indexing.h"
#include "targets/cuda/codegen/row_body.h"
#include "targets/cuda/codegen/tensor_maps.h"
#include "targets/cuda/families/estimates.h"
#include "targets/cuda/families/families.h"
#include "targets/cuda/families/gemm/hopper_cost.h"
#include "targets/cuda/families/gemm/patch_product.h"
#include "targets/cuda/families/gemm/pointwise_product.h"
#include "targets/cuda/families/gemm/pool_window.h"

namespace tare::targets::cuda {
namespace {

// The template's Config says what these mean.
struct PooledTactic {
  int warpgroups = 4, row_blocks = 1, stages = 1, step_y = 1, step_x = 1;
  int registers = 0;  // for sums and results, at the most

  int spare_registers() const {
    constexpr int kForAddressesAndOneUnit = 40;
    return std::min(248, registers_among(4 * warpgroups)) - registers - kForAddressesAndOneUnit;
  }
  std::int64_t plane() const { return (64 * row_blocks + 1) * kColumnGroup; }
};

struct PooledProblem {
  explicit PooledProblem(const Workload& workload)
      : chain(*ProductChain::of(workload.first(1))),
        pool(*PoolWindow::of(workload)),
        result_bytes(static_cast<int>(size_of(workload.graph[pool.image].type))),
        taps(product(std::span(workload.nodes[1].axes).last(2)).constant()) {}

  const ChainLayer& layer() const { return chain.layers[0]; }
  int tile_n() const { return layer().widest_tile(128); }
  std::int64_t patch_y(const PooledTactic& tactic) const {
    return pool.axes[0].reach(tactic.step_y) + chain.patch_y(0);
  }
  std::int64_t patch_x(const PooledTactic& tactic) const {
    return pool.axes[1].reach(tactic.step_x) + chain.patch_x() - 8;
  }
  std::int64_t rows(const PooledTactic& tactic) const {
    return (pool.axes[0].reach(tactic.step_y) - 1) * patch_x(tactic) + pool.axes[1].reach(tactic.step_x);
  }
  Dim tiles_y(const PooledTactic& tactic) const { return ceil_div(pool.axes[0].pooled, tactic.step_y); }
  Dim tiles_x(const PooledTactic& tactic) const { return ceil_div(pool.axes[1].pooled, tactic.step_x); }
  Dim tiles(const PooledTactic& tactic) const {
    return chain.image->input.shape[0] * tiles_y(tactic) * tiles_x(tactic);
  }
  std::int64_t rounds(const PooledTactic& tactic, const Architecture& gpu) const {
    return ceil_div(std::max<std::int64_t>(tiles(tactic).typical(), 1),
                    gpu.multiprocessors * tactic.warpgroups);
  }
  // The last rows of the product read beyond the patch.
  std::int64_t stage_bytes(const PooledTactic& tactic) const {
    const std::int64_t pixels =
        round_up(patch_y(tactic) * patch_x(tactic), 8) + 64 * tactic.row_blocks - rows(tactic);
    return round_up(std::max(pixels * chain.pixel_bytes(),
                             layer().padded_columns() / kColumnGroup * tactic.plane() * result_bytes),
                    1024);
  }
  std::int64_t shared_bytes(const PooledTactic& tactic) const {
    return chain.weight_bytes() + kChainBarrierBytes +
           tactic.warpgroups * tactic.stages * stage_bytes(tactic);
  }

  ProductChain chain;
  PoolWindow pool;
  int result_bytes;
  std::int64_t taps;  // of the pool
};

// Of one multiprocessor. Shared memory's 128 bytes in a cycle serve the copies, the product and the pool.
double estimate_cycles(const PooledProblem& problem, const PooledTactic& tactic, const Architecture& gpu) {
  const ChainLayer& layer = problem.layer();
  const double width = problem.tile_n(), parts = tactic.row_blocks * layer.padded_columns() / width,
               steps = parts * layer.taps * layer.chunks * layer.row_bytes / 32,
               pixels = problem.patch_y(tactic) * problem.patch_x(tactic),
               load = problem.chain.load_cycles(problem.patch_y(tactic) * problem.patch_x(tactic)),
               results = 64.0 * tactic.row_blocks * layer.padded_columns(),
               reads = tactic.step_y * tactic.step_x * layer.columns() * problem.taps;
  const double multiply = steps * std::max(width / 2, (64 + width) / 4),
               shared =
                   steps * (64 + width) / 4 +
                   (pixels * problem.chain.pixel_bytes() + (results + reads) * problem.result_bytes) / 128,
               arithmetic = (results * (1 + 0.7 * layer.epilogue.operations) + 1.8 * reads) / 128;
  const std::int64_t rounds = problem.rounds(tactic, gpu);
  const double alone =
      multiply + 2 * arithmetic + 150 * parts + (tactic.stages > 1 && rounds > 1 ? 450 : 900 + load);
  return rounds * overlapped(tactic.warpgroups * std::max({multiply, shared, arithmetic, load}), alone, 3);
}

// Gives it the tile that covers the image in the fewest steps, if one fits its rows.
bool choose_steps(const PooledProblem& problem, PooledTactic& tactic) {
  constexpr int kLongestStep = 32, kLongestSide = 64;
  std::optional<PooledTactic> best;
  const auto size = [&](const PooledTactic& one) {
    return std::pair(problem.tiles(one).typical(), problem.patch_y(one) * problem.patch_x(one));
  };
  for (tactic.step_y = 1; tactic.step_y <= kLongestStep; ++tactic.step_y) {
    for (tactic.step_x = 1; tactic.step_x <= kLongestStep && problem.rows(tactic) <= 64 * tactic.row_blocks;
         ++tactic.step_x) {
      if (std::max(problem.patch_y(tactic), problem.patch_x(tactic)) <= kLongestSide &&
          (!best || size(tactic) < size(*best)))
        best = tactic;
    }
  }
  tactic = best.value_or(tactic);
  return best.has_value();
}

std::vector<Tactic> pooled_tactics(const Workload& workload) {
  const PooledProblem problem(workload);
  const Architecture& gpu = workload.gpu;
  std::vector<PooledTactic> tactics;
  for (const int row_blocks : {1, 2, 3, 4}) {
    PooledTactic tactic{.row_blocks = row_blocks};
    if (!choose_steps(problem, tactic)) continue;
    tactic.registers =
        (row_blocks * problem.layer().padded_columns() - problem.tile_n()) * problem.result_bytes / 8 +
        problem.tile_n() / 2;
    for (const int warpgroups : {4, 3, 5, 2, 1}) {
      tactic.warpgroups = warpgroups;
      tactic.stages = static_cast<int>(std::min<std::int64_t>(problem.rounds(tactic, gpu), 2));
      if (problem.shared_bytes(tactic) > gpu.shared_budget(1)) tactic.stages = 1;
      if (problem.shared_bytes(tactic) <= gpu.shared_budget(1) && tactic.spare_registers() >= 0)
        tactics.push_back(tactic);
    }
  }
  return cheapest_first(tactics,
                        [&](const PooledTactic& tactic) { return estimate_cycles(problem, tactic, gpu); });
}

// Its rows are those of one tile. The tile's place is in variables 3 to 7, which are members of the body.
void add_pool(KernelWriter& writer, const ir::Node& reduce, const PooledProblem& problem,
              const PooledTactic& tactic) {
  const auto& [along_y, along_x] = problem.pool.axes;
  const std::size_t kept = reduce.kept_axes().size();
  const Dim channels = reduce.axes[kept - 1], &height = problem.chain.image->output_height,
            &width = problem.chain.image->output_width;
  const Dims place{problem.chain.image->input.shape[0], along_y.pooled, along_x.pooled, height + along_y.pad,
                   width + along_x.pad};
  ir::Node pool{ir::Reduce{8}, place};
  pool.axes.insert(pool.axes.end(),
                   {tactic.step_y, tactic.step_x, channels, reduce.axes[kept], reduce.axes[kept + 1]});
  const Dims at = ir::axis_variables(pool.axes);
  Dims position{
      at[0], min(at[1] + at[5], along_y.pooled - 1), min(at[2] + at[6], along_x.pooled - 1), at[7], at[8],
      at[9]};
  position.erase(position.begin(), position.begin() + (4 - kept));
  const Dim row = (ir::at_position(along_y.place, position) + along_y.pad - at[3]) * problem.patch_x(tactic) +
                  ir::at_position(along_x.place, position) + along_x.pad - at[4];
  ir::BodyBuilder body(writer.graph());
  body.append_with_stores(
      reduce.body, position, [&](const ir::Instr& instr, ir::Ref) -> std::optional<ir::Ref> {
        if (instr.source != problem.pool.image) return std::nullopt;
        return body.load_flat(instr.source, floor_div(at[7], kColumnGroup) * tactic.plane() +
                                                row * kColumnGroup + floor_mod(at[7], kColumnGroup));
      });
  pool.body = body.finish();

  const int vector_size = choose_vector_size(writer.graph(), reduce.body, channels);
  Sweep sweep = sweep_across({ir::Reduce{3}, Dims(pool.axes.begin() + 5, pool.axes.end())}, vector_size);
  const Dims variables = ir::axis_variables(place, 3);
  sweep.coordinates.position.insert(sweep.coordinates.position.begin(), variables.begin(), variables.end());
  sweep.coordinates.names.insert(
      sweep.coordinates.names.end(),
      {"image", "y", "x", fmt::format("(top + {})", along_y.pad), fmt::format("(left + {})", along_x.pad)});
  writer.keep_in_shared_memory(problem.pool.image, {"stage"});
  writer.body_member(
      fmt::format("static constexpr int kVectors = {}; Index image, y, x, top, left; int stage;",
                  channels.constant() / vector_size));
  add_row_body(writer, "Pool", pool, sweep, 128, 1, 1);
}

Kernel pooled_kernel(const Workload& workload, const Tactic& chosen) {
  const auto tactic = std::any_cast<PooledTactic>(chosen.config);
  const PooledProblem problem(workload);
  const ProductChain& chain = problem.chain;
  KernelWriter writer(workload.graph, workload.nodes);
  const Argument pixels = add_patches(writer, chain,
                                      {.warpgroups = tactic.warpgroups,
                                       .row_blocks = tactic.row_blocks,
                                       .stages = tactic.stages,
                                       .stage_bytes = problem.stage_bytes(tactic),
                                       .patch = {problem.patch_y(tactic), problem.patch_x(tactic)},
                                       .step = {tactic.step_y, tactic.step_x},
                                       .tiles = {problem.tiles_y(tactic), problem.tiles_x(tactic)}});
  writer.member(fmt::format("using Result = {};", stored_name(workload.graph[problem.pool.image].type)));
  writer.constant("kPlane", tactic.plane());
  for (const int axis : {0, 1}) {
    const PoolWindow::Axis& along = problem.pool.axes[axis];
    writer.size(axis == 0 ? "pooled_height" : "pooled_width", along.pooled);
    // A window that lies beyond the image reads its last pixel.
    writer.member(
        fmt::format("TARE_INLINE int {}(int pooled) const {{ return least<int>({} * pooled - {}, {}); }}",
                    axis == 0 ? "top_of" : "left_of", along.stride, along.pad,
                    writer.index(chain.image->output_sizes()[axis] - 1)));
  }
  writer.keep_in_registers(problem.pool.image, KernelWriter::Kept::AsWords);
  const Argument weights = add_layer(writer, chain, 0, problem.tile_n());
  add_pool(writer, workload.nodes[1], problem, tactic);
  for (const Argument& map : {pixels, weights}) writer.add_argument(kTensorMapParameter, map);
  return writer.finish(
      "gemm/hopper_pooled_conv",
      {.tactic = fmt::format("hopper_pooled_conv {}x{}x{} stages={} warpgroups={}", tactic.step_y,
                             tactic.step_x, problem.tile_n(), tactic.stages, tactic.warpgroups),
       .blocks = ceil_div(problem.tiles(tactic), tactic.warpgroups),
       .threads = 128 * tactic.warpgroups,
       .shared_bytes = static_cast<int>(problem.shared_bytes(tactic)),
       .persistent_occupancy = 1});
}

std::size_t count_pooled(const Workload& workload) {
  if (workload.nodes.size() < 2 || workload.node().as<ir::Conv>() == nullptr) return 0;
  const ir::Node &conv = workload.node(), &reduce = workload.nodes[1];
  const auto pool = PoolWindow::of(workload);
  const auto chain = pool ? ProductChain::of(workload.first(1)) : std::nullopt;
  if (!chain || !chain->image || chain->groups() > 1 || size_of(workload.graph[pool->image].type) > 2 ||
      epilogue_vector_size(workload.graph, conv, conv.axes.back()) != 8 || !is_same_in_every_row(conv) ||
      reduce.results() != reduce.outputs() || ir::may_be_empty(reduce.axes))
    return 0;
  const PooledProblem problem(workload);
  if (problem.tiles({}).highest() > INT32_MAX / 128) return 0;
  constexpr double kPoolLaunch = 2000;
  const std::vector<Tactic> tactics = pooled_tactics(workload);
  const double apart = estimate_cycles_alone(workload.first(1)) + kPoolLaunch +
                       (product(conv.axes) + product(reduce.kept_axes())).typical() * problem.result_bytes /
                           GemmCosts().memory_rate;
  return !tactics.empty() && tactics.front().cost < apart ? 2 : 0;
}

}  // namespace

Family hopper_pooled_conv_family() {
  return {.name = "hopper_pooled_conv",
          .matches = count_pooled,
          .tactics = pooled_tactics,
          .emit = pooled_kernel,
          .takes_parts = false};
}

}  // namespace tare::targets::cuda
