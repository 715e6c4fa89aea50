#include "ir/core/indexing.h"
#include "ir/eval/repack.h"
#include "targets/cuda/codegen/tile_body.h"
#include "targets/cuda/families/estimates.h"
#include "targets/cuda/families/families.h"
#include "targets/cuda/families/gemm/pointwise_product.h"
#include "targets/cuda/families/products.h"

namespace tare::targets::cuda {
namespace {

constexpr int kExpandWarps = 4;

// Whether the second node alone reads what the first stores, pixel for pixel, and any pixel is computed
// alike.
bool passes_its_result_on(const Workload& workload) {
  const ir::Node &first = workload.nodes[0], &second = workload.nodes[1];
  const auto middle = as_rows(second.as<ir::Conv>()->input);
  return middle && first.body.stores.size() == 1 && stores_as_read(first, *middle) &&
         product(first.axes) == workload.graph[middle->value].count() &&
         size_of(workload.graph[middle->value].type) <= 2 && workload.has_one_reader(middle->value) &&
         is_same_in_every_row(first) &&
         std::ranges::count(second.body.code, middle->value, &ir::Instr::source) == 0;
}

int depth_bytes_of(const ir::Graph& graph, const PointwiseProduct& product) {
  return static_cast<int>(product.weights.shape[1].constant() * size_of(graph[product.input.value].type));
}

// The template's Config says what these mean.
struct ExpandTactic {
  int y = 1, x = 1, vector_size = 2;
  int registers = 0;  // by estimate

  int occupancy() const { return std::min(8, 512 / static_cast<int>(round_up(registers, 8))); }
  int spare_registers() const {
    return std::min(255, registers_among(kExpandWarps * occupancy())) - registers;
  }
};

struct ExpandProblem {
  explicit ExpandProblem(const Workload& workload)
      : expansion(*PointwiseProduct::of(workload.graph, workload.nodes[0])),
        conv(*PlanarConv::of(workload.graph, workload.nodes[1])),
        before(epilogue_cost_of(workload.graph, workload.nodes[0])),
        after(epilogue_cost_of(workload.graph, workload.nodes[1])),
        depth_bytes(depth_bytes_of(workload.graph, expansion)),
        chunks(static_cast<int>(ceil_div(depth_bytes, 32))) {}

  Dim blocks(const ExpandTactic& tactic) const {
    const Dim patches =
        conv.input.shape[0] * ceil_div(conv.output_height, tactic.y) * ceil_div(conv.output_width, tactic.x);
    return ceil_div(ceil_div(patches, 4) * ceil_div(conv.groups, 8 * tactic.vector_size), kExpandWarps);
  }
  std::int64_t reach_y(const ExpandTactic& tactic) const {
    return (tactic.y - 1) * conv.strides[0] + conv.window_y();
  }
  std::int64_t reach_x(const ExpandTactic& tactic) const {
    return (tactic.x - 1) * conv.strides[1] + conv.window_x();
  }

  double taps() const { return conv.window_y() * conv.window_x(); }

