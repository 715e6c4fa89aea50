#pragma once

#include <functional>
#include <string>

#include "onnx/proto/model.h"

namespace tare::onnx {

// Each name that the node reads, and each that its graphs read or give, as often as they do.
void for_each_use(const Node& node, const std::function<void(const std::string&)>& visit);

}  // namespace tare::onnx
