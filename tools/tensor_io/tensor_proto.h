#pragma once

#include "base/bytes.h"
#include "tare/tensor.h"

namespace tare::cli {

// Reads an ONNX TensorProto, as in the input_0.pb of ONNX's test data. Its name may be empty.
Tensor parse_tensor_proto(const Bytes& file);

}  // namespace tare::cli
