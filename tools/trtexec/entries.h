#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "command_line.h"

// Values of the form a:1x3,'b:0':1x8.
namespace tare::trtexec {

struct Entry {
  std::string_view flag;
  std::string name;  // empty if left out
  std::string value;
};

// Without the spaces around each part.
std::vector<std::string> split(std::string_view text, char separator);

// An entry splits after its quoted name, or else at its last colon.
std::vector<Entry> parse_entries(std::span<const Argument> arguments);

inline bool is_pattern(std::string_view name) { return name.find('*') != std::string_view::npos; }

// The indices of the names that the entry's fits, where * stands for any text.
std::vector<std::size_t> matches_of(const Entry& entry, std::span<const std::string> names);

// For each input, the last entry that names it, or else the last that fits it, or else null. Throws for an
// entry that fits none.
std::vector<const Entry*> entry_for_each(std::span<const Entry> entries, std::span<const std::string> inputs);

}  // namespace tare::trtexec
