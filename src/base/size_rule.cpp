#include "base/size_rule.h"

#include "base/error.h"
#include "base/text.h"

namespace tare {

bool obeys(SizeRule rule, std::int64_t size, std::int64_t limit) {
  switch (rule) {
    case SizeRule::Equal: return size == limit;
    case SizeRule::EqualOrOne: return size == limit || size == 1;
    case SizeRule::AtLeast: return size >= limit;
    default: return size <= limit;
  }
}

std::string broken_rule_text(SizeRule rule, std::int64_t size, std::int64_t limit, std::string_view node,
                             std::string_view reason) {
  const auto sentence = [&](const std::string& cause, const std::string& remedy = "check the inputs") {
    return fmt::format("node '{}' {}; {}", node, cause, remedy);
  };
  if (!reason.empty())
    return sentence(fmt::format("leads to shapes that the model cannot take ({})", reason));
  switch (rule) {
    case SizeRule::Equal:
      return sentence(fmt::format("needs two sizes to be equal, but they are {} and {}", size, limit));
    case SizeRule::EqualOrOne:
      return sentence(fmt::format("cannot broadcast a size of {} to {}", size, limit));
    case SizeRule::AtLeast:
      return sentence(fmt::format("gets a size of {}, but needs at least {}", size, limit));
    case SizeRule::AtMost:
      return sentence(fmt::format("gets a size of {}, but takes at most {}", size, limit));
    case SizeRule::Bound:
      return sentence(
          fmt::format("gets a size of {}, which is past its bound of {}", size, limit),
          fmt::format("rebuild the engine with {} or more", bound_flag(node, std::to_string(size))));
    default:
      return sentence(fmt::format("goes on to round {}, which is past its bound of {}", size, limit),
                      fmt::format("rebuild the engine with a larger {}", bound_flag(node, "N")));
  }
}

void enforce(SizeRule rule, std::int64_t size, std::int64_t limit, std::string_view node,
             std::string_view reason) {
  if (obeys(rule, size, limit)) return;
  fail(rule >= SizeRule::Bound ? ErrorCode::LimitExceeded : ErrorCode::InvalidArgument, "{}",
       broken_rule_text(rule, size, limit, node, reason));
}

bool asks_for_bound(std::string_view message) { return message.find("--bound ") != std::string_view::npos; }

std::string bound_flag(std::string_view node, std::string_view value) {
  return "--bound " + for_shell(fmt::format("{}={}", node, value));
}

}  // namespace tare
