#include <algorithm>

#include "ir/repack.h"
#include "targets/cuda/families.h"
#include "targets/cuda/planar_conv.h"
#include "targets/cuda/products.h"
#include "targets/cuda/tile_body.h"

namespace tare::targets::cuda {
namespace {

struct Patch {
  int y = 1, x = 1;
};

// Larger patches load less, if the GPU still has threads enough.
Patch choose_patch(const PlanarConv& conv, std::int64_t vectors, const Architecture& gpu, int thrift) {
  const std::int64_t enough_threads = gpu.multiprocessors * 384;
  if (conv.dilations[0] > 1 || conv.dilations[1] > 1 || thrift > 2) return {};
  for (const Patch patch : {Patch{4, 2}, Patch{2, 2}, Patch{1, 2}}) {
    const std::int64_t threads = conv.input.shape[0].typical() *
                                 ceil_div(conv.output_height.typical(), patch.y) *
                                 ceil_div(conv.output_width.typical(), patch.x) * vectors;
    const bool is_lean = patch.y * conv.strides[0] <= 4 && (thrift < 2 || patch.y == 1);
    if (is_lean && patch.y <= conv.output_height.typical() && threads >= enough_threads) return patch;
  }
  return {};
}

Kernel depthwise_kernel(const Workload& workload, int thrift) {
  const ir::Graph& graph = workload.graph;
  const ir::Node& node = workload.node();
  const PlanarConv conv = *PlanarConv::of(graph, node);
  const ir::View& input = conv.input;
  const DataType type = graph[input.value].type;
  int lanes = choose_lanes(graph, node.body, conv.groups, thrift < 2 ? 4 : 2);
  const auto is_aligned = [&](const Dim& elements) { return exact_div(elements, lanes).has_value(); };
  while (!is_aligned(input.offset) ||
         !std::all_of(input.strides.begin(), input.strides.end() - 1, is_aligned))
    lanes /= 2;
  const Patch patch = choose_patch(conv, conv.groups / lanes, workload.gpu, thrift);
  constexpr int kThreads = 128;

  KernelWriter writer(graph, node);
  writer.add_direction();
  writer.constant("kThreads", kThreads);
  writer.constant("kChannels", conv.groups);
  writer.constant("kPatchY", patch.y);
  writer.constant("kPatchX", patch.x);
  writer.constant("kWindowY", conv.window_y());
  writer.constant("kWindowX", conv.window_x());
  writer.constant("kStrideY", conv.strides[0]);
  writer.constant("kStrideX", conv.strides[1]);
  writer.constant("kDilationY", conv.dilations[0]);
  writer.constant("kDilationX", conv.dilations[1]);
  writer.size("images", input.shape[0]);
  writer.size("input_height", input.shape[1]);
  writer.size("input_width", input.shape[2]);
  writer.size("output_height", conv.output_height);
  writer.size("output_width", conv.output_width);
  writer.divisor("patches_y", ceil_div(conv.output_height, patch.y));
  writer.divisor("patches_x", ceil_div(conv.output_width, patch.x));
  writer.size("pad_y", conv.pads[0]);
  writer.size("pad_x", conv.pads[1]);
  writer.size("image_stride", input.strides[0]);
  writer.size("row_stride", input.strides[1]);
  writer.size("pixel_stride", input.strides[2]);
  add_tile_body(writer, "Epilogue", node.body, Matrices::of_pixels(node.axes, 1), lanes);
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
                      ceil_div(conv.output_width, patch.x) * (conv.groups / lanes);
  return writer.finish("depthwise",
                       {.tactic = fmt::format("depthwise patch={}x{} vector={}", patch.y, patch.x, lanes),
                        .blocks = ceil_div(threads, kThreads),
                        .threads = kThreads},
                       thrift == 0 ? 4 : 2);
}

}  // namespace

Family depthwise_family() {
  const auto matches = [](const Workload& workload) { return is_depthwise(workload.graph, workload.node()); };
  return family_by_backoff("depthwise", matches, depthwise_kernel);
}

}  // namespace tare::targets::cuda
