#include "check/difference.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/core/op.h"

namespace tare::checker {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// From here on, a number that both sides hold exactly is taken for a mask, which would drown every error.
constexpr double kSmallestMask = 1e4;

std::size_t count_of(const Tensor& tensor) { return tensor.data.size() / size_of(tensor.type); }

ir::Scalar element(const Tensor& tensor, std::size_t index) {
  return ir::read_scalar(&tensor.data[index * size_of(tensor.type)], tensor.type);
}

double share_that_differs(const Tensor& actual, const Tensor& expected) {
  const std::size_t count = count_of(expected);
  double wrong = 0;
  for (std::size_t i = 0; i < count; ++i)
    wrong += element(actual, i).integer != element(expected, i).integer ? 1 : 0;
  return wrong == 0 ? 0 : wrong / static_cast<double>(count);
}

}  // namespace

double difference(const Tensor& actual, const Tensor& expected) {
  if (actual.shape != expected.shape) return kInfinity;
  if (!is_float(expected.type)) return share_that_differs(actual, expected);
  double errors = 0, squares = 0;
  for (std::size_t i = 0, count = count_of(expected); i < count; ++i) {
    const double got = element(actual, i).real, wanted = element(expected, i).real;
    if ((got == wanted && std::fabs(wanted) >= kSmallestMask) || (std::isnan(got) && std::isnan(wanted)))
      continue;
    if (!std::isfinite(got) || !std::isfinite(wanted)) return kInfinity;
    errors += (got - wanted) * (got - wanted);
    squares += wanted * wanted;
  }
  return errors == 0 ? 0 : std::sqrt(errors / squares);
}

double peak_of(const Tensor& tensor) {
  double peak = 0;
  for (std::size_t i = 0, count = count_of(tensor); i < count; ++i) {
    const double size = std::fabs(element(tensor, i).real);
    if (std::isfinite(size)) peak = std::max(peak, size);
  }
  return peak;
}

}  // namespace tare::checker
