#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "tare/types.h"

namespace tare::onnx {

// A TensorProto. Its data is in one of four places.
struct TensorFields {
  std::string name;
  std::vector<std::int64_t> dims;
  std::int64_t type = 0;
  std::optional<Bytes> raw;
  std::vector<std::byte> floats, doubles;
  std::vector<std::int64_t> integers;  // also the bits of 16-bit floats
  std::map<std::string, std::string> external;
  bool is_external = false, has_segment = false;
};

// Throws protozero::exception if the message is malformed.
TensorFields read_tensor_fields(const Bytes& message);

// The elements that the message itself holds, which it gives up. Raw data stays where it lies.
Bytes inline_data(TensorFields& tensor, DataType type);

Bytes as_zeros_and_ones(const Bytes& bools);

// Gives a byte to each of `count` integers of 2 or 4 bits, which are packed from each byte's low end.
Bytes unpack_bits(const Bytes& packed, int bits, bool is_signed, std::int64_t count);

}  // namespace tare::onnx
