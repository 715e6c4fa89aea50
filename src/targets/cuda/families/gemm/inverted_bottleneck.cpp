#include <set>

#include "targets/cuda/families/estimates.h"
#include "targets/cuda/families/families.h"
#include "targets/cuda/families/gemm/expand_problem.h"
#include "targets/cuda/families/products.h"

namespace tare::targets::cuda {
namespace {

// With a few more than a large patch has pixels, the four patches that a warp stores at once start in
// different banks.
std::int64_t patch_rows(const ExpandPatch& patch) {
  const int pixels = patch.y * patch.x;
  return pixels <= 16 ? pixels : round_up(pixels + 2, 4) - 2;
}

struct BottleneckTactic {
  ExpandPatch patch;
  int warps = 1, shared_bytes = 0, occupancy = 4;

  int spare_registers() const { return std::min(255, registers_among(warps * occupancy)) - patch.registers; }
  bool fits(const Architecture& gpu) const {
    return spare_registers() >= 0 && shared_bytes <= gpu.shared_budget(occupancy) &&
           32 * warps * occupancy <= gpu.threads;
  }
};

struct BottleneckProblem {
  ExpandProblem front;
  PointwiseProduct projection;
  int element_bytes = 2;

  static std::optional<BottleneckProblem> of(const Workload& workload) {
    const auto front = workload.nodes.size() >= 3 ? ExpandProblem::of(workload) : std::nullopt;
    if (!front || !is_same_in_every_row(workload.nodes[1]) ||
        workload.nodes[2].as<ir::Attention>() != nullptr ||
        !uses_tensor_cores(workload.alone(workload.nodes[2])))
      return std::nullopt;
    const auto projection = PointwiseProduct::of(workload.graph, workload.nodes[2]);
    if (!projection || !passes_its_result_on(workload, 1, projection->input)) return std::nullopt;
    return BottleneckProblem{*front, *projection,
                             static_cast<int>(size_of(workload.graph[projection->input.value].type))};
  }

