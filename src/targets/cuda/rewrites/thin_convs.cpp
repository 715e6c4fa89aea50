#include "targets/cuda/rewrites/thin_convs.h"

#include "ir/core/indexing.h"
#include "targets/cuda/codegen/operands.h"
#include "targets/cuda/families/gemm/pointwise_product.h"
#include "targets/cuda/families/planar_conv.h"
#include "targets/cuda/families/products.h"

namespace tare::targets::cuda {

using namespace ir;

namespace {

// Element `at` of the view, or 0 where that is outside along an axis from `first` on.
Ref load_or_zero(BodyBuilder& body, const View& view, Dims at, std::size_t first) {
  Ref is_inside = body.number(DataType::Bool, 1);
  for (std::size_t axis = first; axis < at.size(); ++axis) {
    is_inside = body.apply(Op::And, is_inside, body.index_less(-1, at[axis]));
    is_inside = body.apply(Op::And, is_inside, body.index_less(at[axis], view.shape[axis]));
    at[axis] = max(min(at[axis], view.shape[axis] - 1), 0);
  }
  const Ref element = body.load_flat(view.value, view.offset_at(at));
  return body.select(is_inside, element, body.number(body.type_of(element), 0));
}

// Makes the last spatial axis the first.
void rotate_axes(const Graph& graph, Node& node) {
  Conv& conv = *node.as<Conv>();
  const auto rotate = [&](auto& list, std::size_t first) {
    const auto end = list.begin() + first + conv.strides.size();
    std::rotate(list.begin() + first, end - 1, end);
  };
  for (Dims* dims :
       {&node.axes, &conv.input.shape, &conv.input.strides, &conv.weights.shape, &conv.weights.strides})
    rotate(*dims, 1);
  rotate(conv.pads, 0), rotate(conv.strides, 0), rotate(conv.dilations, 0);
  Dims position = axis_variables(node.axes);
  std::rotate(position.begin() + 1, position.begin() + 2, position.end() - 1);
  BodyBuilder body(graph);
  body.append_with_stores(node.body, position);
  node.body = body.finish();
}

}  // namespace

// Along the last two spatial axes, each block of stride x stride pixels becomes one pixel of a padded copy. A
// row of the window is then adjacent in memory, so a view whose pixels overlap shows it as channels. A 7x7
// stem on 3 channels becomes 4x1 on 64.
bool fold_space_into_channels(GraphBuilder& builder, Node& node) {
  Conv& conv = *node.as<Conv>();
  if (conv.groups != 1 || !builder.graph()[conv.weights.value].data || !is_static(conv.weights)) return false;
  const std::size_t last = conv.strides.size(), first = last > 1 ? last - 1 : 1;  // as axes of the views
  // A window that is flat along the last axis has no row to show.
  const auto is_flat = [&](std::size_t axis) { return conv.weights.shape[axis] == 1; };
  if (conv.weights.shape.back().constant() < 8 && last > 1 && is_flat(last) && !is_flat(last - 1))
    rotate_axes(builder.graph(), node);
  Dims block{conv.weights.shape.back()}, window, folded_input;
  std::int64_t taps = 1, longest_stride = 1;
  for (std::size_t axis = first; axis <= last; ++axis) {
    const std::int64_t stride = conv.strides[axis - 1], size = conv.weights.shape[axis].constant();
    if (conv.dilations[axis - 1] != 1 || size < stride) return false;
    taps *= size, longest_stride = std::max(longest_stride, stride);
    block.emplace_back(stride);
    window.emplace_back(ceil_div(size, stride));
    folded_input.push_back(node.axes[axis] + window.back() - 1);
  }
  if ((block[0].constant() >= 16 || taps == 1) && longest_stride <= 8) return false;
  while (!exact_div(product(block), vector_elements(builder.type(conv.input.value)))) block[0] += 1;
  const auto fold = [&](const View& view, const Dims& sizes, const Dims& pads) {
    Dims shape = view.shape;
    std::ranges::copy(sizes, shape.begin() + first);
    shape.back() = product(block);
    const ValueId folded = builder.map(builder.type(view.value), shape, [&](BodyBuilder& body, Dims at) {
      const Dims within = unflatten(at.back(), block);
      for (std::size_t axis = first; axis <= last; ++axis)
        at[axis] = at[axis] * conv.strides[axis - 1] + within[axis - first + 1] - pads[axis - 1];
      at.back() = within[0];
      return load_or_zero(body, view, at, first);
    });
    View overlapping{folded, shape, dense_strides(shape)};
    overlapping.shape[last] += 1 - window.back();
    overlapping.shape.back() *= window.back();
    return overlapping;
  };
  conv.input = fold(conv.input, folded_input, conv.pads);
  conv.weights = fold(conv.weights, window, Dims(last));
  std::fill(conv.strides.begin() + first - 1, conv.strides.end(), 1);
  std::fill(conv.pads.begin() + first - 1, conv.pads.end(), 0);
  return true;
}

void widen_groups(GraphBuilder& builder, Conv& conv, const Architecture& gpu) {
  const std::int64_t inputs = conv.weights.shape.back().constant(),
                     outputs = conv.weights.shape[0].constant() / conv.groups,
                     vector = vector_elements(builder.type(conv.input.value));
  // TMA takes as long for a short row as for one of 128 bytes, and may read on into the next group.
  const bool has_tma = gpu.tensor_cores == TensorCores::Hopper && conv.strides.size() <= 3 &&
                       builder.graph()[conv.weights.value].data;
  const auto is_aligned = [&](std::int64_t count) {
    return conv.groups % count == 0 && inputs * count % (has_tma ? vector : 16) == 0 &&
           outputs * count % 8 == 0;
  };
  std::int64_t joined = 0;
  for (std::int64_t count = 1; has_tma && inputs * count <= 8 * vector; ++count)
    joined = is_aligned(count) ? count : joined;
  if (joined == 0) {
    if (inputs % 16 == 0) return;
    joined = 1;
    while (joined < conv.groups && !(is_aligned(joined) && inputs * joined >= 32)) ++joined;
  }
  constexpr std::int64_t kWidestJoinedGroup = 256;  // beyond this the zeros cost too much memory
  if (joined == 1 || inputs * joined > kWidestJoinedGroup ||
      (has_tma && inputs > 8 * vector && is_aligned(1)))
    return;
  Dims shape = conv.weights.shape;
  shape.back() = inputs * joined;
  const ValueId wide = builder.map(builder.type(conv.weights.value), shape, [&](BodyBuilder& body, Dims at) {
    const Ref group = body.index(floor_mod(floor_div(at[0], outputs), joined));
    const Ref is_own = body.apply(Op::Equal, group, body.index(floor_div(at.back(), inputs)));
    at.back() = floor_mod(at.back(), inputs);
    const Ref weight = body.load_flat(conv.weights.value, conv.weights.offset_at(at));
    return body.select(is_own, weight, body.number(body.type_of(weight), 0));
  });
  conv.weights = builder.graph().view_of(wide);
  conv.groups /= joined;
}

bool gains_from_being_dense(const Workload& workload) {
  constexpr std::int64_t kMostChannels = 32, kMostTaps = 9;
  const Graph& graph = workload.graph;
  if (workload.gpu.tensor_cores != TensorCores::Hopper || workload.nodes.size() < 2 ||
      !is_depthwise(graph, workload.node()))
    return false;
  const PlanarConv conv = *PlanarConv::of(graph, workload.node());
  const DataType type = graph[conv.input.value].type;
  const auto next = PointwiseProduct::of(graph, workload.nodes[1]);
  return conv.groups <= kMostChannels && conv.groups % vector_elements(type) == 0 && size_of(type) <= 2 &&
         conv.window_y() * conv.window_x() <= kMostTaps && conv.strides == std::vector<std::int64_t>{1, 1} &&
         next && stores_as_read(workload.node(), next->input) && graph[next->input.value].type == type &&
         graph[next->weights.value].type == graph[conv.weights.value].type &&
         uses_tensor_cores(workload.alone(workload.nodes[1]));
}

}  // namespace tare::targets::cuda
