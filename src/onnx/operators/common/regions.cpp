#include "onnx/operators/common/regions.h"

#include "ir/routines/read_size.h"
#include "onnx/import/checks.h"
#include "onnx/operators/common/interpolation.h"

namespace tare::onnx {
namespace {

class RoiAlign {
 public:
  RoiAlign(Emitter& g, Call& c, ValueId x, ValueId rois, ValueId images, const RoiSampling& how)
      : g_(g),
        x_(x),
        rois_(rois),
        images_(images),
        sizes_(image_sizes(g, c, x_)),
        bins_(how.bins),
        ratio_(how.ratio),
        scale_(how.scale),
        pooling_(how.pooling),
        is_centered_(how.is_centered) {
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
    return g_.combine(averages() ? Op::ReduceSum : Op::ReduceMax, g_.type(x_), shape, window,
                      [&](const At& at) { return sample(at); });
  }

 private:
  struct Span {
    Expr start, length;
  };

  bool averages() const { return pooling_ == RoiPooling::Average; }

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
      exists = averages() ? number < count : count > 0;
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
    if (!averages()) return fold(pooling_ == RoiPooling::LargestCorner ? Op::Max : Op::Add, corners);
    const Expr sum = fold(Op::Add, corners), rows = grid(at, 0);
    return sum / maximum(rows * grid(at, 1), 1.0);
  }

  Emitter& g_;
  ValueId x_, rois_, images_;
  Dims sizes_;
  Integers bins_;
  std::int64_t ratio_;  // 0 if each region has its own, in grids_
  double scale_;
  RoiPooling pooling_;
  bool is_centered_;
  ValueId grids_ = ir::kNoValue;
};

}  // namespace

Dims image_sizes(Emitter& g, Call& c, ValueId image) {
  c.require_rank(image, 4, 4);
  if (g.shape(image)[0] == 0) invalid("it samples an empty batch");
  Dims sizes = part(g.shape(image), 2);
  if (product(sizes) == 0) invalid("it samples an image with no positions");
  return sizes;
}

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

ValueId align_regions(Emitter& g, Call& c, ValueId x, ValueId rois, ValueId images, const RoiSampling& how) {
  return RoiAlign(g, c, x, rois, images, how).pool();
}

}  // namespace tare::onnx
