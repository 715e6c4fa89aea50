#include <algorithm>
#include <cmath>

#include "targets/cuda/codegen/tile_body.h"
#include "targets/cuda/families/estimates.h"
#include "targets/cuda/families/families.h"
#include "targets/cuda/families/planar_conv.h"
#include "targets/cuda/families/products.h"

namespace tare::targets::cuda {
namespace {

constexpr std::int64_t kLargeWindow = 20;     // taps
constexpr std::int64_t kMostProducts = 1600;  // of one thread, since the template unrolls them all

struct Patch {
  int y = 1, x = 1;
  int vector_size = 1;
};

std::int64_t count_threads(const PlanarConv& conv, const Patch& patch) {
  return conv.input.shape[0].typical() * ceil_div(conv.output_height.typical(), patch.y) *
         ceil_div(conv.output_width.typical(), patch.x) * (conv.groups / patch.vector_size);
}

// Larger patches load less, if the GPU still has threads enough.
Patch choose_patch(const PlanarConv& conv, int vector_size, const Architecture& gpu, int backoff) {
  const std::int64_t enough_threads = gpu.multiprocessors * 384;
  if (conv.dilations[0] > 1 || conv.dilations[1] > 1 || backoff > 2) return {1, 1, vector_size};
  for (const Patch patch : {Patch{4, 2, vector_size}, Patch{2, 2, vector_size}, Patch{1, 2, vector_size}}) {
    const bool is_lean = patch.y * conv.strides[0] <= 4 && (backoff < 2 || patch.y == 1);
    if (is_lean && patch.y <= conv.output_height.typical() && count_threads(conv, patch) >= enough_threads)
      return patch;
  }
  return {1, 1, vector_size};
}

// In cycles. With a large window a thread loads its weights as it goes, and L1 is soon the limit.
double estimate_cycles(const PlanarConv& conv, const Patch& patch, std::size_t element_bytes,
                       const Architecture& gpu) {
  const auto reach = [&](int axis, std::int64_t pixels, std::int64_t window) {
    return static_cast<double>(std::min(
        pixels * window, (pixels - 1) * conv.strides[axis] + (window - 1) * conv.dilations[axis] + 1));
  };
  const double inputs = reach(0, patch.y, conv.window_y()) * reach(1, patch.x, conv.window_x()),
               taps = conv.window_y() * conv.window_x();
  const double weights = taps * patch.y, size = patch.vector_size;
  const double loads = inputs * std::max(1.0, size * element_bytes / 4) + weights * size;
  const double instructions = taps * patch.y * patch.x * size + inputs * (size + 3) + weights +
                              patch.y * patch.x * (20 + 5 * size) + 80;
  const double warps = std::ceil(count_threads(conv, patch) / 128.0 / gpu.multiprocessors) * 4;
  return overlapped(overlapped(warps * loads, warps * instructions / 3.2, 3), 3 * instructions, 2);
}

std::vector<Tactic> depthwise_tactics(const Workload& workload) {
  const ir::Graph& graph = workload.graph;
  const PlanarConv conv = *PlanarConv::of(graph, workload.node());
  const auto vector_size_within = [&](int most) {
    int size =
        fit_to_stores(workload.node(), choose_vector_size(graph, workload.node().body, conv.groups, most));
    const auto is_aligned = [&](const Dim& elements) { return exact_div(elements, size).has_value(); };
    while (!is_aligned(conv.input.offset) ||
           !std::all_of(conv.input.strides.begin(), conv.input.strides.end() - 1, is_aligned))
      size /= 2;
    return size;
  };
  const std::size_t element_bytes = size_of(graph[conv.input.value].type);
  std::vector<Tactic> tactics;
  if (conv.window_y() * conv.window_x() >= kLargeWindow) {
    for (const int most : {4, 2}) {
      // Four channels' weights leave no registers for loading ahead, which only bytes make up for.
      const double penalty = vector_size_within(most) == 4 && element_bytes > 1 ? 1.25 : 1;
      for (const auto& [y, x] :
           {std::pair(1, 1), {1, 2}, {1, 4}, {1, 7}, {1, 8}, {2, 2}, {2, 4}, {2, 7}, {4, 1}, {4, 2}}) {
        const Patch patch{y, x, vector_size_within(most)};
        if (y * x * patch.vector_size * conv.window_y() * conv.window_x() > kMostProducts) continue;
        tactics.push_back(
            {penalty * estimate_cycles(conv, patch, element_bytes, workload.gpu), 0, std::pair(patch, 4)});
      }
    }
    std::ranges::stable_sort(tactics, {}, &Tactic::cost);
  }
  for (int backoff = 0; backoff <= kMostBackoff; ++backoff) {
    const Patch patch = choose_patch(conv, vector_size_within(backoff < 2 ? 4 : 2), workload.gpu, backoff);
    tactics.push_back({(tactics.empty() ? 0 : tactics.back().cost) + 1, backoff * kBackoffRegisters,
                       std::pair(patch, backoff == 0 ? 4 : 2)});
  }
  return tactics;
}

Kernel depthwise_kernel(const Workload& workload, const Tactic& tactic) {
  const ir::Graph& graph = workload.graph;
  const ir::Node& node = workload.node();
  const PlanarConv conv = *PlanarConv::of(graph, node);
  const ir::View& input = conv.input;
  const DataType type = graph[input.value].type;
  const auto [patch, occupancy] = std::any_cast<std::pair<Patch, int>>(tactic.config);
  const int vector_size = patch.vector_size;
  constexpr int kThreads = 128;

  KernelWriter writer(graph, node);
  writer.add_direction();
  writer.constant("kThreads", kThreads);
  writer.constant("kChannels", conv.groups);
  writer.constant("kPatchY", patch.y);
  writer.constant("kPatchX", patch.x);
  add_window(writer, conv);
  writer.size("images", input.shape[0]);
  writer.size("input_height", input.shape[1]);
  writer.size("input_width", input.shape[2]);
  writer.divisor("patches_y", ceil_div(conv.output_height, patch.y));
  writer.divisor("patches_x", ceil_div(conv.output_width, patch.x));
  writer.size("image_stride", input.strides[0]);
  writer.size("row_stride", input.strides[1]);
  writer.size("pixel_stride", input.strides[2]);
  add_tile_body(writer, "Epilogue", node.body, Matrices::of_pixels(node.axes, 1), vector_size);
  writer.add_argument(fmt::format("const {}*", stored_name(type)),
                      {input.value, input.offset * size_of(type)});
  add_taps(writer, conv);
  const Dim threads = input.shape[0] * ceil_div(conv.output_height, patch.y) *
                      ceil_div(conv.output_width, patch.x) * (conv.groups / vector_size);
  return writer.finish(
      "pointwise/depthwise",
      {.tactic = fmt::format("depthwise patch={}x{} vector={}", patch.y, patch.x, vector_size),
       .blocks = ceil_div(threads, kThreads),
       .threads = kThreads},
      occupancy);
}

}  // namespace

Family depthwise_family() {
  const auto matches = [](const Workload& workload) { return is_depthwise(workload.graph, workload.node()); };
  return {"depthwise", matches, depthwise_tactics, depthwise_kernel};
}

}  // namespace tare::targets::cuda
