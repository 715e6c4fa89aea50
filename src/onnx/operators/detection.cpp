// Non-maximum suppression: a Sort of the scores, and a Suppress.
#include <cmath>
#include <limits>

#include "ir/routines/suppress.h"
#include "onnx/import/operator_table.h"
#include "onnx/operators/common/boxes.h"
#include "onnx/operators/common/compact.h"

namespace tare::onnx {
namespace {

using enum DataType;

ValueId scalar_input(Emitter& g, Call& c, std::size_t k, DataType type) {
  if (!c.has_input(k)) return g.from_dims(type, {}, {0});
  const ValueId value = type == Int64 ? c.integer_input(k) : c.float_input(k);
  if (product(g.shape(value)) != 1)
    invalid("input {} has shape {}, but must have one element", k, shape_text(g.shape(value)));
  return g.cast(g.reshaped(value, {}), type);
}

Outputs non_max_suppression(Emitter& g, Call& c) {
  const ValueId boxes = c.float_input(0), scores = c.float_input(1);
  c.require_rank(scores, 3, 3);
  const Dim batch = g.shape(scores)[0], classes = g.shape(scores)[1], count = g.shape(scores)[2];
  c.require_shape(boxes, {batch, count, 4});
  const ValueId limit = scalar_input(g, c, 2, Int64), overlap = scalar_input(g, c, 3, Float32);
  const ValueId least_score = scalar_input(g, c, 4, Float32);
  const bool is_centred = c.flag("center_point_box");
  if (c.has_input(3) && c.is_constant(3) && !(c.known_real(3) >= 0 && c.known_real(3) <= 1))
    invalid("iou_threshold is {}, but must lie in [0, 1]", c.known_real(3));
  Dim room = c.has_input(2) ? count : 0;
  if (c.has_input(2) && c.is_constant(2))
    room = min(count, std::clamp<std::int64_t>(c.known_dim(2).constant(), 0, count.highest()));
  if (batch * classes * room == 0) return g.from_dims(Int64, {0, 3}, {});

  const ValueId corners = g.compute(Float32, {batch, count, ir::Suppress::kBoxNumbers}, [&](const At& at) {
    const Box box = load_box(at, boxes, {at[0], at[1]});
    return with_label(at, is_centred ? corners_around_centre(box) : low_corner_first(box), at.index(0));
  });
  const ValueId order = order_candidates(g, scores, count, [&](const At& at, Expr score, const Dim&) {
    return c.has_input(4) ? score > at(least_score) : at.number(Bool, 1);
  });
  const ir::Suppress::Results found = ir::suppress(g, {corners, order, overlap, limit}, room);
  const Groups lists = join_groups(g, g.reshaped(found.counts, {batch * classes}), batch * classes * room);
  return g.compute(Int64, {lists.size, 3}, [&](const At& at) {
    const Dim list = lists.group_of(at, at[0]);
    const Expr end = at.load_flat(lists.ends, list), start = end - at.load_flat(found.counts, list);
    const Dim slot = (at.index(at[0]) - start).as_index(room);
    return pick(at, {at.index(floor_div(list, classes)), at.index(floor_mod(list, classes)),
                     at.load_flat(found.kept, list * room + slot)});
  });
}

// TensorRT's EfficientNMS plugin. All classes of an image share one list, and one limit.
class EfficientNms {
 public:
  EfficientNms(Emitter& g, Call& c)
      : g_(g),
        boxes_(c.float_input(0)),
        scores_(c.float_input(1)),
        most_(setting(c, "max_output_boxes", 100, 1, INT32_MAX)),
        background_(setting(c, "background_class", -1, -1, INT32_MAX)),
        is_centred_(setting(c, "box_coding", 0, 0, 1) == 1),
        takes_logits_(setting(c, "score_activation", 0, 0, 1) == 1),
        joins_classes_(setting(c, "class_agnostic", 0, 0, 1) == 1),
        least_score_(c.real("score_threshold", 0.5F)),
        overlap_(c.real("iou_threshold", 0.5F)) {
    c.choice("plugin_version", {"1"});
    c.require_rank(scores_, 3, 4);
    const Dims sizes = g.shape(scores_);
    batch_ = sizes[0], count_ = sizes[1], classes_ = sizes[2];
    if (sizes.size() == 4) c.require_shape(scores_, {batch_, count_, classes_, 1});
    if (product(sizes) == 0) invalid("it is given no scores");
    if (g.rank(boxes_) != 4) {
      c.require_shape(boxes_, {batch_, count_, 4});
      boxes_ = g.reshaped(boxes_, {batch_, count_, 1, 4});
    }
    c.require_shape(boxes_, {batch_, count_, g.shape(boxes_)[2] == 1 ? 1 : classes_, 4});
    if (c.has_input(2)) {
      anchors_ = c.float_input(2);
      c.require_rank(*anchors_, 3, 3);
      c.require_shape(*anchors_, {g.shape(*anchors_)[0] == 1 ? 1 : batch_, count_, 4});
    }
    scores_ = g.reshaped(scores_, {batch_, 1, count_ * classes_});
    if (takes_logits_) least_score_ = logit(least_score_);
  }

