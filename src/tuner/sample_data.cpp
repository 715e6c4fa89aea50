#include "tuner/sample_data.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

#include "base/error.h"
#include "ir/core/op.h"

namespace tare::tuner {
namespace {

double root_mean_square(std::span<const std::byte> elements, DataType type) {
  double sum = 0, count = 0;
  for (std::size_t at = 0; at < elements.size(); at += size_of(type)) {
    const double value = ir::read_scalar(&elements[at], type).real;
    if (std::isfinite(value)) sum += value * value, ++count;
  }
  return std::sqrt(sum / std::max(count, 1.0));
}

}  // namespace

std::vector<std::byte> sample_data(DataType type, std::uint64_t bytes, std::uint64_t seed, double scale) {
  constexpr std::uint64_t kPeriod = 262139;  // a prime, so that no two rows of a tensor are alike
  const std::uint64_t size = size_of(type), period = std::min(bytes, kPeriod * size);
  std::vector<std::byte> data(bytes);
  std::mt19937_64 random(seed);
  for (std::uint64_t at = 0; at < period; at += size) {
    const auto draw = static_cast<std::int64_t>(random() % 32);
    const double sixteenths = draw < 16 ? draw - 16 : draw - 15;
    ir::write_scalar(&data[at], type,
                     is_float(type) ? ir::Scalar{.real = sixteenths / 16 * scale}
                                    : ir::Scalar{.integer = draw % (type == DataType::Bool ? 2 : 8)});
  }
  for (std::uint64_t at = period; at < bytes; at += period)
    std::memcpy(&data[at], data.data(), std::min(period, bytes - at));
  return data;
}

std::string find_mistake(std::span<const std::byte> actual, std::span<const std::byte> expected,
                         DataType type, double tolerance) {
  ensure(actual.size() == expected.size(), "results have one size");
  if (actual.empty() || std::memcmp(actual.data(), expected.data(), actual.size()) == 0) return "";
  const std::size_t size = size_of(type);
  const double typical = root_mean_square(expected, type);
  for (std::size_t at = 0; at < actual.size(); at += size) {
    if (std::memcmp(&actual[at], &expected[at], size) == 0) continue;
    const ir::Scalar got = ir::read_scalar(&actual[at], type), wanted = ir::read_scalar(&expected[at], type);
    // A code may be one step off.
    if (is_narrow(type) &&
        std::abs(is_float(type) ? std::to_integer<int>(actual[at]) - std::to_integer<int>(expected[at])
                                : got.integer - wanted.integer) <= 1)
      continue;
    if (!is_float(type))
      return fmt::format("element {} is {}, and should be {}", at / size, got.integer, wanted.integer);
    if (std::isnan(got.real) && std::isnan(wanted.real)) continue;
    const double allowed = tolerance * (std::abs(wanted.real) + typical);
    if (!std::isfinite(wanted.real) || !(std::abs(got.real - wanted.real) <= allowed))
      return fmt::format("element {} is {:.6g}, and should be {:.6g}", at / size, got.real, wanted.real);
  }
  return "";
}

}  // namespace tare::tuner
