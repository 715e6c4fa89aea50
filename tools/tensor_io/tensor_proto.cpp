#include "tensor_io/tensor_proto.h"

#include <algorithm>
#include <protozero/exception.hpp>

#include "base/data_type.h"
#include "base/error.h"
#include "base/text.h"
#include "onnx/proto/tensor_fields.h"
#include "tensor_io/elements.h"

namespace tare::cli {
namespace {

[[noreturn]] void fail_as_no_tensor() {
  fail(ErrorCode::DamagedFile,
       "it is no ONNX TensorProto, or a truncated or damaged one; save the tensor with onnx.save_tensor");
}

}  // namespace

Tensor parse_tensor_proto(const Bytes& file) {
  onnx::TensorFields message;
  try {
    message = onnx::read_tensor_fields(file);
  } catch (const protozero::exception&) {
    fail_as_no_tensor();
  }
  if (message.has_segment) fail_as_no_tensor();  // a SequenceProto has its tensors there
  if (!message.external.empty())
    fail(ErrorCode::Unsupported, "its data is in another file; save the tensor with its data inside");
  Tensor tensor{.name = message.name, .shape = message.dims};
  if (message.type <= 0 || std::ranges::any_of(tensor.shape, [](std::int64_t size) { return size < 0; }))
    fail_as_no_tensor();
  tensor.type = static_cast<DataType>(message.type);
  if (static_cast<std::int64_t>(tensor.type) != message.type || traits_of(tensor.type).bits < 8) {
    fail(ErrorCode::Unsupported,
         "it holds ONNX's element type {}; save one tensor of floats, integers or booleans", message.type);
  }
  const Bytes data = onnx::inline_data(message, tensor.type);
  tensor.data.assign(data.span().begin(), data.span().end());
  if (const std::size_t needed = bytes_of(tensor.type, tensor.shape); tensor.data.size() != needed) {
    fail(ErrorCode::DamagedFile, "it holds {} bytes, but its {} {} tensor needs {}; save or copy it again",
         tensor.data.size(), name_of(tensor.type), shape_text(tensor.shape), needed);
  }
  make_zeros_and_ones(tensor);
  return tensor;
}

}  // namespace tare::cli