  std::int64_t depth_bytes() const { return round_up(front.conv.groups * element_bytes, 32); }
  std::int64_t pitch() const { return depth_bytes() + 16; }
  std::int64_t column_groups() const {
    return ceil_div(projection.weights.shape[0].constant(), kColumnGroup);
  }
  std::int64_t weight_bytes() const { return column_groups() * kColumnGroup * pitch(); }
  std::int64_t groups(const ExpandPatch& patch) const {
    return ceil_div(depth_bytes(), 8 * patch.vector_size * element_bytes);
  }
};

// Its constants are fitted to an H100's times.
double estimate_cycles(const BottleneckProblem& problem, const BottleneckTactic& tactic,
                       const Architecture& gpu) {
  const ExpandPatch& patch = tactic.patch;
  const double units = ceil_div(4 * patch_rows(patch), 16) * problem.column_groups(),
               steps = problem.depth_bytes() / 32.0, passes = ceil_div(problem.groups(patch), tactic.warps);
  const double each = ceil_div(std::max<std::int64_t>(problem.front.quads(patch).typical(), 1),
                               gpu.multiprocessors),
               waves = std::lerp(std::max(1.0, each / tactic.occupancy), std::ceil(each / tactic.occupancy),
                                 0.65);
  // A multiprocessor's four quarters may not all get as many warps.
  const double resident = tactic.warps * std::min<double>(tactic.occupancy, each),
               unevenness = std::lerp(1.0, 4 * std::ceil(resident / 4) / resident, 0.62);
  const double busy = 0.96 * unevenness * problem.groups(patch) * problem.front.busy_cycles(patch) +
                      10.9 * units * steps,
               next_pass = 39 * patch.vector_size * (problem.front.chunks() + problem.front.taps() / 4),
               latency = 1.34 * passes * problem.front.latency(patch) + (passes - 1) * next_pass +
                         27 * std::ceil(units / tactic.warps) * steps;
  return 1620 + overlapped(each * busy, waves * latency, 2);
}

std::vector<Tactic> bottleneck_tactics(const Workload& workload) {
  constexpr int kMostWarps = 32;
  const BottleneckProblem problem = *BottleneckProblem::of(workload);
  std::vector<BottleneckTactic> tactics;
  for (const ExpandPatch& patch : problem.front.patches()) {
    const std::int64_t shared_bytes =
        problem.weight_bytes() + round_up(4 * patch_rows(patch), 16) * problem.pitch();
    std::set<std::int64_t> counts;
    for (const int passes : {1, 2, 3}) counts.insert(ceil_div(problem.groups(patch), passes));
    for (const std::int64_t warps : counts) {
      if (warps > kMostWarps || shared_bytes > workload.gpu.shared_budget(1)) continue;
      BottleneckTactic tactic{patch, static_cast<int>(warps), static_cast<int>(shared_bytes)};
      while (tactic.occupancy > 0 && !tactic.fits(workload.gpu)) --tactic.occupancy;
      if (tactic.occupancy > 0) tactics.push_back(tactic);
    }
  }
  return cheapest_first(tactics, [&](const BottleneckTactic& tactic) {
    return estimate_cycles(problem, tactic, workload.gpu);
  });
}

Kernel inverted_bottleneck_kernel(const Workload& workload, const BottleneckTactic& tactic) {
  const ir::Graph& graph = workload.graph;
  const BottleneckProblem problem = *BottleneckProblem::of(workload);
  const ir::Node& last = workload.nodes[2];
  const ir::View& weights = problem.projection.weights;
  const int vector_size = epilogue_vector_size(graph, last, weights.shape[0]);

  KernelWriter writer(graph, workload.nodes);
  writer.keep_in_registers(problem.projection.input.value, KernelWriter::Kept::AsFloats);
  writer.member(fmt::format("using Middle = {};", stored_name(graph[problem.projection.input.value].type)));
  writer.constant("kThreads", 32 * tactic.warps);
  writer.constant("kGroups", problem.groups(tactic.patch));
  writer.constant("kPitch", problem.pitch());
  writer.constant("kPatchRows", patch_rows(tactic.patch));
  writer.constant("kColumns", weights.shape[0].constant());
  problem.front.add_bodies(writer, workload, tactic.patch);
  add_tile_body(writer, "Epilogue", last.body, Matrices::of_pixels(last.axes, 1), vector_size);
  problem.front.add_operands(writer, workload);
  writer.add_argument(
      "const char*",
      {.value = weights.value,
       .pack = [&graph, weights, depth = problem.pitch() / problem.element_bytes, vector_size] {
         return pack_weights(graph, weights, 1, depth, vector_size, OperandForm::AsStored);
       }});
  return writer.finish("gemm/inverted_bottleneck",
                       {.tactic = fmt::format("inverted_bottleneck {} warps={} occupancy={}",
                                              tactic.patch.text(), tactic.warps, tactic.occupancy),
                        .blocks = problem.front.quads(tactic.patch),
                        .threads = 32 * tactic.warps,
                        .shared_bytes = tactic.shared_bytes},
                       tactic.occupancy);
}

std::size_t count_bottleneck(const Workload& workload) {
  const auto problem = BottleneckProblem::of(workload);
  const std::vector<Tactic> tactics = problem ? bottleneck_tactics(workload) : std::vector<Tactic>();
  if (tactics.empty()) return 0;
  const double bytes = product(workload.nodes[1].axes).typical() * problem->element_bytes;
  const double projection =
      2000 + 35 * problem->depth_bytes() / 32.0 + bytes / (kShareOfL2Rate * workload.gpu.l2_rate);
  return tactics.front().cost < estimate_cycles_without_projection(workload) + projection ? 3 : 0;
}

}  // namespace

Family inverted_bottleneck_family() {
  return {.name = "inverted_bottleneck",
          .matches = count_bottleneck,
          .tactics = bottleneck_tactics,
          .emit =
              [](const Workload& workload, const Tactic& tactic) {
                return inverted_bottleneck_kernel(workload, std::any_cast<BottleneckTactic>(tactic.config));
              },
          .takes_parts = false};
}

}  // namespace tare::targets::cuda
