#pragma once

#include "base/bytes.h"

namespace tare::onnx {

// Throws, with the remedy, if the file is empty or of a kind that people mistake for an ONNX model.
void refuse_other_kinds(const Bytes& file);

}  // namespace tare::onnx