  PointwiseProduct expansion;
  PlanarConv conv;
  EpilogueCost before, after;
  int depth_bytes, chunks;
};

// The constants of both estimates are fitted to an H200's times. Every warp loads its pixels itself, so with
// deep ones L1 is the limit, and more so where they all start in the same bank.
double estimate_cycles(const ExpandProblem& problem, const ExpandTactic& tactic, const Architecture& gpu) {
  const double rows = problem.reach_y(tactic), pairs = rows * ceil_div(problem.reach_x(tactic), 2),
               size = tactic.vector_size;
  const double instructions =
      107 + 13 * rows + 1.7 * pairs * problem.chunks * size +
      rows * problem.reach_x(tactic) * size * (problem.before.operations + 1) +
      tactic.y * tactic.x * (size * (problem.taps() + problem.after.operations + 1) + 2);
  const double chunk_cycles = problem.depth_bytes % 128 == 0 ? 2.87 : 2.36;
  const double loads =
      kExpandWarps * ((pairs + 3.2 * size) * problem.chunks * chunk_cycles + 1.47 * problem.taps() * size);
  const double each =
                   ceil_div(std::max<std::int64_t>(problem.blocks(tactic).typical(), 1), gpu.multiprocessors),
               waves = 0.8 * std::max(1.0, each / tactic.occupancy()) +
                       0.2 * std::ceil(each / tactic.occupancy());
  return 2030 + overlapped(each * overlapped(1.1 * instructions, loads, 2),
                           waves * (1.63 * instructions + 250 * rows), 2);
}

double estimate_cycles_apart(const ExpandProblem& problem, const Workload& workload) {
  constexpr double kMemoryShare = 0.49;  // of L2's rate
  const auto count = [](const Dims& shape) { return static_cast<double>(product(shape).typical()); };
  const double inputs = count(problem.expansion.input.shape), middles = count(problem.conv.input.shape),
               outputs = count(workload.nodes[1].axes);
  const double element_cycles = size_of(workload.graph[problem.conv.input.value].type) /
                                (kMemoryShare * workload.gpu.l2_rate),
               lanes = workload.gpu.fp32_rate * workload.gpu.multiprocessors;
  return 3500 + 23 * problem.chunks + 69 * problem.taps() +
         overlapped((inputs + middles) * element_cycles, middles * problem.before.operations / lanes, 2) +
         overlapped((middles + outputs) * element_cycles,
                    outputs * (3 * problem.taps() + problem.after.operations) / lanes, 2);
}

std::vector<Tactic> expand_tactics(const Workload& workload) {
  const ExpandProblem problem(workload);
  const PlanarConv& conv = problem.conv;
  const int widest = choose_vector_size(workload.graph, workload.nodes[1].body, conv.groups, 4);
  std::vector<ExpandTactic> tactics;
  for (int size = 2; size <= widest; size *= 2) {
    for (const int x : {1, 2, 4, 7}) {
      for (const int y : {1, 2, 4, 7, 14}) {
        ExpandTactic tactic{y, x, size};
        const std::int64_t open_rows = std::min<std::int64_t>(y, ceil_div(conv.window_y(), conv.strides[0]));
        tactic.registers = static_cast<int>(36 +
                                            size * (2 * problem.chunks + conv.window_y() * conv.window_x() +
                                                    open_rows * x + problem.reach_x(tactic) + 3) +
                                            problem.chunks * (problem.reach_x(tactic) + 1));
        if (tactic.registers <= 255) tactics.push_back(tactic);
      }
    }
  }
  return cheapest_first(
      tactics, [&](const ExpandTactic& tactic) { return estimate_cycles(problem, tactic, workload.gpu); });
}

Kernel expand_depthwise_kernel(const Workload& workload, const ExpandTactic& tactic) {
  const ir::Graph& graph = workload.graph;
  const ExpandProblem problem(workload);
  const PlanarConv& conv = problem.conv;
  const ir::View &input = problem.expansion.input, &weights = problem.expansion.weights;
  const DataType type = graph[input.value].type;
  const Dim patches_x = ceil_div(conv.output_width, tactic.x);

  KernelWriter writer(graph, workload.nodes);
  writer.keep_in_registers(conv.input.value, KernelWriter::Kept::AsFloats);
  writer.add_direction();
  writer.member(fmt::format("using Stored = {};", stored_name(type)));
  writer.constant("kThreads", 32 * kExpandWarps);
  writer.constant("kChannels", conv.groups);
  writer.constant("kDepthBytes", problem.depth_bytes);
  writer.constant("kPatchY", tactic.y);
  writer.constant("kPatchX", tactic.x);
  add_window(writer, conv);
  writer.size("images", conv.input.shape[0]);
  writer.size("input_height", conv.input.shape[1]);
  writer.size("input_width", conv.input.shape[2]);
  writer.size("sure_width",
              conv.input.shape[2] + conv.pads[1] - (patches_x - 1) * tactic.x * conv.strides[1]);
  writer.size("pixel_stride", input.strides[0]);
  writer.divisor("patches_y", ceil_div(conv.output_height, tactic.y));
  writer.divisor("patches_x", patches_x);
  for (const ir::Node& node : workload.nodes)
    add_tile_body(writer, &node == &workload.node() ? "Expansion" : "Epilogue", node.body,
                  Matrices::of_pixels(node.axes, 1), tactic.vector_size);
  writer.add_argument(fmt::format("const {}*", stored_name(type)),
                      {input.value, input.offset * size_of(type)});
  writer.add_argument("const char*", {.value = weights.value, .pack = [&graph, weights] {
                                        return ir::repack(graph, weights, graph[weights.value].type);
                                      }});
  add_taps(writer, conv);
  return writer.finish("gemm/expand_depthwise",
                       {.tactic = fmt::format("expand_depthwise patch={}x{} vector={}", tactic.y, tactic.x,
                                              tactic.vector_size),
                        .blocks = problem.blocks(tactic),
                        .threads = 32 * kExpandWarps},
                       tactic.occupancy());
}

std::size_t count_expanded(const Workload& workload) {
  const ir::Graph& graph = workload.graph;
  const std::span<const ir::Node> nodes = workload.nodes;
  if (nodes.size() < 2 || workload.gpu.tensor_cores < TensorCores::Ampere || !is_depthwise(graph, nodes[1]) ||
      nodes[0].as<ir::Attention>() != nullptr || !uses_tensor_cores(workload) ||
      !passes_its_result_on(workload))
    return 0;
  const auto expansion = PointwiseProduct::of(graph, nodes[0]);
  // Longer sums of codes are not exact in floats.
  constexpr int kMostDepthBytes = 512;
  if (!expansion || size_of(graph[expansion->input.value].type) > 2 ||
      !has_aligned_rows(graph, expansion->input) || depth_bytes_of(graph, *expansion) % 8 != 0 ||
      depth_bytes_of(graph, *expansion) > kMostDepthBytes ||
      PlanarConv::of(graph, nodes[1])->dilations != std::vector<std::int64_t>{1, 1})
    return 0;
  constexpr double kLeastGain = 1.05;
  const std::vector<Tactic> tactics = expand_tactics(workload);
  return !tactics.empty() &&
                 kLeastGain * tactics.front().cost < estimate_cycles_apart(ExpandProblem(workload), workload)
             ? 2
             : 0;
}

}  // namespace

Family expand_depthwise_family() {
  return {"expand_depthwise", count_expanded, expand_tactics,
          [](const Workload& workload, const Tactic& tactic) {
            return expand_depthwise_kernel(workload, std::any_cast<ExpandTactic>(tactic.config));
          }};
}

}  // namespace tare::targets::cuda
