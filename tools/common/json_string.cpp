#include "common/json_string.h"

#include <nlohmann/json.hpp>

namespace tare::cli {

std::string json_string(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace tare::cli
