#include "runtime/shapes.h"

#include <algorithm>

#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"
#include "format/exprs.h"
#include "format/fields.h"
#include "format/validate.h"

namespace tare::runtime {
namespace {

using format::items;
using format::text;

std::optional<format::Linear> linear_at(const format::Profile& profile, std::size_t input, std::size_t axis) {
  return format::as_linear(profile, format::given_at(profile, input).shape()->Get(axis));
}

// The remedy for a state that the other shapes do not suit.
std::string_view or_reset(const format::Profile& profile, std::size_t given) {
  return given < items(profile.inputs()).size() ? "" : ", or reset the states";
}

// The greatest value of the symbol that keeps the dimension within `size`.
std::int64_t solve(const format::Linear& dimension, std::int64_t size) {
  return floor_div(checked_add(size, checked_mul(dimension.offset, -1)), dimension.scale);
}

std::vector<std::int64_t> symbol_values(const format::Profile& profile, std::span<const Shape> shapes,
                                        std::optional<std::uint64_t> seed) {
  std::vector<std::int64_t> values;
  for (const format::Symbol* symbol : items(profile.symbols())) {
    const std::int8_t shift = symbol->seed_shift();
    values.push_back(shift < 0 ? symbol->min()
                     : seed    ? static_cast<std::int64_t>(*seed >> shift) & symbol->max()
                               : symbol->opt());
  }
  std::vector<std::optional<std::size_t>> set_by(values.size());
  for (std::size_t input = 0; input < shapes.size(); ++input) {
    for (std::size_t axis = 0; axis < shapes[input].size(); ++axis) {
      const auto dimension = linear_at(profile, input, axis);
      if (!dimension) continue;
      const std::size_t symbol = dimension->symbol;
      const std::int64_t value = solve(*dimension, shapes[input][axis]);
      if (const auto other = set_by[symbol]; other && values[symbol] != value) {
        fail(ErrorCode::InvalidArgument,
             "the dimension '{}' is {} in {} ({}) but {} in {} ({}); give it one size in both{}",
             text(profile.symbols()->Get(symbol)->name()), values[symbol], given_label(profile, *other),
             shape_text(shapes[*other]), value, given_label(profile, input), shape_text(shapes[input]),
             or_reset(profile, input));
      }
      values[symbol] = value;
      set_by[symbol] = input;
    }
  }
  return values;
}

}  // namespace

std::string given_label(const format::Profile& profile, std::size_t number) {
  return fmt::format("{} '{}'", number < items(profile.inputs()).size() ? "input" : "state",
                     text(format::given_at(profile, number).name()));
}

bool is_in_range(const format::Profile& profile, const TensorInfo& input, std::size_t number,
                 const Shape& shape) {
  if (shape.size() != input.shape.size()) return false;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const std::int64_t size = shape[axis], least = input.range.min[axis];
    if (size < 0 || (input.shape[axis] >= 0 && size != input.shape[axis])) return false;
    const auto dimension = linear_at(profile, number, axis);
    if (dimension && (size < least || size > input.range.max[axis] || (size - least) % dimension->scale != 0))
      return false;
  }
  return true;
}

std::string range_text(const format::Profile& profile, const TensorInfo& input, std::size_t number) {
  const std::string least = shape_text(input.range.min), most = shape_text(input.range.max);
  Shape steps;
  steps.reserve(input.shape.size());
  for (std::size_t axis = 0; axis < input.shape.size(); ++axis)
    steps.push_back(linear_at(profile, number, axis).value_or(format::Linear{}).scale);
  const bool skips = steps != Shape(steps.size(), 1);
  return least == most
             ? most
             : fmt::format("{} to {}{}", least, most, skips ? " in steps of " + shape_text(steps) : "");
}

std::optional<std::vector<std::int64_t>> largest_within(const format::Profile& profile,
                                                        const ProfileInfo& info,
                                                        std::span<const Shape> bounds) {
  std::vector<std::int64_t> values;
  for (const format::Symbol* symbol : items(profile.symbols())) values.push_back(symbol->max());
  for (std::size_t input = 0; input < bounds.size(); ++input) {
    for (std::size_t axis = 0; axis < bounds[input].size(); ++axis) {
      const std::int64_t bound = bounds[input][axis];
      const TensorInfo& tensor = given_info(info, input);
      const auto dimension = linear_at(profile, input, axis);
      if (bound < 0 || (!dimension && tensor.shape[axis] < 0)) continue;
      if (bound < tensor.range.min[axis]) return std::nullopt;
      if (dimension)
        values[dimension->symbol] = std::min(values[dimension->symbol], solve(*dimension, bound));
    }
  }
  return format::evaluate_exprs(profile, values);
}

std::vector<std::int64_t> resolve_shapes(const format::Profile& profile, std::span<const Shape> shapes,
                                         const RunSettings& settings) {
  try {
    std::vector<std::int64_t> exprs =
        format::evaluate_exprs(profile, symbol_values(profile, shapes, settings.seed));
    for (std::size_t input = 0; input < shapes.size(); ++input) {
      const Shape implied = format::shape_of(format::given_at(profile, input), exprs);
      if (implied == shapes[input]) continue;
      fail(ErrorCode::InvalidArgument,
           "{} has the shape {}, but the other dimensions make it {}; reshape it{}",
           given_label(profile, input), shape_text(shapes[input]), shape_text(implied),
           or_reset(profile, input));
    }
    if (settings.are_bounds && !format::passes_size_checks(profile, exprs)) return exprs;
    for (const format::SizeCheck* check : items(profile.size_checks()))
      format::enforce(*check, exprs, text(check->node()));
    format::validate_sizes(profile, exprs);
    return exprs;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::InvalidArgument) throw;
    fail(ErrorCode::InvalidArgument, "the engine cannot run on these input shapes: {}; choose others",
         error.what());
  }
}

}  // namespace tare::runtime
