// Operators that pool over regions of an image.
#include "ir/routines/read_size.h"
#include "onnx/import/checks.h"
#include "onnx/import/operator_table.h"
#include "onnx/operators/common/interpolation.h"

namespace tare::onnx {
namespace {

Dims image_sizes(Emitter& g, Call& c, ValueId image) {
  c.require_rank(image, 4, 4);
  if (g.shape(image)[0] == 0) invalid("it samples an empty batch");
  Dims sizes = part(g.shape(image), 2);
  if (product(sizes) == 0) invalid("it samples an image with no positions");
  return sizes;
}

// The largest that `count` is for any region, within [1, bound]. The run stops to read it.
Dim largest_count(Emitter& g, const Dim& regions, const Dim& bound, const Formula& count) {
  constexpr std::int64_t kUsualCount = 4;
  const ValueId extra = g.combine(Op::ReduceMax, DataType::Int64, {}, {regions},
                                  [&](const At& at) { return count(at).to(DataType::Int64); });
  const ValueId bounded = g.compute(DataType::Int64, {}, [&](const At& at) {
    const Expr most = at(extra);
    return clamp(most, 1.0, at.index(bound)) - 1;
  });
  return ir::read_size(g, bounded, bound - 1, kUsualCount - 1) + 1;
}

class RoiAlign {
 public:
  RoiAlign(Emitter& g, Call& c)
      : g_(g),
        x_(c.float_input(0)),
        rois_(c.input_of(1, g.type(x_))),
        images_(c.integer_input(2)),
        sizes_(image_sizes(g, c, x_)),
        bins_{c.positive("output_height", 1), c.positive("output_width", 1)},
        ratio_(c.integer("sampling_ratio", 0) > 0 ? c.positive("sampling_ratio") : 0),
        scale_(c.real("spatial_scale", 1)),
        averages_(c.choice("mode", {"avg", "max"}) == "avg"),
        is_centered_(c.opset() >= 16 && c.choice("coordinate_transformation_mode",
                                                 {"half_pixel", "output_half_pixel"}) == "half_pixel") {
    c.require_rank(images_, 1, 1);
    c.require_shape(rois_, {g.shape(images_)[0], 4});
    check_elements(g, c, "the batch index", images_, 0, g.shape(x_)[0] - 1);
  }

  ValueId pool() {
    const Dims shape{g_.shape(rois_)[0], g_.shape(x_)[1], bins_[0], bins_[1]};
    Dims window{ratio_, ratio_};
    if (ratio_ == 0 && product(shape) != 0) {
      grids_ = g_.compute(DataType::Int64, {shape[0], 2}, [&](const At& at) {
        const Expr rows = span(at, 0).length / bins_[0], columns = span(at, 1).length / bins_[1];
        return maximum(apply(Op::Ceil, select(at.less(at[1], 1), rows, columns)), 0.0);
      });
      // Samples are more than half a pixel apart, so no more than this lie in the image or next to it.
      for (const int axis : {0, 1}) {
        window[axis] = largest_count(g_, shape[0], sizes_[axis] * 2 + 8, [&](const At& at) {
          return at.load(grids_, {at[0], axis});
        });
      }
    }
    return g_.combine(averages_ ? Op::ReduceSum : Op::ReduceMax, g_.type(x_), shape, window,
                      [&](const At& at) { return sample(at); });
  }

 private:
  struct Span {
    Expr start, length;
  };

  Span span(const At& at, int axis) const {
    const double shift = is_centered_ ? 0.5 : 0;
    const Expr start = at.load(rois_, {at[0], 1 - axis}) * scale_ - shift;
    const Expr length = at.load(rois_, {at[0], 3 - axis}) * scale_ - shift - start;
    return {start, is_centered_ ? length : maximum(length, 1.0)};
  }

  // The samples along one axis of a bin.
  Expr grid(const At& at, int axis) const {
    return (ratio_ > 0 ? at.index(ratio_) : at.load(grids_, {at[0], axis})).to(g_.type(x_));
  }

  Taps taps(const At& at, int axis) const {
    const auto [start, length] = span(at, axis);
    const Expr count = grid(at, axis), bin = length / bins_[axis], step = bin / maximum(count, 1.0);
    const Expr origin = start + at.index(at[2 + axis]).to(bin.type()) * bin;
    Expr number = at.index(at[4 + axis]).to(bin.type()), exists = at.number(DataType::Bool, 1);
    if (ratio_ == 0) {
      // The window skips all but the last few of the samples that lie before the image, which are zeros.
      const Expr skipped = apply(Op::Floor, (-1 - origin) / maximum(step, 0.5)) - 2;
      number = number + maximum(minimum(skipped, count - 1), 0.0);
      // A maximum takes its last sample again, where a sum takes nothing.
      exists = averages_ ? number < count : count > 0;
      number = minimum(number, count - 1);
    }
    const Expr coordinate = origin + (number + 0.5) * step, last = at.index(sizes_[axis] - 1).to(bin.type());
    const Expr is_after_start = exists & (coordinate >= -1);
    const Expr is_inside = is_after_start & (coordinate <= last + 1);
    Taps around = taps_around(at, clamp(coordinate, 0.0, last), 2, sizes_[axis], Border::Clamp);
    for (Tap& tap : around) tap.is_inside = is_inside;
    return around;
  }

  Expr sample(const At& at) const {
    const Dim image = at.load(images_, {at[0]}).to(DataType::Int64).as_index(g_.shape(x_)[0]);
    const std::vector<Expr> corners = weighted_elements(at, x_, {image, at[1]}, {taps(at, 0), taps(at, 1)});
    if (!averages_) return fold(Op::Max, corners);
    const Expr sum = fold(Op::Add, corners), rows = grid(at, 0);
    return sum / maximum(rows * grid(at, 1), 1.0);
  }

  Emitter& g_;
  ValueId x_, rois_, images_;
  Dims sizes_;
  Integers bins_;
  std::int64_t ratio_;  // 0 if each region has its own, in grids_
  double scale_;
  bool averages_, is_centered_;
  ValueId grids_ = ir::kNoValue;
};

Outputs roi_align(Emitter& g, Call& c) { return RoiAlign(g, c).pool(); }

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
