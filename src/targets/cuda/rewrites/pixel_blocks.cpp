#include "targets/cuda/rewrites/pixel_blocks.h"

#include <algorithm>

#include "ir/core/indexing.h"
#include "ir/eval/evaluate.h"
#include "targets/cuda/families/planar_conv.h"

namespace tare::targets::cuda {
namespace {

using namespace ir;

// What one row of the product loads. Thin channels are padded until a block's are whole vectors.
std::int64_t depth_of(const PlanarConv& conv, std::int64_t y, std::int64_t x) {
  return (conv.window_y() + y - 1) * (conv.window_x() + x - 1) * round_up(conv.group_channels() * y * x, 8) /
         (y * x);
}

// For each pixel. Loading a row costs as much as 180 further columns do.
double cost_of_block(const PlanarConv& conv, std::int64_t y, std::int64_t x) {
  return static_cast<double>(depth_of(conv, y, x) * (180 + round_up(conv.outputs() * y * x, 32))) / (y * x);
}

}  // namespace

std::optional<PixelBlock> choose_pixel_block(const Graph& graph, const Node& node, const Architecture& gpu) {
  constexpr std::int64_t kLeastDepth = 256, kMostColumns = 128;
  const std::int64_t least_rows = 64 * gpu.multiprocessors;
  const std::vector<std::int64_t> ones{1, 1};
  const auto conv = PlanarConv::of(graph, node);
  if (!conv || conv->groups != 1 || conv->strides != ones || conv->dilations != ones ||
      depth_of(*conv, 1, 1) < kLeastDepth)
    return std::nullopt;
  const std::int64_t pixels = (node.axes[0] * conv->output_height * conv->output_width).typical();
  std::optional<PixelBlock> best;
  double least = cost_of_block(*conv, 1, 1) / 2;
  for (const std::int64_t y : {1, 2, 4}) {
    for (const std::int64_t x : {1, 2, 4, 8}) {
      if (!exact_div(conv->output_height, y) || !exact_div(conv->output_width, x) ||
          pixels < least_rows * y * x || conv->outputs() * y * x > kMostColumns ||
          cost_of_block(*conv, y, x) >= least)
        continue;
      least = cost_of_block(*conv, y, x);
      best = node.as<Conv>()->strides.size() == 1 ? PixelBlock{x} : PixelBlock{y, x};
    }
  }
  return best;
}

void join_pixels(GraphBuilder& builder, Node& node, const PixelBlock& block) {
  Conv& conv = *node.as<Conv>();
  const std::size_t rank = node.axes.size();
  const Dims pixels(block.begin(), block.end());
  const Dim outputs = node.axes.back();
  // Gives (pixel in the block..., output channel). Neighbouring columns are neighbours in the result.
  const auto stored = as_affine(node.body.stores[0].offset, rank);
  const bool stores_planes = stored && stored->strides[rank - 2] == 1;
  const auto split = [&](const Dim& column) {
    const Dims parts =
        unflatten(column, stores_planes ? Dims{outputs, product(pixels)} : Dims{product(pixels), outputs});
    Dims place = unflatten(parts[stores_planes ? 1 : 0], pixels);
    place.push_back(parts[stores_planes ? 0 : 1]);
    return place;
  };

  Dims shape = conv.weights.shape, axes = node.axes;
  shape[0] = axes.back() = outputs * product(pixels);
  for (std::size_t axis = 1; axis + 1 < rank; ++axis) {
    shape[axis] += block[axis - 1] - 1;
    axes[axis] = floor_div(axes[axis], block[axis - 1]);
  }
  const View narrow = conv.weights;
  const ValueId wide = builder.map(builder.type(narrow.value), shape, [&](BodyBuilder& body, Dims at) {
    const Dims place = split(at[0]);
    at[0] = place.back();
    Ref is_inside = body.number(DataType::Bool, 1);
    for (std::size_t axis = 1; axis + 1 < rank; ++axis) {
      const Dim tap = at[axis] - place[axis - 1];
      is_inside = body.apply(Op::And, is_inside, body.index_less(-1, tap));
      is_inside = body.apply(Op::And, is_inside, body.index_less(tap, narrow.shape[axis]));
      at[axis] = max(min(tap, narrow.shape[axis] - 1), 0);
    }
    const Ref weight = body.load_flat(narrow.value, narrow.offset_at(at));
    return body.select(is_inside, weight, body.number(body.type_of(weight), 0));
  });
  // Later rewrites take only constant weights.
  Graph& graph = builder.graph();
  graph.values[wide].data = evaluate_constants(graph, graph.nodes.back())[0];
  graph.nodes.pop_back();
  conv.weights = graph.view_of(wide);
  conv.strides = block;

  Dims position = axis_variables(axes);
  const Dims place = split(position.back());
  for (std::size_t axis = 1; axis + 1 < rank; ++axis)
    position[axis] = position[axis] * block[axis - 1] + place[axis - 1];
  position.back() = place.back();
  BodyBuilder body(graph);
  body.append_with_stores(node.body, position);
  node.body = body.finish();
  node.axes = axes;
}

}  // namespace tare::targets::cuda
