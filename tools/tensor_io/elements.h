#pragma once

#include <cstddef>

#include "base/data_type.h"
#include "tare/runtime.h"

// A host tensor's elements, whatever their type.
namespace tare::cli {

// NumPy itself lacks these, so .npy files hold them as float32.
constexpr bool is_saved_as_float32(DataType type) { return type == DataType::BFloat16 || is_float8(type); }

std::size_t bytes_of(DataType type, const Shape& shape);
inline std::size_t count_of(const Tensor& tensor) { return tensor.data.size() / size_of(tensor.type); }

// Exact, but for 64-bit integers above 2^53.
double element(const Tensor& tensor, std::size_t index);
std::string element_text(const Tensor& tensor, std::size_t index);

// An integer type must be able to hold `value`.
void set_element(Tensor& tensor, std::size_t index, double value);

// Makes each byte of a Bool tensor 0 or 1, and leaves any other as it is.
void make_zeros_and_ones(Tensor& tensor);

// To a float type, Int32 or Int64. Throws if a value does not fit.
Tensor convert(const Tensor& tensor, DataType type);

}  // namespace tare::cli
