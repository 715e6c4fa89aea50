#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "common/console.h"
#include "flags.h"

namespace tare::trtexec {

using cli::Console;

// Throws InvalidArgument, about a flag or its value.
template <class... Arguments>
[[noreturn]] void refuse(std::string_view flag, fmt::format_string<Arguments...> format,
                         Arguments&&... arguments) {
  fail(ErrorCode::InvalidArgument, "{}: {}", flag,
       fmt::format(format, std::forward<Arguments>(arguments)...));
}

struct Argument {
  std::string_view flag;
  std::string value;
};

// The flags as given. It remembers which were asked for, so that none can be ignored in silence.
class CommandLine {
 public:
  // Throws for a flag that is unknown, or lacks its value.
  explicit CommandLine(std::span<const std::string> words);

  // Throws for the flags that Tare refuses, and logs those that make no difference.
  void answer_idle_flags(Console& console) const;
  // The flags that should work, but that nothing has asked for.
  std::set<std::string_view> unread() const;

  // Each use of any of the flags, in order.
  std::vector<Argument> all(std::initializer_list<std::string_view> flags);
  bool has(std::string_view flag) { return !all({flag}).empty(); }
  // Where one of these is repeated, the last counts.
  std::optional<std::string> text(std::string_view flag);
  std::optional<double> number(std::string_view flag, double least, double most);
  std::optional<int> integer(std::string_view flag, int least, int most);
  std::optional<std::string> choice(std::string_view flag, const std::vector<std::string>& choices);

 private:
  std::vector<Argument> arguments_;
  std::set<std::string_view> read_;
};

double parse_number(std::string_view flag, const std::string& text, double least, double most);
int parse_integer(std::string_view flag, const std::string& text, int least, int most);
// In any case.
std::string parse_choice(std::string_view flag, const std::string& text,
                         const std::vector<std::string>& choices);

}  // namespace tare::trtexec
