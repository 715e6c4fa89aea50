#pragma once

#include <gmock/gmock.h>

#include <cstring>
#include <protozero/pbf_writer.hpp>
#include <string>
#include <variant>
#include <vector>

#include "ir/eval/evaluate.h"
#include "onnx/import/import.h"

// Writes ONNX messages. Each function gives encoded fields, which concatenate into a message.
namespace tare::onnx::protos {

constexpr int kFloat = 1, kInt64 = 7;

inline std::string field(int number, const std::string& bytes) {
  std::string encoded;
  protozero::pbf_writer(encoded).add_bytes(number, bytes);
  return encoded;
}

inline std::string integer(int number, std::int64_t value) {
  std::string encoded;
  protozero::pbf_writer(encoded).add_int64(number, value);
  return encoded;
}

template <class T>
std::string raw(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

inline std::string tensor(const std::string& name, int type, const Shape& shape, const std::string& data) {
  std::string message = field(8, name) + integer(2, type) + data;
  for (const std::int64_t size : shape) message += integer(1, size);
  return message;
}

inline std::string initializer(const std::string& name, int type, const Shape& shape,
                               const std::string& data) {
  return field(5, tensor(name, type, shape, data));
}

inline std::string integers(const std::string& name, const Shape& values) {
  return initializer(name, kInt64, {std::ssize(values)}, field(9, raw(values)));
}

inline std::string input(const std::string& name, const std::vector<std::variant<int, std::string>>& shape,
                         int type = kFloat) {
  std::string dims;
  for (const auto& size : shape) {
    dims += field(1, size.index() == 0 ? integer(1, std::get<0>(size)) : field(2, std::get<1>(size)));
  }
  return field(11, field(1, name) + field(2, field(1, integer(1, type) + field(2, dims))));
}

inline std::string output(const std::string& name) { return field(12, field(1, name)); }

inline std::string attribute(const std::string& name, const std::string& value) {
  return field(5, field(1, name) + value);
}

inline std::string node(const std::string& op_type, const std::vector<std::string>& inputs,
                        const std::string& result, const std::string& more = "") {
  std::string message = field(4, op_type) + field(2, result) + more;
  for (const std::string& name : inputs) message += field(1, name);
  return field(1, message);
}

inline std::string model(const std::string& graph, int opset = 20) {
  return integer(1, 10) + field(7, graph) + field(8, integer(2, opset));
}

inline Bytes bytes_of(const std::string& text) { return Bytes::copy_of(std::as_bytes(std::span(text))); }

inline ir::Graph import(const std::string& file, const ImportOptions& options = {}) {
  return import_model(bytes_of(file), options);
}

template <class T>
std::vector<T> elements(const Bytes& bytes) {
  std::vector<T> values(bytes.size() / sizeof(T));
  if (!values.empty()) std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

inline void expect_refusal(const std::string& file, ErrorCode code, const std::vector<std::string>& phrases,
                           const ImportOptions& options = {}) {
  try {
    import(file, options);
    ADD_FAILURE() << "imported, though it should say: " << phrases.front();
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), code) << error.what();
    for (const std::string& phrase : phrases) EXPECT_THAT(error.what(), testing::HasSubstr(phrase));
  }
}

}  // namespace tare::onnx::protos
