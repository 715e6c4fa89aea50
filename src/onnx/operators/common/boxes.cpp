#include "onnx/operators/common/boxes.h"

#include "ir/routines/sort.h"

namespace tare::onnx {

Box load_box(const At& at, ValueId boxes, const Dims& position) {
  Box box;
  box.reserve(4);
  for (int k = 0; k < 4; ++k) box.push_back(at.load(boxes, joined(position, {k})).to(DataType::Float32));
  return box;
}

Box low_corner_first(const Box& box) {
  return {minimum(box[0], box[2]), minimum(box[1], box[3]), maximum(box[0], box[2]), maximum(box[1], box[3])};
}

Box corners_around_centre(const Box& box) {
  return {box[0] - box[2] * 0.5, box[1] - box[3] * 0.5, box[0] + box[2] * 0.5, box[1] + box[3] * 0.5};
}

Expr pick(const At& at, const std::vector<Expr>& elements) {
  Expr picked = elements.back();
  for (auto k = std::ssize(elements) - 1; k-- > 0;)
    picked = select(at.less(at.position().back(), k + 1), elements[k], picked);
  return picked;
}

Expr with_label(const At& at, Box corners, Expr label) {
  corners.push_back(label.to(DataType::Float32));
  return pick(at, corners);
}

ValueId order_candidates(
    Emitter& g, ValueId scores, const Dim& count,
    const std::function<Expr(const At& at, Expr score, const Dim& place)>& is_candidate) {
  Dims shape = g.shape(scores);
  const ValueId keys = g.compute(DataType::Float32, shape, [&](const At& at) {
    const Expr score = at(scores).to(DataType::Float32);
    return select(is_candidate(at, score, at.position().back()), score, -kInfinity);
  });
  const ValueId sorted = ir::sort(g, keys, count, true);
  const Dim length = std::exchange(shape.back(), count);
  return g.compute(DataType::Int64, shape, [&](const At& at) {
    const Expr number = at(sorted);
    const Dim place = number.as_index(length);
    // From the keys, since the scores may be stored with less precision than the keys were computed with.
    return select(is_candidate(at, at.load(keys, at.with(shape.size() - 1, place)), place), number, -1.0);
  });
}

}  // namespace tare::onnx
