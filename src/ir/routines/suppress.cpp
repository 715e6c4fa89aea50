#include "ir/routines/suppress.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

namespace tare::ir {
namespace {

using Box = std::array<float, Suppress::kBoxNumbers>;

// Every step rounds to Float32, so that all targets decide a close case alike.
float overlap(const Box& a, const Box& b) {
  const auto times = [](float x, float y) {
    return static_cast<float>(apply(Op::Mul, DataType::Float32, {.real = x}, {.real = y}).real);
  };
  const float height = std::fmin(a[2], b[2]) - std::fmax(a[0], b[0]);
  const float width = std::fmin(a[3], b[3]) - std::fmax(a[1], b[1]);
  const float shared = times(height, width);
  const float whole = times(a[2] - a[0], a[3] - a[1]) + times(b[2] - b[0], b[3] - b[1]) - shared;
  return height > 0 && width > 0 && whole > 0 ? shared / whole : 0;
}

}  // namespace

std::vector<Bytes> Suppress::evaluate(const RoutineCall& call) const {
  const std::int64_t lists = call.axes[1], boxes = call.axes[2], room = call.axes[3];
  const double threshold = call.element(2, 0).real;
  const std::int64_t limit = std::min(call.element(3, 0).integer, room);
  std::vector<std::int64_t> kept(call.axes[0] * lists * room, -1), counts;
  for (std::int64_t list = 0; list < call.axes[0] * lists; ++list) {
    std::vector<Box> winners;
    for (std::int64_t place = 0; place < boxes && std::ssize(winners) < limit; ++place) {
      const std::int64_t number = call.element(1, list * boxes + place).integer;
      if (number < 0 || number >= boxes) continue;
      Box box;
      std::memcpy(box.data(), call.operands[0].data() + (list / lists * boxes + number) * sizeof box,
                  sizeof box);
      const auto hides_it = [&](const Box& other) {
        return other[4] == box[4] && overlap(other, box) > threshold;
      };
      if (std::ranges::any_of(winners, hides_it)) continue;
      kept[list * room + winners.size()] = number;
      winners.push_back(box);
    }
    counts.push_back(std::ssize(winners));
  }
  return {Bytes::copy_of(std::as_bytes(std::span(kept))), Bytes::copy_of(std::as_bytes(std::span(counts)))};
}

Suppress::Results suppress(GraphBuilder& builder, const Suppress::Operands& operands, const Dim& room) {
  const auto [boxes, order, threshold, limit] = operands;
  const Dims sizes = builder.shape(order);
  const auto is = [&](ValueId value, DataType type, const Dim& count) {
    return builder.type(value) == type && builder.graph()[value].count() == count;
  };
  ensure(sizes.size() == 3 && builder.type(order) == DataType::Int64 &&
             is(boxes, DataType::Float32, sizes[0] * sizes[2] * Suppress::kBoxNumbers) &&
             is(threshold, DataType::Float32, 1) && is(limit, DataType::Int64, 1),
         "a suppression's operands fit each other");
  const std::vector<ValueId> results = builder.invoke(
      std::make_shared<Suppress>(), {sizes[0], sizes[1], sizes[2], room}, {boxes, order, threshold, limit},
      {{DataType::Int64, {sizes[0], sizes[1], room}}, {DataType::Int64, {sizes[0], sizes[1]}}});
  return {results[0], results[1]};
}

}  // namespace tare::ir
