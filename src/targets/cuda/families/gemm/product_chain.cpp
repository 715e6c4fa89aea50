#include "targets/cuda/families/gemm/product_chain.h"

#include "targets/cuda/codegen/tensor_maps.h"
#include "targets/cuda/families/gemm/pointwise_product.h"
#include "targets/cuda/families/products.h"

namespace tare::targets::cuda {
namespace {

bool can_be_in_chain(const Workload& workload, const ir::Node& node) {
  const Workload alone = workload.alone(node);
  return (node.as<ir::Conv>() != nullptr || node.as<ir::Matmul>() != nullptr) && uses_tensor_cores(alone) &&
         operand_form(alone) == OperandForm::AsStored;
}

std::optional<ChainLayer> as_chain_layer(const ir::Graph& graph, const ir::Node& node,
                                         const ir::View& weights, bool is_first) {
  ChainLayer layer{&node,
                   weights,
                   graph[node.views()[0]->value].type,
                   epilogue_cost_of(graph, node),
                   product(std::span(weights.shape).subspan(1, weights.shape.size() - 2)).constant(),
                   node.as<ir::Conv>() != nullptr ? node.as<ir::Conv>()->groups : 1};
  const std::int64_t bytes = layer.depth_bytes(is_first);
  layer.row_bytes = bytes <= 32 ? 32 : ceil_div(bytes, 64) % 2 == 1 ? 64 : 128;
  layer.chunks = ceil_div(bytes, layer.row_bytes);
  const bool is_too_long =
      is_float8(layer.type) && layer.taps * layer.chunks * layer.row_bytes > kLongestFloat8Sum;
  const bool is_aligned = layer.groups == 1 || bytes % 16 == 0;
  return is_too_long || !is_aligned ? std::nullopt : std::optional(layer);
}

std::optional<ProductChain> start_chain(const ir::Graph& graph, const ir::Node& node) {
  constexpr std::int64_t kLongestReach = 32;
  ProductChain chain;
  const auto pointwise = PointwiseProduct::of(graph, node);
  if (pointwise) {
    chain.matrix = pointwise->input;
    if (!tma_can_read(graph, chain.matrix)) return std::nullopt;
  } else {
    chain.image = PlanarConv::of(graph, node);
    if (!chain.image || chain.image->strides != std::vector<std::int64_t>{1, 1} ||
        std::max(chain.patch_x(), chain.patch_y(1)) > kLongestReach ||
        !window_map(graph, *chain.image, chain.image->output_sizes(), 64, 16))
      return std::nullopt;
  }
  const auto layer = as_chain_layer(graph, node, pointwise ? pointwise->weights : chain.image->weights, true);
  if (!layer) return std::nullopt;
  chain.layers.push_back(*layer);
  return chain.tiles(1).highest() <= INT32_MAX / 128 ? std::optional(chain) : std::nullopt;
}

// Another thread may not yet have stored what a later body would load.
bool loads_result_of(const ir::Node& node, const ProductChain& chain) {
  return std::ranges::any_of(chain.layers, [&](const ChainLayer& layer) {
    return std::ranges::any_of(node.body.code, [outputs = layer.node->outputs()](const ir::Instr& instr) {
      return std::ranges::count(outputs, instr.source) > 0;
    });
  });
}

}  // namespace

std::int64_t ProductChain::weight_bytes() const {
  std::int64_t bytes = 0;
  for (const ChainLayer& layer : layers) bytes += layer.weight_bytes();
  return bytes;
}

std::optional<ProductChain> ProductChain::of(const Workload& workload) {
  constexpr std::size_t kMostLayers = 3;
  const ir::Graph& graph = workload.graph;
  if (workload.gpu.tensor_cores != TensorCores::Hopper || !can_be_in_chain(workload, workload.node()))
    return std::nullopt;
  auto chain = start_chain(graph, workload.node());
  if (!chain || chain->groups() > 1) return chain;
  for (const ir::Node& node : workload.nodes.first(std::min(kMostLayers, workload.nodes.size())).subspan(1)) {
    const auto next = can_be_in_chain(workload, node) ? PointwiseProduct::of(graph, node) : std::nullopt;
    ChainLayer& last = chain->layers.back();
    if (!next || !stores_as_read(*last.node, next->input) || loads_result_of(node, *chain)) break;
    const auto layer = as_chain_layer(graph, node, next->weights, false);
    if (!layer || epilogue_vector_size(graph, *last.node, last.columns()) * layer->element_bytes() < 4) break;
    last.is_stored = !workload.has_one_reader(next->input.value) ||
                     product(next->input.shape) != graph[next->input.value].count();
    if (!last.is_stored) last.epilogue.store_bytes -= layer->element_bytes();
    chain->layers.push_back(*layer);
  }
  return chain;
}

}  // namespace tare::targets::cuda
