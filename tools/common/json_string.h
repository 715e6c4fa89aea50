#pragma once

#include <string>

namespace tare::cli {

// In quotes. Bytes that are no UTF-8 become the replacement character.
std::string json_string(const std::string& text);

}  // namespace tare::cli
