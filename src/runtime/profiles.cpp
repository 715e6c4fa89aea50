#include "runtime/profiles.h"

#include <algorithm>
#include <tuple>

#include "base/error.h"
#include "base/text.h"
#include "format/exprs.h"
#include "runtime/shapes.h"

namespace tare::runtime {
namespace {

// The product, over every axis, of the ratio between two shapes' sizes: 1 if they are equal.
double distance(const Shape& a, const Shape& b) {
  double product = 1;
  for (std::size_t axis = 0; axis < a.size(); ++axis) {
    const auto [low, high] = std::minmax(a[axis], b[axis]);
    product *= static_cast<double>(std::max<std::int64_t>(high, 1)) /
               static_cast<double>(std::max<std::int64_t>(low, 1));
  }
  return product;
}

// Takes each size of -1 from `others`.
Shape filled_in(Shape shape, const Shape& others) {
  for (std::size_t axis = 0; axis < std::min(shape.size(), others.size()); ++axis) {
    if (shape[axis] == -1) shape[axis] = others[axis];
  }
  return shape;
}

}  // namespace

void Profiles::require_in_range(std::size_t input, const Shape& shape) const {
  for (std::size_t profile = first_; profile < end_; ++profile) {
    if (is_in_range(record(profile), given_info(profiles_[profile], input), input, shape)) return;
  }
  std::vector<std::string> ranges;
  for (std::size_t profile = first_; profile < end_; ++profile)
    ranges.push_back(range_text(record(profile), given_info(profiles_[profile], input), input));
  const bool has_others = ranges.size() < profiles_.size();
  fail(ErrorCode::InvalidArgument, "{} has the shape {}, but {} takes {}; {}, or {}",
       given_label(record(0), input), shape_text(shape),
       has_others ? fmt::format("profile {}", first_) : "the engine", join(ranges, ", or "),
       input < profiles_[0].inputs.size() ? "reshape it" : "cut it back, reset it or set it",
       has_others ? "choose another profile" : "rebuild the engine with --shape or --dim");
}

bool Profiles::holds(std::size_t profile, std::span<const Shape> shapes) const {
  for (std::size_t input = 0; input < shapes.size(); ++input) {
    if (!is_in_range(record(profile), given_info(profiles_[profile], input), input, shapes[input]))
      return false;
  }
  return true;
}

void Profiles::refuse(std::span<const Shape> shapes) const {
  std::vector<std::string> given;
  for (std::size_t input = 0; input < shapes.size(); ++input) {
    require_in_range(input, shapes[input]);
    given.push_back(fmt::format("'{}' {}", given_info(profiles_[0], input).name, shape_text(shapes[input])));
  }
  fail(ErrorCode::InvalidArgument,
       "no one profile takes all of the input shapes {}; `tare inspect` gives the range of each",
       join(given, ", "));
}

Sizes Profiles::resolve(std::span<const Shape> shapes, const RunSettings& settings) const {
  // Of two that are as near, the narrower has the more specialised kernels.
  std::optional<std::tuple<double, double, std::size_t>> best;
  for (std::size_t profile = first_; profile < end_; ++profile) {
    if (!holds(profile, shapes)) continue;
    double from_opt = 1, width = 1;
    for (std::size_t input = 0; input < shapes.size(); ++input) {
      const ShapeRange& range = given_info(profiles_[profile], input).range;
      from_opt *= distance(shapes[input], range.opt);
      width *= distance(range.min, range.max);
    }
    if (const std::tuple rank(from_opt, width, profile); !best || rank < *best) best = rank;
  }
  if (!best) refuse(shapes);
  const std::size_t profile = std::get<2>(*best);
  return {profile, resolve_shapes(record(profile), shapes, settings)};
}

std::vector<Shape> Profiles::complete(std::span<const Shape> shapes) const {
  std::vector<Shape> best, at_most;
  for (std::size_t input = 0; input < shapes.size(); ++input) {
    at_most.push_back(filled_in(shapes[input], given_info(profiles_[first_], input).range.max));
    if (shapes[input].size() != given_info(profiles_[0], input).shape.size())
      require_in_range(input, shapes[input]);
  }
  std::int64_t most_bytes = -1;
  for (std::size_t profile = first_; profile < end_; ++profile) {
    const auto exprs = largest_within(record(profile), profiles_[profile], shapes);
    if (!exprs) continue;
    std::vector<Shape> whole;
    std::int64_t bytes = 0;
    for (std::size_t input = 0; input < shapes.size(); ++input) {
      const format::Tensor& tensor = format::given_at(record(profile), input);
      whole.push_back(filled_in(shapes[input], format::shape_of(tensor, *exprs)));
      bytes += format::bytes_of(tensor, *exprs);
    }
    if (!holds(profile, whole) || bytes <= most_bytes) continue;
    most_bytes = bytes;
    best = std::move(whole);
  }
  if (most_bytes < 0) refuse(at_most);
  return best;
}

}  // namespace tare::runtime
