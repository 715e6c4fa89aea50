#include "onnx/operators/common/interpolation.h"

namespace tare::onnx {
namespace {

Expr mirrored(const At& at, Expr index, const Dim& size, bool repeats_edge) {
  const Expr period = at.index(repeats_edge ? size * 2 : max(size * 2 - 2, 1));
  const Expr phase = apply(Op::Rem, apply(Op::Rem, index, period) + period, period);
  return minimum(phase, period - phase - (repeats_edge ? 1 : 0));
}

}  // namespace

Expr cubic_weight(Expr distance, double a) {
  const Expr near = (distance * (a + 2) - (a + 3)) * distance * distance + 1;
  const Expr far = ((distance * a - 5 * a) * distance + 8 * a) * distance - 4 * a;
  const Expr beyond_one = select(distance < 2, far, 0.0);
  return select(distance <= 1, near, beyond_one);
}

Taps taps_around(const At& at, Expr coordinate, int count, const Dim& size, Border border) {
  constexpr double kFarOutside = 1e15;  // keeps the indices from wrapping
  constexpr double kCubicCoefficient = -0.75;
  const Expr bounded = clamp(coordinate, -kFarOutside, kFarOutside);
  const Expr base = apply(count == 1 ? Op::Round : Op::Floor, bounded);
  const Expr fraction = bounded - base, first = base.to(DataType::Int64);
  Taps taps;
  for (int step = -(count - 1) / 2; std::ssize(taps) < count; ++step) {
    const Expr distance = step <= 0 ? fraction - step : step - fraction;
    const Expr weight = count == 1 ? fraction.like(1)
                                   : (count == 2 ? 1 - distance : cubic_weight(distance, kCubicCoefficient));
    Expr index = first + step;
    std::optional<Expr> is_inside;
    if (border == Border::Zeros) {
      const Expr is_after_start = index >= 0;
      is_inside = is_after_start & (index < at.index(size));
    } else if (border != Border::Clamp) {
      index = mirrored(at, index, size, border == Border::MirrorAtEdges);
    }
    taps.push_back({index.as_index(size), weight, is_inside});
  }
  return taps;
}

std::vector<Expr> weighted_elements(const At& at, ValueId value, const Dims& leading,
                                    const std::vector<Taps>& axes) {
  std::size_t choices = 1;
  for (const Taps& taps : axes) choices *= taps.size();
  std::vector<Expr> elements;
  for (std::size_t choice = 0; choice < choices; ++choice) {
    Dims position = leading;
    Expr weight = axes.front().front().weight.like(1), is_inside = at.number(DataType::Bool, 1);
    std::size_t rest = choice;
    for (const Taps& taps : axes) {
      const Tap& tap = taps[rest % taps.size()];
      rest /= taps.size();
      position.push_back(tap.index);
      weight = weight * tap.weight;
      if (tap.is_inside) is_inside = is_inside & *tap.is_inside;
    }
    elements.push_back(select(is_inside, at.load(value, position).to(weight.type()) * weight, 0.0));
  }
  return elements;
}

Expr blend(const At& at, ValueId value, const Dims& leading, const std::vector<Taps>& axes) {
  return fold(Op::Add, weighted_elements(at, value, leading, axes));
}

}  // namespace tare::onnx
