#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace tare {

// "1x3x224x224", or "scalar".
std::string shape_text(std::span<const std::int64_t> shape);

// "512 B", "1.5 MiB".
std::string size_text(std::uint64_t bytes);

std::string join(std::span<const std::string> parts, std::string_view separator);

// In single quotes, as one word of a command.
std::string for_shell(std::string_view word);

// The choice that takes the fewest edits to reach. There must be one.
const std::string& nearest(std::string_view unknown, std::span<const std::string> choices);

// "did you mean 'a'? The choices are 'a', 'b'", for a message about an unknown name.
std::string suggest(std::string_view unknown, std::span<const std::string> choices);

// In a pattern, * stands for any text and ? for one byte. Not fnmatch(), since exporters put brackets in
// names.
bool fits_pattern(std::string_view pattern, std::string_view name);

}  // namespace tare
