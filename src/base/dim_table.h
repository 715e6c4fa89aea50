#pragma once

#include <functional>
#include <optional>

#include "base/dim.h"

// What the algebra cannot see in a size may show when it is computed for every value of its symbols.
namespace tare {

// Shows `visit` the size's values, a stretch at a time, until that returns false. The first symbol runs
// fastest. Returns whether it saw them all, which it does not try if they are over a million.
bool for_all_values(const Dim& size, const std::function<bool(std::span<const std::int64_t>)>& visit);

// True only where that holds for every value of the symbols.
bool is_always_zero(const Dim& size);
bool is_never_negative(const Dim& size);
// As any of its symbols grows.
bool never_falls(const Dim& size);

// An equal size in the form a * s + k * ((s + b) / c) + d, if there is one and it is lighter. That is where
// each spelling of padding to a multiple ends.
Dim simplest(const Dim& given);

// `condition` is 0 or 1. The result keeps within the bounds of the two.
Dim either(const Dim& condition, const Dim& if_true, const Dim& if_false);

}  // namespace tare
