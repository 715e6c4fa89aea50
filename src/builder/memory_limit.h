#pragma once

#include <functional>
#include <span>

#include "format/image.h"
#include "passes/schedule/memory.h"
#include "tare/logger.h"

namespace tare::builder {

using Lower = std::function<format::Image(const ir::Graph&, std::size_t profile)>;
// As Target::reconsider().
using Reconsider = std::function<bool(std::span<const ir::Graph>)>;

// Lowers each graph as a profile, so that the engine's total memory is at most `limit`, in slices of the
// batch if it must. Throws LimitExceeded with the least limit that would do, and the largest tensors.
format::Image lower_within(std::uint64_t limit, std::span<const ir::Graph> graphs,
                           const passes::CanWorkInPlace& in_place, const Lower& lower,
                           const Reconsider& reconsider, const Logger& logger);

}  // namespace tare::builder
