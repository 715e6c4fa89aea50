#include "base/float_sizes.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/error.h"

namespace tare {

std::int64_t apply(FloatOp op, std::int64_t a, std::int64_t b) {
  const auto x = std::bit_cast<double>(a), y = std::bit_cast<double>(b);
  const auto bits = [](double result) { return std::bit_cast<std::int64_t>(result); };
  switch (op) {
    case FloatOp::FromInteger: return bits(static_cast<double>(a));
    case FloatOp::ToInteger: return std::abs(x) < 0x1p62 ? static_cast<std::int64_t>(x) : 0;
    case FloatOp::ToSingle: return bits(static_cast<float>(x));
    case FloatOp::Add: return bits(x + y);
    case FloatOp::Mul: return bits(x * y);
    case FloatOp::Div: return bits(x / y);
    case FloatOp::Sqrt: return bits(std::sqrt(x));
    case FloatOp::Min: return bits(std::min(x, y));
    case FloatOp::Max: return bits(std::max(x, y));
    case FloatOp::Floor: return bits(std::floor(x));
    case FloatOp::Round: return bits(std::nearbyint(x));
    case FloatOp::Less: return x < y ? 1 : 0;
  }
  fail(ErrorCode::DamagedFile, "a size has an unknown operation on floats");
}

}  // namespace tare
