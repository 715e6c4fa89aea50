#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tare {

// What a node needs of a size, where the builder could not prove it. Engine files store these numbers.
enum class SizeRule : std::uint8_t {
  Equal,
  EqualOrOne,  // it broadcasts to the limit
  AtLeast,
  AtMost,
  Bound,   // as AtMost, for a limit that --bound gave
  Rounds,  // the same, for a loop
};

bool obeys(SizeRule rule, std::int64_t size, std::int64_t limit);

// For a size that does not obey: the cause and the remedy. `reason`, if any, stands in for the figures.
std::string broken_rule_text(SizeRule rule, std::int64_t size, std::int64_t limit, std::string_view node,
                             std::string_view reason = {});

// Throws that, as LimitExceeded for a bound and else as InvalidArgument.
void enforce(SizeRule rule, std::int64_t size, std::int64_t limit, std::string_view node,
             std::string_view reason = {});

// Whether an error's remedy is that flag.
bool asks_for_bound(std::string_view message);
// "--bound 'NODE=VALUE'"
std::string bound_flag(std::string_view node, std::string_view value);

}  // namespace tare
