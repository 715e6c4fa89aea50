#include "targets/cuda/families/gemm/expand_problem.h"

#include "ir/eval/repack.h"
#include "targets/cuda/families/estimates.h"
#include "targets/cuda/families/gemm/biased_sums.h"
#include "targets/cuda/families/products.h"

namespace tare::targets::cuda {

namespace {

// Gives (pair of channels, 8) in FP32: the four sums that start a multiply of the expansion, then the
// depthwise layer's two, and padding.
Bytes pack_biases(const ir::Graph& graph, const std::array<std::optional<ir::View>, 2>& biases,
                  std::int64_t channels) {
  std::vector<float> packed(4 * channels);
  for (std::size_t layer = 0; layer < biases.size(); ++layer) {
    if (!biases[layer]) continue;
    const Bytes dense = ir::repack(graph, *biases[layer], DataType::Float32);
    for (std::int64_t channel = 0; channel < channels; ++channel) {
      const auto bias =
          static_cast<float>(ir::read_scalar(dense.data() + 4 * channel, DataType::Float32).real);
      if (layer == 0)
        packed[4 * channel - channel % 2 * 2] = packed[4 * channel - channel % 2 * 2 + 1] = bias;
      if (layer == 1) packed[channel / 2 * 8 + 4 + channel % 2] = bias;
    }
  }
  return Bytes::copy_of(std::as_bytes(std::span(packed)));
}

}  // namespace

bool passes_its_result_on(const Workload& workload, std::size_t node, const ir::View& rows) {
  const ir::Node &first = workload.nodes[node], &second = workload.nodes[node + 1];
  return first.body.stores.size() == 1 && stores_as_read(first, rows) &&
         (product(first.axes) == workload.graph[rows.value].count() || workload.graph[rows.value].has_gaps) &&
         size_of(workload.graph[rows.value].type) <= 2 && workload.has_one_reader(rows.value) &&
         std::ranges::count(second.body.code, rows.value, &ir::Instr::source) == 0;
}

std::optional<ExpandProblem> ExpandProblem::of(const Workload& workload) {
  constexpr int kMostDepthBytes = 512;  // longer sums of codes are not exact in floats
  const ir::Graph& graph = workload.graph;
  const std::span<const ir::Node> nodes = workload.nodes;
  if (nodes.size() < 2 || workload.gpu.tensor_cores < TensorCores::Ampere || !is_depthwise(graph, nodes[1]) ||
      nodes[0].as<ir::Attention>() != nullptr || !uses_tensor_cores(workload) ||
      !is_same_in_every_row(nodes[0]))
    return std::nullopt;
  const auto middle = as_rows(nodes[1].as<ir::Conv>()->input);
  const auto expansion = PointwiseProduct::of(graph, nodes[0]);
  if (!middle || !expansion || !passes_its_result_on(workload, 0, *middle)) return std::nullopt;
  const PlanarConv conv = *PlanarConv::of(graph, nodes[1]);
  const std::int64_t size = size_of(graph[expansion->input.value].type),
                     depth_bytes = expansion->weights.shape[1].constant() * size;
  if (size > 2 || !has_aligned_rows(graph, expansion->input) || depth_bytes % 8 != 0 ||
      depth_bytes > kMostDepthBytes || conv.dilations != std::vector<std::int64_t>{1, 1})
    return std::nullopt;
  return ExpandProblem{*expansion,
                       conv,
                       epilogue_cost_of(graph, nodes[0]),
                       epilogue_cost_of(graph, nodes[1]),
                       static_cast<int>(depth_bytes),
                       choose_vector_size(graph, nodes[1].body, conv.groups, 4)};
}

std::vector<ExpandPatch> ExpandProblem::patches() const {
  std::vector<ExpandPatch> fitting;
  for (int size = 2; size <= widest_vector; size *= 2) {
    for (const int x : {1, 2, 4, 7}) {
      for (const int y : {1, 2, 4, 7, 14}) {
        ExpandPatch patch{y, x, size};
        const std::int64_t open_rows = std::min<std::int64_t>(y, ceil_div(conv.window_y(), conv.strides[0]));
        patch.registers =
            static_cast<int>(36 + size * (2 * chunks() + taps() + open_rows * x + reach_x(patch) + 3) +
                             chunks() * (reach_x(patch) + 1));
        if (patch.registers <= 255) fitting.push_back(patch);
      }
    }
  }
  return fitting;
}

Dim ExpandProblem::quads(const ExpandPatch& patch) const {
  return ceil_div(
      conv.input.shape[0] * ceil_div(conv.output_height, patch.y) * ceil_div(conv.output_width, patch.x), 4);
}

// The constants of these estimates are fitted to an H200's times.
double ExpandProblem::instructions(const ExpandPatch& patch) const {
  const double rows = reach_y(patch), size = patch.vector_size;
  return 107 + 13 * rows + 1.7 * rows * ceil_div(reach_x(patch), 2) * chunks() * size +
         rows * reach_x(patch) * size * (before.operations + 1) +
         patch.y * patch.x * (size * (taps() + after.operations + 1) + 2);
}

// Every warp loads its pixels itself, so with deep ones L1 is the limit, and more so where they all start in
// the same bank.
double ExpandProblem::busy_cycles(const ExpandPatch& patch) const {
  const double pairs = reach_y(patch) * ceil_div(reach_x(patch), 2), size = patch.vector_size,
               chunk_cycles = depth_bytes % 128 == 0 ? 2.87 : 2.36;
  return overlapped(0.275 * instructions(patch),
                    (pairs + 3.2 * size) * chunks() * chunk_cycles + 1.47 * taps() * size, 2);
}

double ExpandProblem::latency(const ExpandPatch& patch) const {
  return 1.63 * instructions(patch) + 250.0 * reach_y(patch);
}

void ExpandProblem::add_bodies(KernelWriter& writer, const Workload& workload,
                               const ExpandPatch& patch) const {
  const ir::View& input = expansion.input;
  const DataType type = workload.graph[input.value].type;
  const Dim patches_x = ceil_div(conv.output_width, patch.x);
  writer.keep_in_registers(conv.input.value, KernelWriter::Kept::AsFloats);
  writer.add_direction();
  writer.member(fmt::format("using Stored = {};", stored_name(type)));
  writer.flag("kIsProjected", workload.nodes.size() > 2);
  writer.constant("kChannels", conv.groups);
  writer.constant("kDepthBytes", depth_bytes);
  writer.constant("kPatchY", patch.y);
  writer.constant("kPatchX", patch.x);
  add_window(writer, conv);
  writer.size("images", conv.input.shape[0]);
  writer.size("input_height", conv.input.shape[1]);
  writer.size("input_width", conv.input.shape[2]);
  writer.size("sure_width", conv.input.shape[2] + conv.pads[1] - (patches_x - 1) * patch.x * conv.strides[1]);
  writer.size("pixel_stride", input.strides[0]);
  writer.divisor("patches_y", ceil_div(conv.output_height, patch.y));
  writer.divisor("patches_x", patches_x);
  for (const ir::Node& node : workload.nodes.first(2))
    add_tile_body(writer, &node == &workload.node() ? "Expansion" : "Activation",
                  BiasedSums(workload.graph, node).rest, Matrices::of_pixels(node.axes, 1),
                  patch.vector_size);
}

void ExpandProblem::add_operands(KernelWriter& writer, const Workload& workload) const {
  const ir::Graph& graph = writer.graph();
  const ir::View &input = expansion.input, &weights = expansion.weights;
  const DataType type = graph[input.value].type;
  writer.add_argument(fmt::format("const {}*", stored_name(type)),
                      {input.value, input.offset * size_of(type)});
  writer.add_argument("const char*", {.value = weights.value, .pack = [&graph, weights] {
                                        return ir::repack(graph, weights, graph[weights.value].type);
                                      }});
  add_taps(writer, conv);
  const std::array biases{BiasedSums(graph, workload.nodes[0]).bias,
                          BiasedSums(graph, workload.nodes[1]).bias};
  writer.add_argument("const float*",
                      {.value = conv.weights.value, .pack = [&graph, biases, channels = conv.groups] {
                         return pack_biases(graph, biases, channels);
                       }});
}

}  // namespace tare::targets::cuda
