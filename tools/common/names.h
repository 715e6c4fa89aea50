#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// Tensors' names as people type them.
namespace tare::cli {

template <class Tensors>
std::vector<std::string> names_of(const Tensors& tensors) {
  std::vector<std::string> names;
  names.reserve(tensors.size());
  for (const auto& tensor : tensors) names.push_back(tensor.name);
  return names;
}

// Only such a name can be written in more than one way.
bool has_accents(std::string_view name);

// In Unicode's composed form, NFC. macOS and some editors write an accent as a character of its own.
std::string composed(const std::string& name);

// The name with these very bytes, or else the first that reads the same.
std::optional<std::size_t> look_up(std::span<const std::string> names, const std::string& name);

// The same, where "" stands for the only one. `role` is "input" or "output". Throws with the nearest match.
std::size_t find_name(std::span<const std::string> names, const std::string& name, std::string_view role);

}  // namespace tare::cli
