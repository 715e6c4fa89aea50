#pragma once

#include <cstdint>
#include <span>

#include "base/dim.h"
#include "ir/core/graph.h"
#include "onnx/proto/external_data.h"
#include "onnx/proto/model.h"

namespace tare::onnx {

// From a TensorProto.DataType. Throws Unsupported, by name, for one that Tare lacks.
DataType data_type(std::int64_t onnx_type);

// Throws if a size is negative, or the rank or the element count is past its limit.
void check_shape(std::span<const Dim> shape);

// A constant. Raw and external data stay where they lie.
ir::Value decode_tensor(const EncodedTensor& tensor, ExternalData& external);

}  // namespace tare::onnx
