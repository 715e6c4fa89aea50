#include "passes/quantization/zero_points.h"

#include "ir/core/indexing.h"

namespace tare::passes {
namespace {

using namespace ir;

ValueId add_sum(GraphBuilder& builder, const Dims& shape, const Dims& window, const ElementFunction& term) {
  const ValueId sum = builder.reduce(Op::ReduceSum, DataType::Float32, shape, window, term);
  builder.graph().values[sum].is_pinned = true;
  return sum;
}

Ref code_at(BodyBuilder& body, const View& view, const Dims& position) {
  return body.convert(body.load_flat(view.value, view.offset_at(position)), DataType::Float32);
}

// `depth` is the view's axis that is summed. Matrices that the view repeats are summed once.
Parameter sum_matrices(GraphBuilder& builder, const Node& product, const View& view, std::size_t depth,
                       const ZeroPoint& zero) {
  Dims shape = product.axes, position = axis_variables(shape);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (axis == depth || (view.strides[axis] == 0 && !zero)) shape[axis] = 1, position[axis] = 0;
  }
  const ValueId sums = add_sum(builder, shape, {view.shape[depth]}, [&](BodyBuilder& body, Dims at) {
    const Dim k = at.back();
    at.pop_back();
    const Ref center = zero ? zero(body, at) : body.number(DataType::Float32, 0);
    at[depth] = k;
    return body.apply(Op::Sub, code_at(body, view, at), center);
  });
  return {.source = sums, .index = flatten(position, shape)};
}

}  // namespace

// Along each axis, a window has some taps before the image and some after it. Few such pairs of counts occur,
// so a table has the sums for each.
Parameter sum_second_operand(GraphBuilder& builder, const Node& product) {
  if (const auto* matmul = product.as<Matmul>())
    return sum_matrices(builder, product, matmul->b, product.axes.size() - 2, {});
  const Conv& conv = *product.as<Conv>();
  const Dims taps(conv.weights.shape.begin(), conv.weights.shape.end() - 1),
      window(taps.begin() + 1, taps.end());
  const ValueId by_tap =
      add_sum(builder, taps, {conv.weights.shape.back()},
              [&](BodyBuilder& body, const Dims& at) { return code_at(body, conv.weights, at); });
  const Dims pixel = axis_variables(product.axes);
  Dims shape, position;
  for (std::size_t i = 0; i < window.size(); ++i) {
    const Dim start = pixel[i + 1] * conv.strides[i] - conv.pads[i],
              last = start + (window[i] - 1) * conv.dilations[i];
    for (const Dim& outside : {-start, last + 1 - conv.input.shape[i + 1]}) {
      const std::int64_t most = std::clamp<std::int64_t>(
          ceil_div(bound(outside, true), conv.dilations[i]).highest(), 0, window[i].highest());
      shape.emplace_back(most + 1);
      position.push_back(most == 0 ? 0 : min(max(ceil_div(outside, conv.dilations[i]), 0), most));
    }
  }
  shape.push_back(taps[0]);
  position.push_back(pixel.back());
  const ValueId table = add_sum(builder, shape, window, [&](BodyBuilder& body, const Dims& at) {
    const Dims tap(at.end() - std::ssize(taps), at.end());
    Ref is_inside = body.number(DataType::Bool, 1);
    for (std::size_t i = 0; i < window.size(); ++i) {
      is_inside = body.apply(Op::And, is_inside, body.index_less(at[2 * i], tap[i + 1] + 1));
      is_inside = body.apply(Op::And, is_inside, body.index_less(tap[i + 1] + at[2 * i + 1], window[i]));
    }
    const Ref sum = body.load(by_tap, tap);
    return body.select(is_inside, sum, body.number(DataType::Float32, 0));
  });
  return {.source = table, .index = flatten(position, shape)};
}

Parameter sum_first_operand(GraphBuilder& builder, const Node& product, const ZeroPoint& zero) {
  if (const auto* matmul = product.as<Matmul>())
    return sum_matrices(builder, product, matmul->a, product.axes.size() - 1, zero);
  const Conv& conv = *product.as<Conv>();
  const std::size_t rank = product.axes.size();
  const Dim channels = conv.weights.shape.back();
  Dims image = conv.input.shape, shape = product.axes, position = axis_variables(shape);
  image.back() = shape.back() = conv.groups;
  position.back() = floor_div(position.back(), floor_div(product.axes.back(), conv.groups));
  const ValueId by_pixel = add_sum(builder, image, {channels}, [&](BodyBuilder& body, Dims at) {
    at[rank - 1] = at[rank - 1] * channels + at[rank];
    at.pop_back();
    const Ref code = code_at(body, conv.input, at);
    return body.apply(Op::Sub, code, zero(body, at));
  });
  const Dims window(conv.weights.shape.begin() + 1, conv.weights.shape.end() - 1);
  const ValueId sums = add_sum(builder, shape, window, [&](BodyBuilder& body, Dims at) {
    Ref is_inside = body.number(DataType::Bool, 1);
    for (std::size_t i = 0; i < window.size(); ++i) {
      const Dim place = at[i + 1] * conv.strides[i] + at[rank + i] * conv.dilations[i] - conv.pads[i];
      is_inside = body.apply(Op::And, is_inside, body.index_less(-1, place));
      is_inside = body.apply(Op::And, is_inside, body.index_less(place, image[i + 1]));
      at[i + 1] = max(min(place, image[i + 1] - 1), 0);
    }
    const Ref sum = body.load(by_pixel, std::span(at).first(rank));
    return body.select(is_inside, sum, body.number(DataType::Float32, 0));
  });
  return {.source = sums, .index = flatten(position, shape)};
}

}  // namespace tare::passes
