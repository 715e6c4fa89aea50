#include "common/names.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "base/error.h"
#include "base/text.h"

namespace tare::cli {

bool has_accents(std::string_view name) {
  return std::ranges::any_of(name, [](unsigned char letter) { return letter >= 0x80; });
}

std::string composed(const std::string& name) {
  if (!has_accents(name)) return name;
  const std::unique_ptr<void, void (*)(void*)> text(
      utf8proc_NFC(reinterpret_cast<const utf8proc_uint8_t*>(name.c_str())), std::free);
  return text ? static_cast<const char*>(text.get()) : name;  // a name need not be UTF-8
}

std::optional<std::size_t> look_up(std::span<const std::string> names, const std::string& name) {
  auto found = std::ranges::find(names, name);
  if (found == names.end()) found = std::ranges::find(names, composed(name), composed);
  if (found == names.end()) return std::nullopt;
  return found - names.begin();
}

std::size_t find_name(std::span<const std::string> names, const std::string& name, std::string_view role) {
  if (name.empty() && names.size() == 1) return 0;
  if (const auto index = look_up(names, name)) return *index;
  if (name.empty()) {
    fail(ErrorCode::InvalidArgument, "the model has {} {}s, so put NAME= before the value; {}", names.size(),
         role, suggest(name, names));
  }
  fail(ErrorCode::InvalidArgument, "the model has no {} named '{}'; {}", role, name, suggest(name, names));
}

}  // namespace tare::cli
