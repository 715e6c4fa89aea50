#pragma once

#include <optional>

#include "base/dim.h"
#include "ir/core/op.h"

namespace tare::onnx {

// A float that is computed from sizes, and rounded at each step as the model would round it.
struct RealSize {
  Dim bits;  // of a double
  double low = 0, high = 0;

  static RealSize of(double constant);
  static RealSize of(const Dim& integer);
};

// Each is unset if the result may not be finite.
std::optional<RealSize> rounded_to(DataType type, const RealSize& value);
// Also for an operation that the host lacks. `type` is Float32 or Float64.
std::optional<RealSize> apply(ir::Op op, DataType type, const RealSize& a, const RealSize& b);

// 1 or 0.
Dim is_less(const RealSize& a, const RealSize& b);
// Unset if it may be too large for a size.
std::optional<Dim> truncated(const RealSize& value);

}  // namespace tare::onnx
