#pragma once

#include <cstdint>
#include <protozero/pbf_reader.hpp>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/error.h"

namespace tare::onnx {

// Steps through the fields of one protobuf message. Throws protozero::exception if it is malformed.
class Fields {
 public:
  explicit Fields(Bytes message);

  // Moves to the next field, skipping this one if it was not read.
  bool next();
  std::uint32_t number() const { return reader_.tag(); }

  std::int64_t integer();
  float real();
  Bytes bytes();
  std::string text();

  // Repeated fields, packed or not.
  void append_integers(std::vector<std::int64_t>& integers);
  // For 4- and 8-byte numbers, whose encoding is their little-endian bytes.
  void append_fixed(std::vector<std::byte>& bytes, std::size_t width);

 private:
  void consume(protozero::pbf_wire_type expected);
  protozero::data_view view();

  Bytes message_;
  protozero::pbf_reader reader_;
  bool is_unread_ = false;
};

// Runs `work`, and reports a malformed message as a damaged file.
template <class Work>
auto decoding(Work&& work) {
  try {
    return std::forward<Work>(work)();
  } catch (const protozero::exception& error) {
    fail(ErrorCode::DamagedFile, "the ONNX file is damaged ({}); download or export it again", error.what());
  }
}

}  // namespace tare::onnx
