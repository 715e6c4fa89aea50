#include "base/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <numeric>
#include <vector>

namespace tare {
namespace {

std::size_t edit_distance(std::string_view a, std::string_view b) {
  const auto lower = [](char letter) { return std::tolower(static_cast<unsigned char>(letter)); };
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replaced = diagonal + (lower(letter) == lower(b[j - 1]) ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string shape_text(std::span<const std::int64_t> shape) {
  std::string text;
  for (const std::int64_t size : shape) text += fmt::format("{}{}", text.empty() ? "" : "x", size);
  return text.empty() ? "scalar" : text;
}

std::string size_text(std::uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr std::array kUnits{"KiB", "MiB", "GiB", "TiB"};
  double size = static_cast<double>(bytes) / 1024;
  std::size_t unit = 0;
  // What would round to 1024.0 takes the next unit.
  for (; size >= 1023.95 && unit + 1 < kUnits.size(); ++unit) size /= 1024;
  return fmt::format("{:.1f} {}", size, kUnits[unit]);
}

std::string join(std::span<const std::string> parts, std::string_view separator) {
  std::string text;
  for (std::size_t i = 0; i < parts.size(); ++i) text.append(i > 0 ? separator : "").append(parts[i]);
  return text;
}

std::string for_shell(std::string_view word) {
  std::string text = "'";
  for (const char letter : word) text += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  return text + "'";
}

const std::string& nearest(std::string_view unknown, std::span<const std::string> choices) {
  return *std::ranges::min_element(choices, {}, [&](auto& choice) { return edit_distance(unknown, choice); });
}

std::string suggest(std::string_view unknown, std::span<const std::string> choices) {
  if (choices.empty()) return "there are none";
  const std::string& best = nearest(unknown, choices);
  const bool is_close = 2 * edit_distance(unknown, best) <= std::max(unknown.size(), best.size());
  const std::string all = join(choices, "', '");
  return is_close ? fmt::format("did you mean '{}'? The choices are '{}'", best, all)
                  : fmt::format("the choices are '{}'", all);
}

bool fits_pattern(std::string_view pattern, std::string_view name) {
  // Whether the pattern so far fits the name's first i characters.
  std::vector<bool> fits_first(name.size() + 1);
  fits_first[0] = true;
  for (const char sign : pattern) {
    if (sign == '*') {
      std::fill(std::find(fits_first.begin(), fits_first.end(), true), fits_first.end(), true);
      continue;
    }
    for (std::size_t i = name.size(); i > 0; --i) {
      fits_first[i] = fits_first[i - 1] && (sign == '?' || sign == name[i - 1]);
    }
    fits_first[0] = false;
  }
  return fits_first.back();
}

}  // namespace tare
