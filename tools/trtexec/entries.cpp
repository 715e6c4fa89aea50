#include "entries.h"

#include <algorithm>

#include "base/text.h"
#include "common/names.h"

namespace tare::trtexec {
namespace {

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
}

// A comma parts two entries only if a colon follows before the next one, so shapes and paths may hold commas.
std::size_t end_of_entry(std::string_view text) {
  for (auto comma = text.find(','); comma != std::string_view::npos; comma = text.find(',', comma + 1)) {
    const std::string_view next = trimmed(text.substr(comma + 1));
    if (next.empty() || next.find_first_of("'\"") == 0 || next.find(':') < next.find(',')) return comma;
  }
  return text.size();
}

Entry take_entry(const Argument& argument, std::string_view& text) {
  Entry entry{argument.flag};
  const bool is_quoted = text.find_first_of("'\"") == 0;
  if (is_quoted) {
    const std::size_t close = text.find(std::string{text.front(), ':'}, 1);
    if (close == std::string_view::npos)
      refuse(argument.flag, "cannot read {}; put quotes around the name alone, as 'name':value",
             argument.value);
    entry.name = text.substr(1, close - 1);
    text.remove_prefix(close + 2);
  }
  const std::size_t end = end_of_entry(text);
  std::string_view value = text.substr(0, end);
  if (const std::size_t colon = value.rfind(':'); !is_quoted && colon != std::string_view::npos) {
    entry.name = value.substr(0, colon);
    value.remove_prefix(colon + 1);
  }
  entry.value = trimmed(value);
  text = trimmed(text.substr(std::min(end + 1, text.size())));
  return entry;
}

}  // namespace

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (std::size_t start = 0, end = 0; end != std::string_view::npos; start = end + 1) {
    end = text.find(separator, start);
    parts.emplace_back(trimmed(text.substr(start, end - start)));
  }
  return parts;
}

std::vector<Entry> parse_entries(std::span<const Argument> arguments) {
  std::vector<Entry> entries;
  for (const Argument& argument : arguments) {
    for (std::string_view text = trimmed(argument.value); !text.empty();)
      entries.push_back(take_entry(argument, text));
  }
  return entries;
}

std::vector<std::size_t> matches_of(const Entry& entry, std::span<const std::string> names) {
  if (const auto index = cli::look_up(names, entry.name)) return {*index};
  std::vector<std::size_t> matches;
  for (std::size_t index = 0; is_pattern(entry.name) && index < names.size(); ++index) {
    if (fits_pattern(cli::composed(entry.name), cli::composed(names[index]))) matches.push_back(index);
  }
  return matches;
}

std::vector<const Entry*> entry_for_each(std::span<const Entry> entries,
                                         std::span<const std::string> inputs) {
  std::vector<const Entry*> chosen(inputs.size());
  for (const bool takes_patterns : {true, false}) {
    for (const Entry& entry : entries) {
      if (is_pattern(entry.name) != takes_patterns) continue;
      const std::vector<std::size_t> matches =
          entry.name.empty() && inputs.size() == 1 ? std::vector<std::size_t>{0} : matches_of(entry, inputs);
      if (matches.empty() && entry.name.empty())
        refuse(entry.flag, "the model has {} inputs, so put NAME: before '{}'; {}", inputs.size(),
               entry.value, suggest("", inputs));
      if (matches.empty())
        refuse(entry.flag, "the model has no input named '{}'; {}", entry.name, suggest(entry.name, inputs));
      for (const std::size_t index : matches) chosen[index] = &entry;
    }
  }
  return chosen;
}

}  // namespace tare::trtexec
