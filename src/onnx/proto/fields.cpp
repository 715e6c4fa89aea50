#include "onnx/proto/fields.h"

#include <bit>

namespace tare::onnx {

using Wire = protozero::pbf_wire_type;

static_assert(std::endian::native == std::endian::little, "weights are used as they lie in the file");

Fields::Fields(Bytes message)
    : message_(std::move(message)),
      reader_(reinterpret_cast<const char*>(message_.data()), message_.size()) {}

bool Fields::next() {
  if (is_unread_) reader_.skip();
  is_unread_ = reader_.next();
  return is_unread_;
}

void Fields::consume(Wire expected) {
  if (reader_.wire_type() != expected) throw protozero::unknown_pbf_wire_type_exception();
  is_unread_ = false;
}

protozero::data_view Fields::view() {
  consume(Wire::length_delimited);
  return reader_.get_view();
}

std::int64_t Fields::integer() {
  consume(Wire::varint);
  return reader_.get_int64();
}

float Fields::real() {
  consume(Wire::fixed32);
  return reader_.get_float();
}

Bytes Fields::bytes() {
  const protozero::data_view field = view();
  return message_.slice(reinterpret_cast<const std::byte*>(field.data()) - message_.data(), field.size());
}

std::string Fields::text() { return view().to_string(); }

void Fields::append_integers(std::vector<std::int64_t>& integers) {
  if (reader_.wire_type() != Wire::length_delimited) {
    integers.push_back(integer());
    return;
  }
  const protozero::data_view packed = view();
  const char* const end = packed.data() + packed.size();
  for (const char* cursor = packed.data(); cursor != end;) {
    integers.push_back(static_cast<std::int64_t>(protozero::decode_varint(&cursor, end)));
  }
}

void Fields::append_fixed(std::vector<std::byte>& bytes, std::size_t width) {
  const auto append = [&](const void* start, std::size_t size) {
    bytes.insert(bytes.end(), static_cast<const std::byte*>(start),
                 static_cast<const std::byte*>(start) + size);
  };
  if (reader_.wire_type() == Wire::length_delimited) {
    const protozero::data_view packed = view();
    if (packed.size() % width != 0) throw protozero::invalid_length_exception();
    append(packed.data(), packed.size());
    return;
  }
  consume(width == 4 ? Wire::fixed32 : Wire::fixed64);
  const std::uint64_t bits = width == 4 ? reader_.get_fixed32() : reader_.get_fixed64();
  append(&bits, width);
}

}  // namespace tare::onnx
