#pragma once

#include "base/error.h"

namespace tare::onnx {

// The model breaks ONNX's specification.
template <class... Arguments>
[[noreturn]] void invalid(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw_error(ErrorCode::InvalidModel, format, fmt::make_format_args(arguments...));
}

// The model is valid, but Tare cannot run it.
template <class... Arguments>
[[noreturn]] void unsupported(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw_error(ErrorCode::Unsupported, format, fmt::make_format_args(arguments...));
}

}  // namespace tare::onnx
