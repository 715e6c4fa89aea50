#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "format/engine_generated.h"
#include "tare/engine_info.h"

namespace tare::runtime {

// A list of shapes has one for each input, and then one for each state: see format::given_at(). Below, both
// are called inputs.
template <class Info>
auto& given_info(Info& info, std::size_t number) {
  return number < info.inputs.size() ? info.inputs[number] : info.states[number - info.inputs.size()];
}
// "input 'x'", or "state 'x'".
std::string given_label(const format::Profile& profile, std::size_t number);

// `input` is the profile's input `number`.
bool is_in_range(const format::Profile& profile, const TensorInfo& input, std::size_t number,
                 const Shape& shape);
// "1x3x32 to 8x3x256 in steps of 1x1x32".
std::string range_text(const format::Profile& profile, const TensorInfo& input, std::size_t number);

// Profile.exprs at the largest input shapes that are within `bounds`, if there are any. -1 bounds nothing.
std::optional<std::vector<std::int64_t>> largest_within(const format::Profile& profile,
                                                        const ProfileInfo& info,
                                                        std::span<const Shape> bounds);

struct RunSettings {
  std::optional<std::uint64_t> seed;
  // Shapes that only bound the memory need not pass Profile.size_checks.
  bool are_bounds = false;
};

// The value of each of Profile.exprs under one shape for each input, each of them in range. Throws
// InvalidArgument.
std::vector<std::int64_t> resolve_shapes(const format::Profile& profile, std::span<const Shape> shapes,
                                         const RunSettings& settings = {});

}  // namespace tare::runtime
