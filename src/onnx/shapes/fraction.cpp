#include "onnx/shapes/fraction.h"

#include <cmath>
#include <numeric>

#include "onnx/proto/errors.h"

namespace tare::onnx {
namespace {

std::int64_t common_factor(const Dim& value) {
  std::int64_t factor = value.constant_term();
  for (const Term& term : value.terms()) factor = std::gcd(factor, term.coefficient);
  return factor;
}

}  // namespace

Fraction::Fraction(const Dim& numerator, const Dim& denominator) : denominator_(1) {
  if (const std::optional<Dim> whole = exact_div(numerator, denominator)) {
    numerator_ = *whole;
  } else if (const auto inverse = numerator.lowest() > 0 ? exact_div(denominator, numerator) : std::nullopt) {
    numerator_ = 1;
    denominator_ = *inverse;
  } else {
    const std::int64_t factor = std::gcd(common_factor(numerator), common_factor(denominator));
    numerator_ = floor_div(numerator, factor);
    denominator_ = floor_div(denominator, factor);
  }
}

Fraction Fraction::of(float value) {
  constexpr double kBound = 1 << 30;
  if (!(std::abs(value) < kBound)) invalid("{} is out of range", value);
  // The convergents of its continued fraction.
  double numerator = 1, denominator = 0, earlier_numerator = 0, earlier_denominator = 1;
  for (double rest = value; denominator == 0 || static_cast<float>(numerator / denominator) != value;) {
    const double whole = std::floor(rest);
    if (whole * denominator + earlier_denominator > kBound) break;
    earlier_numerator = std::exchange(numerator, whole * numerator + earlier_numerator);
    earlier_denominator = std::exchange(denominator, whole * denominator + earlier_denominator);
    rest = 1 / (rest - whole);
  }
  return {static_cast<std::int64_t>(numerator), static_cast<std::int64_t>(denominator)};
}

Fraction operator+(const Fraction& a, const Fraction& b) {
  const Fraction ratio(a.denominator_, b.denominator_);
  return {a.numerator_ * ratio.denominator_ + b.numerator_ * ratio.numerator_,
          a.denominator_ * ratio.denominator_};
}

Fraction operator*(const Fraction& a, const Fraction& b) {
  return {a.numerator_ * b.numerator_, a.denominator_ * b.denominator_};
}

}  // namespace tare::onnx
