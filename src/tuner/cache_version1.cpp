#include "tuner/cache_version1.h"

#include <algorithm>
#include <utility>

namespace tare::tuner {

std::string upgraded_tactic(std::string tactic) {
  // A Hopper product that named no other schedule was cooperative.
  if ((tactic.starts_with("hopper_gemm") || tactic.starts_with("hopper_conv")) &&
      tactic.find(" solo") == std::string::npos && tactic.find(" turns") == std::string::npos) {
    tactic.insert(std::min(tactic.find(' ', tactic.find("residents=")), tactic.size()), " cooperative");
  }
  constexpr std::pair<std::string_view, std::string_view> kWords[] = {
      {" residents=", " occupancy="}, {" solo", ""},
      {" turns", " ping-pong"},       {" paired", " multicast"},
      {" split=", " split-k="},       {" lanes=", " vector="},
      {" turned", " transposed"}};
  for (const auto& [before, after] : kWords) {
    if (const std::size_t at = tactic.find(before); at != std::string::npos)
      tactic.replace(at, before.size(), after);
  }
  return tactic;
}

bool was_planned_for_any_card(std::string_view layer, std::string_view tactic) {
  const auto is_for = [&](std::initializer_list<std::string_view> targets) {
    return std::ranges::count(targets, layer.substr(0, layer.find(' '))) != 0;
  };
  if (is_for({"portable", "sm_90"})) return false;  // their own figures are those
  return !tactic.starts_with("ampere_") || !is_for({"sm_80", "sm_86", "sm_87", "sm_89", "sm_100", "sm_103"});
}

}  // namespace tare::tuner
