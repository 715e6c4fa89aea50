#include "onnx/import/tensor.h"

#include <algorithm>
#include <cstring>

#include "onnx/proto/errors.h"
#include "onnx/proto/fields.h"
#include "onnx/proto/model_limits.h"
#include "onnx/proto/tensor_fields.h"

namespace tare::onnx {
namespace {

ir::Value decode_dense(const Bytes& message, ExternalData& external) {
  TensorFields tensor = read_tensor_fields(message);
  if (tensor.has_segment) unsupported("tensors stored in segments are not supported");
  ir::Value value{.type = data_type(tensor.type), .shape = Dims(tensor.dims.begin(), tensor.dims.end())};
  check_shape(value.shape);
  const std::int64_t count = value.count().constant();
  const std::uint64_t size = is_4_bit(value.type) ? ceil_div(count, 2) : value.bytes().constant();
  const Bytes data =
      tensor.is_external ? external.read(tensor.external, size) : inline_data(tensor, value.type);
  if (data.size() != size) {
    invalid("it holds {} bytes, but a {} tensor of shape {} needs {}", data.size(), name_of(value.type),
            shape_text(value.shape), size);
  }
  value.data = value.type == DataType::Bool ? as_zeros_and_ones(data) : data;
  if (is_4_bit(value.type)) value.data = unpack_bits(data, 4, is_signed_integer(value.type), count);
  return value;
}

ir::Value decode_sparse(const Bytes& message, ExternalData& external) {
  ir::Value values, indices;
  std::vector<std::int64_t> dims;
  for (Fields field(message); field.next();) {
    if (field.number() == 1)
      values = decode_dense(field.bytes(), external);
    else if (field.number() == 2)
      indices = decode_dense(field.bytes(), external);
    else if (field.number() == 3)
      field.append_integers(dims);
  }
  if (!values.data || indices.type != DataType::Int64)
    invalid("a sparse tensor needs values and int64 indices");
  ir::Value dense{.type = values.type, .shape = Dims(dims.begin(), dims.end())};
  check_shape(dense.shape);
  if (dense.count().constant() > kMaxEvaluatedElements) {
    fail(ErrorCode::LimitExceeded, "a sparse tensor may stand for at most {} elements; store it dense",
         kMaxEvaluatedElements);
  }
  // An index is a flat offset, or a whole position.
  if (indices.shape.size() == 1) dims = {dense.count().constant()};
  if (indices.count() != values.count() * std::ssize(dims)) invalid("its indices do not match its values");

  const std::size_t width = size_of(dense.type);
  std::vector<std::byte> bytes(dense.bytes().constant());
  const std::byte* cursor = indices.data->data();
  for (std::size_t from = 0; from < values.data->size(); from += width) {
    std::int64_t offset = 0;
    for (const std::int64_t size : dims) {
      const std::int64_t index = ir::read_scalar(cursor, DataType::Int64).integer;
      if (index < 0 || index >= size) invalid("its index {} lies outside [0, {})", index, size);
      offset = offset * size + index;
      cursor += sizeof(index);
    }
    std::memcpy(&bytes[offset * width], values.data->data() + from, width);
  }
  dense.data = Bytes(std::move(bytes));
  return dense;
}

}  // namespace

DataType data_type(std::int64_t onnx_type) {
  const auto type = static_cast<DataType>(onnx_type);
  if (onnx_type == static_cast<std::int64_t>(type) && size_of(type) != 0) return type;
  if (onnx_type == 0) invalid("an element type is not stated");
  static const std::map<std::int64_t, std::string_view> kNames{
      {8, "string"}, {14, "complex64"}, {15, "complex128"}, {23, "float4e2m1"}, {25, "uint2"}, {26, "int2"}};
  const auto name = kNames.find(onnx_type);
  if (name == kNames.end()) unsupported("element type number {} is not supported", onnx_type);
  unsupported("the element type {} is not supported", name->second);
}

void check_shape(std::span<const Dim> shape) {
  if (shape.size() > kMaxRank) {
    fail(ErrorCode::LimitExceeded, "a tensor has rank {}; the limit is {}", shape.size(), kMaxRank);
  }
  std::int64_t count = 1;
  for (const Dim& size : shape) {
    if (size.highest() < 0) invalid("the shape {} has a negative size", shape_text(shape));
    // Sizes that share out a tensor's elements are held to its count.
    if (size.as_atom() != nullptr && size.as_atom()->group >= 0) continue;
    // An empty axis does not excuse the others, whose product is still a stride.
    if (__builtin_mul_overflow(count, std::max<std::int64_t>(size.highest(), 1), &count) ||
        count > kMaxElements) {
      fail(ErrorCode::LimitExceeded, "a tensor of shape {} is past the limit of {} elements",
           shape_text(shape), kMaxElements);
    }
  }
}

ir::Value decode_tensor(const EncodedTensor& tensor, ExternalData& external) {
  return with_context(fmt::format("tensor '{}'", tensor.name), [&] {
    ir::Value value = decoding([&] {
      return tensor.is_sparse ? decode_sparse(tensor.message, external)
                              : decode_dense(tensor.message, external);
    });
    value.name = tensor.name;
    return value;
  });
}

}  // namespace tare::onnx