  Outputs run() const {
    constexpr std::int64_t kMostCandidates = 5000;  // the plugin looks at no more
    const Dim length = min(count_ * classes_, kMostCandidates);
    const ValueId best =
        order_candidates(g_, scores_, length, [&](const At& at, Expr score, const Dim& place) {
          const Expr is_background = equal(at.index(floor_mod(place, classes_)), at.index(background_));
          const Expr is_sure = score >= std::max<double>(least_score_, std::numeric_limits<float>::lowest());
          return is_sure & !is_background;
        });
    const auto candidate = [&](const At& at, const Dim& rank) {
      return at.load(best, {at[0], 0, rank}).as_index(count_ * classes_);
    };
    const ValueId boxes = g_.compute(Float32, {batch_, length, ir::Suppress::kBoxNumbers}, [&](const At& at) {
      const Dim place = candidate(at, at[1]);
      const Box box = low_corner_first(corners(at, place));
      return with_label(at, box, at.index(joins_classes_ ? 0 : floor_mod(place, classes_)));
    });
    const ValueId order = g_.compute(Int64, g_.shape(best), [&](const At& at) {
      const Expr rank = at.index(at[2]);
      return select(at(best) < 0, -1.0, rank);
    });
    // The plugin also drops a box whose overlap equals the threshold.
    const double below =
        std::nextafter(static_cast<float>(overlap_), -std::numeric_limits<float>::infinity());
    const ir::Suppress::Results found = ir::suppress(
        g_, {boxes, order, g_.from_reals(Float32, {}, {&below, 1}), g_.from_dims(Int64, {}, {most_})}, most_);

    // Beyond an image's count, every output is 0.
    const auto detected = [&](DataType type, const Dims& shape, const auto& formula) {
      return g_.compute(type, shape, [&](const At& at) {
        const Expr rank = at.load(found.kept, {at[0], 0, at[1]});
        const Expr value = formula(at, candidate(at, rank.as_index(length)));
        return select(rank < 0, 0.0, value);
      });
    };
    return {g_.cast(found.counts, Int32),
            detected(g_.type(boxes_), {batch_, most_, 4},
                     [&](const At& at, const Dim& place) { return pick(at, corners(at, place)); }),
            detected(g_.type(boxes_), {batch_, most_},
                     [&](const At& at, const Dim& place) {
                       const Expr score = at.load(scores_, {at[0], 0, place});
                       return takes_logits_ ? apply(Op::Sigmoid, score) : score;
                     }),
            detected(Int32, {batch_, most_},
                     [&](const At& at, const Dim& place) { return at.index(floor_mod(place, classes_)); })};
  }

 private:
  // Some exporters write a list of one.
  static std::int64_t setting(Call& c, std::string_view name, std::int64_t fallback, std::int64_t least,
                              std::int64_t most) {
    const Integers list =
        c.has<Integers>(name) ? c.required<Integers>(name) : Integers{c.integer(name, fallback)};
    if (list.size() != 1 || list[0] < least || list[0] > most)
      invalid("attribute '{}' must be one integer from {} to {}", name, least, most);
    return list[0];
  }

  static double logit(double chance) {
    if (chance <= 0) return -kInfinity;
    return chance >= 1 ? kInfinity : std::log(chance / (1 - chance));
  }

  // Of the box that goes with a place among the scores of image at[0].
  Box corners(const At& at, const Dim& place) const {
    const Dim number = floor_div(place, classes_);
    Box box =
        load_box(at, boxes_, {at[0], number, g_.shape(boxes_)[2] == 1 ? 0 : floor_mod(place, classes_)});
    if (anchors_)
      box = decoded(box, load_box(at, *anchors_, {g_.shape(*anchors_)[0] == 1 ? 0 : at[0], number}));
    return is_centred_ ? corners_around_centre(box) : box;
  }

  Box decoded(const Box& change, const Box& anchor) const {
    if (is_centred_) {
      return {change[0] * anchor[2] + anchor[0], change[1] * anchor[3] + anchor[1],
              anchor[2] * apply(Op::Exp, change[2]), anchor[3] * apply(Op::Exp, change[3])};
    }
    const Box a = low_corner_first(change), b = low_corner_first(anchor);
    return {a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]};
  }

  Emitter& g_;
  ValueId boxes_, scores_;
  std::optional<ValueId> anchors_;
  Dim batch_, count_, classes_;
  std::int64_t most_, background_;
  bool is_centred_, takes_logits_, joins_classes_;
  double least_score_, overlap_;
};

Outputs efficient_nms(Emitter& g, Call& c) { return EfficientNms(g, c).run(); }

}  // namespace

Operators detection_operators() {
  static constexpr Operator kOperators[] = {
      {"EfficientNMS_TRT", 1, efficient_nms,
       "TensorRT's plugin, in any domain. It looks at each image's best 5,000 scores"},
      {"NonMaxSuppression", 10, non_max_suppression, "Sized by data"},
  };
  return kOperators;
}

}  // namespace tare::onnx
