#include "targets/cuda/rewrites/legalize.h"

#include <algorithm>

#include "ir/core/graph_builder.h"
#include "ir/core/indexing.h"
#include "ir/core/quantization.h"
#include "targets/cuda/codegen/operands.h"
#include "targets/cuda/codegen/tensor_maps.h"
#include "targets/cuda/codegen/tile_body.h"
#include "targets/cuda/families/gemm/hopper_tactics.h"
#include "targets/cuda/families/gemm/pointwise_product.h"
#include "targets/cuda/families/products.h"
#include "targets/cuda/rewrites/constant_tables.h"
#include "targets/cuda/rewrites/gated_products.h"
#include "targets/cuda/rewrites/long_rows.h"
#include "targets/cuda/rewrites/masked_keys.h"
#include "targets/cuda/rewrites/norms.h"
#include "targets/cuda/rewrites/pad_rows.h"
#include "targets/cuda/rewrites/pixel_blocks.h"
#include "targets/cuda/rewrites/score_tables.h"
#include "targets/cuda/rewrites/thin_convs.h"
#include "targets/tied_weights.h"

namespace tare::targets::cuda {
namespace {

using namespace ir;

// A dense copy, whose last axis is stored rounded up to `multiple`. Broadcast batch axes stay broadcast.
View copy_of(GraphBuilder& builder, const View& view, std::int64_t multiple, std::size_t batch_axes = 0) {
  Dims stored = view.shape;
  for (std::size_t axis = 0; axis < batch_axes; ++axis) {
    if (view.strides[axis] == 0) stored[axis] = 1;
  }
  stored.back() = ceil_div(stored.back(), multiple) * multiple;
  const ValueId copy = builder.map(builder.type(view.value), stored, [&](BodyBuilder& body, Dims at) {
    at.back() = min(at.back(), view.shape.back() - 1);
    return body.load_flat(view.value, view.offset_at(at));
  });
  builder.graph().values[copy].is_pinned = builder.graph()[view.value].is_pinned;
  View result{copy, view.shape, dense_strides(stored)};
  for (std::size_t axis = 0; axis < batch_axes; ++axis) {
    if (stored[axis] == 1) result.strides[axis] = 0;
  }
  return result;
}

// A thread has no room for the sums of wider values. Their halves become a batch axis, and each computes the
// scores.
void split_wide_values(const Graph& graph, Node& node) {
  if (node.axes.back().constant() <= kWidestValues) return;
  const std::size_t axis = node.axes.size() - 2;
  const Dim half = floor_div(node.axes.back(), 2);
  auto& attention = *node.as<Attention>();
  node.axes.back() = attention.v.shape.back() = half;
  node.axes.insert(node.axes.begin() + axis, 2);
  for (View* view : node.views()) {
    view->shape.insert(view->shape.begin() + axis, 2);
    view->strides.insert(view->strides.begin() + axis,
                         view == &attention.v ? half * view->strides.back() : 0);
  }
  for (Body* part : node.bodies()) {
    Dims position = axis_variables(node.axes_of(*part));
    if (part == &node.body) position.back() += position[axis] * half;
    position.erase(position.begin() + axis);
    BodyBuilder body(graph);
    body.append_with_stores(*part, position);
    *part = body.finish();
  }
}

// A Conv of a few pixels, as in a squeeze-and-excitation block, is a product of a few rows.
std::optional<Node> as_gemv(const Graph& graph, const Node& node, const TargetOptions& options) {
  constexpr std::int64_t kLeastDepth = 256;  // below this, a tile is done as soon
  const auto product = node.as<Conv>() != nullptr ? PointwiseProduct::of(graph, node) : std::nullopt;
  if (!product || product->weights.shape[1].constant() < kLeastDepth) return std::nullopt;
  const Matrices result = Matrices::of_product(node);
  const Dims axes{result.rows, result.columns}, at = axis_variables(axes);
  if (may_be_empty(axes)) return std::nullopt;
  BodyBuilder body(graph);
  body.append_with_stores(node.body, result.position(0, at[0], at[1]));
  Node matmul{Matmul{product->input, transposed(product->weights)}, axes, body.finish(), node.origins};
  return gemv_family().matches(options.workload(graph, matmul)) > 0 ? std::optional(std::move(matmul))
                                                                    : std::nullopt;
}

// The plain tier reads weights along their channels.
void make_weights_contiguous(GraphBuilder& builder, Conv& conv) {
  if (builder.graph()[conv.weights.value].data && conv.weights.strides.back() != 1)
    conv.weights = copy_of(builder, conv.weights, 1);
}

void legalize_for_tensor_cores(GraphBuilder& builder, Node& node, const TargetOptions& options) {
  const Graph& graph = builder.graph();
  const auto aligned = [&](const View& view, std::size_t batch_axes) {
    const bool is_readable = options.gpu.tensor_cores == TensorCores::Hopper ? tma_can_read(graph, view)
                                                                             : has_aligned_rows(graph, view);
    return is_readable ? view : copy_of(builder, view, vector_elements(graph[view.value].type), batch_axes);
  };
  const std::size_t batch_axes = node.axes.size() - 2;
  if (auto* attention = node.as<Attention>()) {
    for (View* view : {&attention->q, &attention->k, &attention->v}) *view = aligned(*view, batch_axes);
  } else if (auto* matmul = node.as<Matmul>()) {
    const bool can_transpose = takes_transposed_operands(options.workload(graph, node));
    const auto readable = [&](const View& view) {
      return can_transpose && !graph[view.value].data && tma_can_read_transposed(graph, view)
                 ? view
                 : aligned(view, batch_axes);
    };
    matmul->a = readable(matmul->a);
    if (!weight_matrix(graph, *matmul)) matmul->b = transposed(readable(transposed(matmul->b)));
  } else {
    if (const auto block = choose_pixel_block(graph, node, options.gpu)) join_pixels(builder, node, *block);
    Conv& conv = *node.as<Conv>();
    if (fold_space_into_channels(builder, node)) return;
    if (is_static(conv.weights)) widen_groups(builder, conv, options.gpu);
    conv.input = aligned(conv.input, 0);
    if (!graph[conv.weights.value].data) conv.weights = aligned(conv.weights, 0);
  }
}

}  // namespace

void legalize(Graph& graph, const TargetOptions& options) {
  tie_weights(graph);
  move_norms_past_products(graph, options);
  pair_gated_products(graph, options);
  pad_rows(graph, options);
  GraphBuilder builder(graph);
  MaskedKeys masked_keys(graph);
  ConstantTables tables(graph);
  std::vector<Node> nodes = std::exchange(graph.nodes, {});
  ScoreTables score_tables(builder, nodes);
  for (Node& node : nodes) {
    builder.set_origin(node.origins.empty() ? "" : node.origins.front());
    if (const auto cut = node.as<Reduce>() != nullptr && !finds_only_peaks(node)
                             ? choose_cut(options.workload(graph, node))
                             : std::nullopt) {
      std::ranges::move(split_rows(graph, node, *cut), std::back_inserter(graph.nodes));
      continue;
    }
    if (auto matmul = as_gemv(graph, node, options)) node = *std::move(matmul);
    tables.straighten_loads(node);
    if (node.as<Attention>() != nullptr) {
      split_wide_values(graph, node);
      tables.tabulate_indices(node);
      masked_keys.skip_in(node);
      score_tables.tile_loads(node);
    }
    auto* conv = node.as<Conv>();
    if (gains_from_being_dense({graph, {&node, nodes.data() + nodes.size()}, options.gpu})) {
      widen_groups(builder, *conv, options.gpu);
      if (!tma_can_read(graph, conv->input)) conv->input = copy_of(builder, conv->input, 1);
    } else if (is_depthwise(graph, node)) {
      if (conv->input.strides.back() != 1) conv->input = copy_of(builder, conv->input, 1);
    } else if (uses_tensor_cores(options.workload(graph, node)) || has_packed_weights(graph, node)) {
      legalize_for_tensor_cores(builder, node, options);
      // Only wide groups of unaligned channels are left to the plain tier.
      if (conv != nullptr && conv->groups > 1) make_weights_contiguous(builder, *conv);
    } else if (conv != nullptr) {
      make_weights_contiguous(builder, *conv);
    }
    graph.nodes.push_back(std::move(node));
  }
}

}  // namespace tare::targets::cuda
