#include "tensor_io/elements.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/checked.h"
#include "base/data_type.h"
#include "base/float16.h"
#include "base/float8.h"

namespace tare::cli {
namespace {

// Calls `work` with a zero of the C++ type that stores `type`. Narrower floats than Float32 are their bits.
template <class Work>
auto with_storage_type(DataType type, Work work) {
  switch (type) {
    case DataType::Float32: return work(float{});
    case DataType::Float64: return work(double{});
    case DataType::Int4:
    case DataType::Int8: return work(std::int8_t{});
    case DataType::Int16: return work(std::int16_t{});
    case DataType::Int32: return work(std::int32_t{});
    case DataType::Int64: return work(std::int64_t{});
    case DataType::Float8E4M3FN:
    case DataType::Float8E4M3FNUZ:
    case DataType::Float8E5M2:
    case DataType::Float8E5M2FNUZ:
    case DataType::Float8E8M0:
    case DataType::UInt4:
    case DataType::Bool:
    case DataType::UInt8: return work(std::uint8_t{});
    case DataType::Float16:
    case DataType::BFloat16:
    case DataType::UInt16: return work(std::uint16_t{});
    case DataType::UInt32: return work(std::uint32_t{});
    case DataType::UInt64: return work(std::uint64_t{});
  }
  fail_invariant("a tensor has a known type");
}

template <class Stored>
Stored load(const Tensor& tensor, std::size_t index) {
  Stored value;
  std::memcpy(&value, tensor.data.data() + index * sizeof value, sizeof value);
  return value;
}

}  // namespace

std::size_t bytes_of(DataType type, const Shape& shape) {
  std::size_t bytes = size_of(type);
  for (const std::int64_t size : shape) bytes = checked_mul(bytes, size);
  return bytes;
}

double element(const Tensor& tensor, std::size_t index) {
  if (is_float8(tensor.type)) return float8_to_float(load<std::uint8_t>(tensor, index), tensor.type);
  if (tensor.type == DataType::Float16) return half_to_float(load<std::uint16_t>(tensor, index));
  if (tensor.type == DataType::BFloat16) return bfloat_to_float(load<std::uint16_t>(tensor, index));
  return with_storage_type(
      tensor.type, [&]<class Stored>(Stored) { return static_cast<double>(load<Stored>(tensor, index)); });
}

std::string element_text(const Tensor& tensor, std::size_t index) {
  if (is_float(tensor.type)) return fmt::format("{:.5g}", element(tensor, index));
  return with_storage_type(
      tensor.type, [&]<class Stored>(Stored) { return fmt::format("{}", load<Stored>(tensor, index)); });
}

void set_element(Tensor& tensor, std::size_t index, double value) {
  if (is_float8(tensor.type)) value = float_to_float8(static_cast<float>(value), tensor.type);
  if (tensor.type == DataType::Float16) value = float_to_half(static_cast<float>(value));
  if (tensor.type == DataType::BFloat16) value = float_to_bfloat(static_cast<float>(value));
  with_storage_type(tensor.type, [&]<class Stored>(Stored) {
    const auto stored = static_cast<Stored>(value);
    std::memcpy(tensor.data.data() + index * sizeof stored, &stored, sizeof stored);
  });
}

void make_zeros_and_ones(Tensor& tensor) {
  if (tensor.type != DataType::Bool) return;
  for (std::byte& value : tensor.data) value = std::min(value, std::byte{1});
}

Tensor convert(const Tensor& tensor, DataType type) {
  Tensor result{tensor.name, type, tensor.shape, std::vector<std::byte>(bytes_of(type, tensor.shape))};
  for (std::size_t i = 0; i < count_of(tensor); ++i) {
    const double value = element(tensor, i);
    const double bound = type == DataType::Int32 ? 0x1p31 : 0x1p63;
    const bool is_in_range = is_float8(type)
                                 ? !(std::isfinite(value) && std::fabs(value) > largest_float8(type))
                                 : is_float(type) || (value >= -bound && value < bound);
    if (is_in_range) set_element(result, i, value);
    if (!is_in_range || std::isinf(element(result, i)) != std::isinf(value)) {
      fail(ErrorCode::InvalidArgument, "element {} is {}, which {} cannot hold; scale or clip the data", i,
           element_text(tensor, i), name_of(type));
    }
  }
  return result;
}

}  // namespace tare::cli
