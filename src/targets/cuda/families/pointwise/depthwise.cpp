#include <algorithm>

#include "ir/eval/repack.h"
#include "targets/cuda/codegen/tile_body.h"
#include "targets/cuda/families/families.h"
#include "targets/cuda/families/planar_conv.h"
#include "targets/cuda/families/products.h"

namespace tare::targets::cuda {
namespace {

struct Patch {
  int y = 1, x = 1;
};

// Larger patches load less, if the GPU still has threads enough.
Patch choose_patch(const PlanarConv& conv, std::int64_t vectors, const Architecture& gpu, int backoff) {
  const std::int64_t enough_threads = gpu.multiprocessors * 384;
  if (conv.dilations[0] > 1 || conv.dilations[1] > 1 || backoff > 2) return {};
  for (const Patch patch : {Patch{4, 2}, Patch{2, 2}, Patch{1, 2}}) {
    const std::int64_t threads = conv.input.shape[0].typical() *
                                 ceil_div(conv.output_height.typical(), patch.y) *
                                 ceil_div(conv.output_width.typical(), patch.x) * vectors;
    const bool is_lean = patch.y * conv.strides[0] <= 4 && (backoff < 2 || patch.y == 1);
    if (is_lean && patch.y <= conv.output_height.typical() && threads >= enough_threads) return patch;
  }
  return {};
}

Kernel depthwise_kernel(const Workload& workload, int backoff) {
  const ir::Graph& graph = workload.graph;
  const ir::Node& node = workload.node();
  const PlanarConv conv = *PlanarConv::of(graph, node);
  const ir::View& input = conv.input;
  const DataType type = graph[input.value].type;
  int vector_size = choose_vector_size(graph, node.body, conv.groups, backoff < 2 ? 4 : 2);
  const auto is_aligned = [&](const Dim& elements) { return exact_div(elements, vector_size).has_value(); };
  while (!is_aligned(input.offset) ||
         !std::all_of(input.strides.begin(), input.strides.end() - 1, is_aligned))
    vector_size /= 2;
  const Patch patch = choose_patch(conv, conv.groups / vector_size, workload.gpu, backoff);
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
  const ir::View& weights = conv.weights;
  const ir::View by_tap{weights.value,
                        {weights.shape[1], weights.shape[2], weights.shape[0]},
                        {weights.strides[1], weights.strides[2], weights.strides[0]},
                        weights.offset};
  writer.add_argument("const float*", {.value = weights.value, .pack = [&graph, by_tap] {
                                         return ir::repack(graph, by_tap, DataType::Float32);
                                       }});
  const Dim threads = input.shape[0] * ceil_div(conv.output_height, patch.y) *
                      ceil_div(conv.output_width, patch.x) * (conv.groups / vector_size);
  return writer.finish(
      "pointwise/depthwise",
      {.tactic = fmt::format("depthwise patch={}x{} vector={}", patch.y, patch.x, vector_size),
       .blocks = ceil_div(threads, kThreads),
       .threads = kThreads},
      backoff == 0 ? 4 : 2);
}

}  // namespace

Family depthwise_family() {
  const auto matches = [](const Workload& workload) { return is_depthwise(workload.graph, workload.node()); };
  return family_by_backoff("depthwise", matches, depthwise_kernel);
}

}  // namespace tare::targets::cuda
