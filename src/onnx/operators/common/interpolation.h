#pragma once

#include <optional>
#include <vector>

#include "onnx/import/emitter.h"

// Sampling a tensor between its elements.
namespace tare::onnx {

// One element along one axis, and its share of the result.
struct Tap {
  Dim index;  // in bounds
  Expr weight;
  std::optional<Expr> is_inside;  // if false, the element counts as zero
};
using Taps = std::vector<Tap>;

// Keys' cubic kernel at a distance that is not negative.
Expr cubic_weight(Expr distance, double a);

enum class Border { Zeros, Clamp, MirrorAtCenters, MirrorAtEdges };

// The 1 (nearest), 2 (linear) or 4 (cubic) elements around a coordinate, which is in elements.
Taps taps_around(const At& at, Expr coordinate, int count, const Dim& size, Border border);

// For each choice of one tap an axis, its weighted element of value[leading..., taps...], in the weights'
// type.
std::vector<Expr> weighted_elements(const At& at, ValueId value, const Dims& leading,
                                    const std::vector<Taps>& axes);
// Their sum.
Expr blend(const At& at, ValueId value, const Dims& leading, const std::vector<Taps>& axes);

}  // namespace tare::onnx
