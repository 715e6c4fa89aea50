#pragma once

#include <cstdint>
#include <span>

#include "format/engine_generated.h"

namespace tare::format {

void validate_states(const Profile& profile);
void validate_state_sizes(const Profile& profile, std::span<const std::int64_t> exprs);
bool have_same_states(const Profile& a, const Profile& b);

}  // namespace tare::format
