#pragma once

#include <cstdint>

namespace tare {

// Float arithmetic within a size, as in floor(height * 0.7). A float is held as the bits of a double. Engine
// files store these numbers.
enum class FloatOp : std::uint8_t {
  FromInteger,
  ToInteger,  // truncates; gives 0 for what no size could be
  ToSingle,   // rounds to FP32, which after one of the next four gives FP32's own result
  Add,
  Mul,
  Div,
  Sqrt,
  Min,
  Max,
  Floor,
  Round,  // ties to even
  Less,   // gives the integer 0 or 1
};

// An operation of one operand ignores `b`.
std::int64_t apply(FloatOp op, std::int64_t a, std::int64_t b);

}  // namespace tare
