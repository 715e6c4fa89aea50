#include "targets/cuda/codegen/tensor_maps.h"

#include "base/text.h"
#include "ir/core/indexing.h"
#include "targets/cuda/codegen/operands.h"

namespace tare::targets::cuda {
namespace {

bool moves(const ir::View& view, std::size_t axis) {
  return view.shape[axis] != 1 && view.strides[axis] != 0;
}

// An axis of one element still needs a stride that the driver accepts.
Dim stride_bytes(const ir::View& view, std::size_t axis, std::int64_t element_bytes) {
  return moves(view, axis) ? view.strides[axis] * element_bytes : 16;
}

// A dimension of a tensor map that counts matrices, and its coordinate.
struct BatchAxis {
  Dim extent, stride, coordinate;
};

constexpr std::size_t kMostBatchAxes = 3;

// Innermost first. Neighbours that lie evenly in memory are joined, while there are too many.
std::vector<BatchAxis> batch_axes_of(const ir::View& view) {
  const auto shape = std::span(view.shape).first(view.shape.size() - 2);
  const Dims position = ir::unflatten(Dim::variable(0, product(shape)), shape);
  std::vector<BatchAxis> axes;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    if (moves(view, axis)) axes.push_back({shape[axis], view.strides[axis], position[axis]});
  }
  for (std::size_t k = axes.size(); k-- > 1 && axes.size() > kMostBatchAxes;) {
    BatchAxis& inner = axes[k - 1];
    if (axes[k].stride != inner.stride * inner.extent) continue;
    inner = {inner.extent * axes[k].extent, inner.stride,
             axes[k].coordinate * inner.extent + inner.coordinate};
    axes.erase(axes.begin() + k);
  }
  return axes;
}

// How far the last window's start lies beyond the last pixel, if that is the same at every size.
std::optional<std::int64_t> upper_corner(const Dim& input, const Dim& output, std::int64_t stride,
                                         std::int64_t pad) {
  const std::int64_t tightest = (output.typical() - 1) * stride - pad - (input.typical() - 1);
  for (std::int64_t corner = tightest; corner < tightest + stride; ++corner) {
    if (floor_div(input - 1 + corner + pad, stride) + 1 == output) return corner;
  }
  return std::nullopt;
}

}  // namespace

bool tma_can_read(const ir::Graph& graph, const ir::View& view) {
  const std::size_t last = view.shape.size() - 1;
  for (std::size_t axis = 0; axis < last; ++axis) {
    if (view.shape[axis].highest() > INT32_MAX / 2) return false;
    if (!moves(view, axis)) continue;
    if (view.strides[axis].lowest() <= 0) return false;
  }
  return batch_axes_of(view).size() <= kMostBatchAxes &&
         (view.shape[last - 1] == 1 || moves(view, last - 1)) && has_aligned_rows(graph, view);
}

bool tma_can_read_transposed(const ir::Graph& graph, const ir::View& view) {
  return is_half(graph[view.value].type) && view.shape.back().highest() <= INT32_MAX / 2 &&
         tma_can_read(graph, transposed(view));
}

Argument tile_map(KernelWriter& writer, std::string_view name, const ir::View& view, int rows, int columns) {
  const std::size_t row_axis = view.shape.size() - 2;
  const std::int64_t element_bytes = size_of(writer.graph()[view.value].type);
  TensorMap map{{view.shape.back(), view.shape[row_axis]}, {stride_bytes(view, row_axis, element_bytes)}};
  std::vector<std::string> coordinates;
  for (const BatchAxis& axis : batch_axes_of(view)) {
    map.extents.push_back(axis.extent);
    map.strides.push_back(axis.stride * element_bytes);
    coordinates.push_back(fmt::format("int({})", writer.index(axis.coordinate, [](int) { return "batch"; })));
  }
  writer.member(fmt::format("TARE_INLINE Matrix<{}> matrix_{}(Index batch) const {{ return {{{{{}}}}}; }}",
                            coordinates.size(), name, join(coordinates, ", ")));
  map.box = map.element_strides = std::vector<std::uint32_t>(map.extents.size(), 1);
  map.box[0] = columns;
  map.box[1] = rows;
  map.swizzle_bytes = columns * element_bytes;
  return {view.value, view.offset * element_bytes, map};
}

std::optional<Argument> window_map(const ir::Graph& graph, const ir::Conv& conv, const Dims& outputs,
                                   int pixels, int channels) {
  const ir::View& input = conv.input;
  if (!tma_can_read(graph, input)) return std::nullopt;
  const std::int64_t element_bytes = size_of(graph[input.value].type);
  TensorMap map{.extents = {input.shape.back()},
                .box = {static_cast<std::uint32_t>(channels), static_cast<std::uint32_t>(pixels)},
                .element_strides = {1},
                .swizzle_bytes = static_cast<std::uint32_t>(channels * element_bytes)};
  for (std::size_t axis = outputs.size() + 1; axis-- > 0;) {
    if (input.shape[axis] != 1 && !moves(input, axis)) return std::nullopt;
    map.extents.push_back(input.shape[axis]);
    map.strides.push_back(stride_bytes(input, axis, element_bytes));
  }
  // The axes share 16 bits for each corner, and as many for the tap.
  const std::int64_t span = 1 << 16 / outputs.size();
  for (std::size_t i = outputs.size(); i-- > 0;) {
    if (!conv.pads[i].is_constant()) return std::nullopt;
    const std::int64_t stride = conv.strides[i], pad = conv.pads[i].constant();
    const auto upper = upper_corner(input.shape[i + 1], outputs[i], stride, pad);
    const std::int64_t reach = (conv.weights.shape[i + 1].constant() - 1) * conv.dilations[i];
    if (!upper || stride > 8 || std::abs(pad) >= span / 2 || std::abs(*upper) >= span / 2 || reach >= span)
      return std::nullopt;
    map.element_strides.push_back(stride);
    map.lower_corner.push_back(static_cast<std::int32_t>(-pad));
    map.upper_corner.push_back(static_cast<std::int32_t>(*upper));
  }
  map.element_strides.push_back(1);
  return Argument{input.value, input.offset * element_bytes, map};
}

Argument patch_map(const ir::Graph& graph, const PlanarConv& conv, std::int64_t height, std::int64_t width,
                   int channels) {
  Argument argument = *window_map(graph, conv, conv.output_sizes(), 1, channels);
  TensorMap& map = *argument.map;
  map.box = {map.box[0], static_cast<std::uint32_t>(width), static_cast<std::uint32_t>(height), 1};
  map.lower_corner = map.upper_corner = {};
  return argument;
}

Argument packed_weights_map(KernelWriter& writer, std::string_view name, const ir::View& weights,
                            std::int64_t groups, int rows, int tile_k, int vector_size, OperandForm form) {
  const std::int64_t depth = round_up(weights.shape.back().constant(), tile_k);
  const Dims shape{groups, round_up(weights.shape[0].constant() / groups, kColumnGroup),
                   product(std::span(weights.shape).subspan(1, weights.shape.size() - 2)) * depth};
  Argument argument = tile_map(writer, name, {weights.value, shape, ir::dense_strides(shape)}, rows, tile_k);
  argument.pack = [=, &graph = writer.graph()] {
    return pack_weights(graph, weights, groups, depth, vector_size, form);
  };
  return argument;
}

}  // namespace tare::targets::cuda
