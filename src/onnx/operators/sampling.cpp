// Operators that sample an image at coordinates that come from data.
#include "ir/core/indexing.h"
#include "onnx/import/operator_table.h"
#include "onnx/operators/common/interpolation.h"
#include "onnx/operators/common/window.h"

namespace tare::onnx {
namespace {

// Each axis multiplies the loads for one element, so there are at most three.
Dims sampled_sizes(Emitter& g, Call& c, ValueId image) {
  c.require_rank(image, 3);
  Dims sizes = part(g.shape(image), 2);
  if (sizes.size() > 3) unsupported("it samples {} spatial axes; at most 3 are supported", sizes.size());
  if (product(sizes) == 0) invalid("it samples an image with no positions");
  return sizes;
}

// `count` is the number of taps along an axis.
ValueId sample_grid(Emitter& g, Call& c, int count, std::string_view padding) {
  const ValueId x = c.numeric_input(0), grid = c.float_input(1);
  const Dims sizes = sampled_sizes(g, c, x), points = part(g.shape(grid), 1, g.rank(x) - 1);
  c.require_rank(grid, g.rank(x), g.rank(x));
  c.require_shape(grid, joined(joined({g.shape(x)[0]}, points), {std::ssize(sizes)}));
  const bool aligns_corners = c.flag("align_corners");
  const Border mirror = aligns_corners ? Border::MirrorAtCenters : Border::MirrorAtEdges;
  const Border border = padding == "zeros" ? Border::Zeros : (padding == "border" ? Border::Clamp : mirror);
  const DataType working = is_float(g.type(x)) ? compute_type(g.type(x)) : DataType::Float64;

  return g.compute(g.type(x), joined(part(g.shape(x), 0, 2), points), [&](const At& at) {
    std::vector<Taps> axes;
    for (std::int64_t axis = 0; axis < std::ssize(sizes); ++axis) {
      // The grid lists the last axis first.
      const Dims entry = joined(joined({at[0]}, part(at.position(), 2)), {std::ssize(sizes) - 1 - axis});
      const Expr unit = (at.load(grid, entry).to(working) + 1) * 0.5,
                 size = at.index(sizes[axis]).to(working);
      axes.push_back(taps_around(at, aligns_corners ? unit * (size - 1) : unit * size - 0.5, count,
                                 sizes[axis], border));
    }
    return blend(at, x, {at[0], at[1]}, axes);
  });
}

Outputs grid_sample(Emitter& g, Call& c) {
  const std::string_view mode = c.choice("mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"});
  const int count = mode == "nearest" ? 1 : (mode.ends_with("linear") ? 2 : 4);
  return sample_grid(g, c, count, c.choice("padding_mode", {"zeros", "border", "reflection"}));
}

// Its attributes hold PyTorch's numbers for the modes.
Outputs grid_sampler(Emitter& g, Call& c) {
  constexpr int kCounts[] = {2, 1, 4};
  constexpr std::string_view kPaddings[] = {"zeros", "border", "reflection"};
  const auto number = [&](std::string_view name) {
    const std::int64_t value = c.integer(name, 0);
    if (value < 0 || value > 2) invalid("attribute '{}' is {}, but must be 0, 1 or 2", name, value);
    return value;
  };
  const int count = kCounts[number("interpolation_mode")];
  return sample_grid(g, c, count, kPaddings[number("padding_mode")]);
}

Outputs affine_grid(Emitter& g, Call& c) {
  const ValueId theta = c.float_input(0);
  const Dims image = c.sizes(1), sizes = part(image, 2);
  const std::int64_t rank = std::ssize(sizes);
  if (rank != 2 && rank != 3) invalid("its size has {} entries, but needs 4 or 5", image.size());
  c.require_shape(theta, {image[0], rank, rank + 1});
  const bool aligns_corners = c.flag("align_corners");
  return g.compute(g.type(theta), joined(joined({image[0]}, sizes), {rank}), [&](const At& at) {
    const Dim& row = at.position().back();
    Expr sum = at.load(theta, {at[0], row, rank});
    for (std::int64_t axis = 0; axis < rank; ++axis) {
      const Dim span = aligns_corners ? max(sizes[axis] - 1, 1) : sizes[axis];
      const Expr steps = at.index(at[1 + axis] * 2 + 1 - sizes[axis]).to(sum.type());
      const Expr coordinate = steps / at.index(span).to(sum.type());
      sum = sum + coordinate * at.load(theta, {at[0], row, rank - 1 - axis});
    }
    return sum;
  });
}

// Samples each tap into a channel of its own, which leaves a convolution with a window of one.
Outputs deform_conv(Emitter& g, Call& c) {
  const DataType type = g.type(c.float_input(0));
  const ValueId x = c.input(0), weights = c.input_of(1, type), offsets = c.input_of(2, type);
  const Dims sizes = sampled_sizes(g, c, x), filter = g.shape(weights), kernel = part(filter, 2);
  c.require_rank(weights, g.rank(x), g.rank(x));
  const Window window = read_window(c, kernel_of(c, filter), sizes);
  const std::int64_t rank = std::ssize(sizes), offset_groups = c.positive("offset_group", 1);
  const Dim batch = g.shape(x)[0], channels = g.shape(x)[1], taps = product(kernel);
  const Dim sharing = g.divide_evenly(channels, offset_groups);
  c.require_shape(offsets, joined({batch, taps * offset_groups * rank}, window.output));
  if (c.has_input(4))
    c.require_shape(c.input_of(4, type), joined({batch, taps * offset_groups}, window.output));

  const ValueId columns = g.compute(type, joined({batch, channels, taps}, window.output), [&](const At& at) {
    const Dims point = part(at.position(), 3), regular = window.source(point, ir::unflatten(at[2], kernel));
    const Dim tap = floor_div(at[1], sharing) * taps + at[2];
    std::vector<Taps> axes;
    for (std::int64_t axis = 0; axis < rank; ++axis) {
      const Expr shift = at.load(offsets, joined({at[0], tap * rank + axis}, point));
      axes.push_back(
          taps_around(at, at.index(regular[axis]).to(type) + shift, 2, sizes[axis], Border::Zeros));
    }
    const Expr value = blend(at, x, {at[0], at[1]}, axes);
    return c.has_input(4) ? value * at.load(c.input(4), joined({at[0], tap}, point)) : value;
  });
  const ValueId stacked = g.reshaped(columns, joined({batch, channels * taps}, window.output));
  const ValueId flat = g.reshaped(weights, joined({filter[0], filter[1] * taps}, Dims(rank, 1)));
  const ir::ConvGeometry pointwise{c.positive("group", 1), Integers(rank, 1), Integers(rank, 1), Dims(rank),
                                   Dims(rank)};
  return add_bias(g, c, g.conv(stacked, flat, pointwise), 3);
}

}  // namespace

Operators sampling_operators() {
  static constexpr Operator kOperators[] = {
      {"AffineGrid", 20, affine_grid},
      {"DeformConv", 19, deform_conv, "Up to 3 spatial axes"},
      {"GridSample", 16, grid_sample, "Up to 3 spatial axes"},
      {"mmcv.grid_sampler", 0, grid_sampler, "As GridSample"},
      {"mmdeploy.grid_sampler", 0, grid_sampler, "As GridSample"},
  };
  return kOperators;
}

}  // namespace tare::onnx
