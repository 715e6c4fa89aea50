// Operators that pool over regions of an image.
#include "onnx/import/checks.h"
#include "onnx/import/operator_table.h"
#include "onnx/operators/common/regions.h"

namespace tare::onnx {
namespace {

Outputs roi_align(Emitter& g, Call& c) {
  const ValueId x = c.float_input(0), rois = c.input_of(1, g.type(x));
  const RoiSampling how{
      .bins = {c.positive("output_height", 1), c.positive("output_width", 1)},
      .ratio = c.integer("sampling_ratio", 0) > 0 ? c.positive("sampling_ratio") : 0,
      .scale = c.real("spatial_scale", 1),
      .pooling = c.choice("mode", {"avg", "max"}) == "avg" ? RoiPooling::Average : RoiPooling::LargestCorner,
      .is_centered = c.opset() >= 16 && c.choice("coordinate_transformation_mode",
                                                 {"half_pixel", "output_half_pixel"}) == "half_pixel"};
  return align_regions(g, c, x, rois, c.integer_input(2), how);
}

Outputs max_roi_pool(Emitter& g, Call& c) {
  const ValueId x = c.float_input(0), rois = c.input_of(1, g.type(x));
  const Dims sizes = image_sizes(g, c, x);
  c.require_rank(rois, 2, 2);
  const Dim regions = g.shape(rois)[0];
  c.require_shape(rois, {regions, 5});
  const Integers bins = c.required<Integers>("pooled_shape");
  if (bins.size() != 2 || bins[0] < 1 || bins[1] < 1) invalid("pooled_shape must be two positive sizes");
  const double scale = c.real("spatial_scale", 1);

  // (region, bin, 2): each bin's first pixel along an axis, and its number of pixels.
  const auto ranges_along = [&](int axis) {
    return g.compute(DataType::Int64, {regions, bins[axis], 2}, [&](const At& at) {
      const auto pixel = [&](int entry) {
        const Expr exact = at.load(rois, {at[0], entry}) * scale;
        const Expr rounded = apply(Op::Floor, apply(Op::Abs, exact) + 0.5);
        return select(exact < 0, -rounded, rounded);
      };
      const Expr start = pixel(2 - axis), bin = maximum(pixel(4 - axis) - start + 1, 1.0) / bins[axis];
      const Expr number = at.index(at[1]).to(bin.type()), size = at.index(sizes[axis]).to(bin.type());
      const Expr first = clamp(apply(Op::Floor, number * bin) + start, 0.0, size);
      const Expr end = clamp(apply(Op::Ceil, (number + 1) * bin) + start, 0.0, size);
      return select(at.less(at[2], 1), first, end - first);
    });
  };
  const ValueId ranges[] = {ranges_along(0), ranges_along(1)};
  Dims window;
  for (const int axis : {0, 1}) {
    window.push_back(largest_count(g, regions * bins[axis], sizes[axis],
                                   [&](const At& at) { return at.load_flat(ranges[axis], at[0] * 2 + 1); }));
  }
  return g.combine(
      Op::ReduceMax, g.type(x), {regions, g.shape(x)[1], bins[0], bins[1]}, window, [&](const At& at) {
        const Expr image = at.load(rois, {at[0], 0}).to(DataType::Int64);
        check_range(c, "the batch index", image, 0, g.shape(x)[0] - 1);
        Dims source{image.as_index(g.shape(x)[0]), at[1]};
        Expr has_pixels = at.number(DataType::Bool, 1);
        for (const int axis : {0, 1}) {
          const Expr first = at.load(ranges[axis], {at[0], at[2 + axis], 0});
          const Expr last = at.load(ranges[axis], {at[0], at[2 + axis], 1}) - 1;
          has_pixels = has_pixels & (last >= 0);
          source.push_back((first + minimum(at.index(at[4 + axis]), last)).as_index(sizes[axis]));
        }
        return select(has_pixels, at.load(x, source), 0.0);
      });
}

}  // namespace

Operators region_operators() {
  static constexpr Operator kOperators[] = {
      {"MaxRoiPool", 1, max_roi_pool, "The run stops to read the largest bin's size"},
      {"RoiAlign", 10, roi_align, "With sampling_ratio=0, the run stops to read the largest bin's size"},
  };
  return kOperators;
}

}  // namespace tare::onnx
