#pragma once

#include "base/dim.h"

namespace tare::onnx {

// An exact quotient of two Dims, so that a coordinate that lands on an element is never rounded off it.
class Fraction {
 public:
  // The denominator is positive.
  Fraction(const Dim& numerator, const Dim& denominator = 1);  // implicit, as is the next
  Fraction(int whole) : Fraction(Dim(whole)) {}

  // The simplest fraction that rounds to this float: 3/5 for 0.6F.
  static Fraction of(float value);

  const Dim& numerator() const { return numerator_; }
  const Dim& denominator() const { return denominator_; }
  Dim floor() const { return floor_div(numerator_, denominator_); }
  Dim ceil() const { return ceil_div(numerator_, denominator_); }

  friend Fraction operator+(const Fraction& a, const Fraction& b);
  friend Fraction operator-(const Fraction& a, const Fraction& b) {
    return a + Fraction(-b.numerator_, b.denominator_);
  }
  friend Fraction operator*(const Fraction& a, const Fraction& b);
  // By a positive fraction.
  friend Fraction operator/(const Fraction& a, const Fraction& b) {
    return a * Fraction(b.denominator_, b.numerator_);
  }

 private:
  Dim numerator_, denominator_;
};

}  // namespace tare::onnx
