#include "onnx/proto/tensor_fields.h"

#include <algorithm>
#include <cstring>

#include "onnx/proto/fields.h"

namespace tare::onnx {
namespace {

void read_entry(const Bytes& message, std::map<std::string, std::string>& entries) {
  std::string key, value;
  for (Fields field(message); field.next();) {
    if (field.number() == 1)
      key = field.text();
    else if (field.number() == 2)
      value = field.text();
  }
  entries[key] = value;
}

}  // namespace

TensorFields read_tensor_fields(const Bytes& message) {
  TensorFields tensor;
  for (Fields field(message); field.next();) {
    switch (field.number()) {
      case 1: field.append_integers(tensor.dims); break;
      case 2: tensor.type = field.integer(); break;
      case 3: tensor.has_segment = true; break;
      case 4: field.append_fixed(tensor.floats, sizeof(float)); break;
      case 5:
      case 7:
      case 11: field.append_integers(tensor.integers); break;
      case 8: tensor.name = field.text(); break;
      case 9: tensor.raw = field.bytes(); break;
      case 10: field.append_fixed(tensor.doubles, sizeof(double)); break;
      case 13: read_entry(field.bytes(), tensor.external); break;
      case 14: tensor.is_external = field.integer() == 1; break;
    }
  }
  return tensor;
}

Bytes inline_data(TensorFields& tensor, DataType type) {
  if (tensor.raw && !tensor.raw->empty()) return *tensor.raw;
  if (type == DataType::Float32) return Bytes(std::move(tensor.floats));
  if (type == DataType::Float64) return Bytes(std::move(tensor.doubles));
  const std::size_t width = size_of(type);
  std::vector<std::byte> bytes(tensor.integers.size() * width);
  for (std::size_t i = 0; i < tensor.integers.size(); ++i) {
    std::memcpy(&bytes[i * width], &tensor.integers[i], width);
  }
  return Bytes(std::move(bytes));
}

Bytes as_zeros_and_ones(const Bytes& bools) {
  if (std::ranges::all_of(bools.span(), [](std::byte value) { return value <= std::byte{1}; })) return bools;
  std::vector<std::byte> bytes;
  for (const std::byte value : bools.span()) bytes.push_back(std::min(value, std::byte{1}));
  return Bytes(std::move(bytes));
}

Bytes unpack_bits(const Bytes& packed, int bits, bool is_signed, std::int64_t count) {
  std::vector<std::byte> bytes(count);
  const int mask = (1 << bits) - 1, sign = is_signed ? 1 << (bits - 1) : 0;
  const std::byte* from = packed.data();
  for (std::int64_t i = 0; i < count; ++i) {
    const int code = std::to_integer<int>(from[i * bits / 8]) >> (i * bits % 8) & mask;
    bytes[i] = static_cast<std::byte>((code ^ sign) - sign);
  }
  packed.release_pages();
  return Bytes(std::move(bytes));
}

}  // namespace tare::onnx
