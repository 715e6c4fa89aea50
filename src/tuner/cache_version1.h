// What the entries of a timing cache of version 1 meant.
#pragma once

#include <string>
#include <string_view>

namespace tare::tuner {

// Today's name for a tactic.
std::string upgraded_tactic(std::string tactic);

// Whether its tactics were listed for the portable architecture's figures, and not for its own.
bool was_planned_for_any_card(std::string_view layer, std::string_view tactic);

}  // namespace tare::tuner
