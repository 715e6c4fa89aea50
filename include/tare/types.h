#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

namespace tare {

// The numbers are ONNX's, and are stable.
enum class DataType : std::uint8_t {
  Float32 = 1,
  UInt8 = 2,
  Int8 = 3,
  UInt16 = 4,
  Int16 = 5,
  Int32 = 6,
  Int64 = 7,
  Bool = 9,  // one byte, 0 or 1
  Float16 = 10,
  Float64 = 11,
  UInt32 = 12,
  UInt64 = 13,
  BFloat16 = 16,
  Float8E4M3FN = 17,
  Float8E4M3FNUZ = 18,
  Float8E5M2 = 19,
  Float8E5M2FNUZ = 20,
  // Only inside a model. As an input or an output, a 4-bit integer becomes an 8-bit one.
  UInt4 = 21,
  Int4 = 22,
  Float8E8M0 = 24,
};

// No part of the API.
namespace detail {

enum class TypeKind : std::uint8_t { Float, Signed, Unsigned, Bool };

struct TypeTraits {
  DataType type;
  std::string_view name;
  int bits;
  TypeKind kind;
  DataType computed_as;  // in an expression
};

inline constexpr TypeTraits kElementTypes[] = {
    {DataType::Float8E4M3FN, "float8_e4m3fn", 8, TypeKind::Float, DataType::Float32},
    {DataType::Float8E4M3FNUZ, "float8_e4m3fnuz", 8, TypeKind::Float, DataType::Float32},
    {DataType::Float8E5M2, "float8_e5m2", 8, TypeKind::Float, DataType::Float32},
    {DataType::Float8E5M2FNUZ, "float8_e5m2fnuz", 8, TypeKind::Float, DataType::Float32},
    {DataType::Float8E8M0, "float8_e8m0fnu", 8, TypeKind::Float, DataType::Float32},
    {DataType::Float16, "float16", 16, TypeKind::Float, DataType::Float32},
    {DataType::BFloat16, "bfloat16", 16, TypeKind::Float, DataType::Float32},
    {DataType::Float32, "float32", 32, TypeKind::Float, DataType::Float32},
    {DataType::Float64, "float64", 64, TypeKind::Float, DataType::Float64},
    {DataType::Int4, "int4", 4, TypeKind::Signed, DataType::Int64},
    {DataType::Int8, "int8", 8, TypeKind::Signed, DataType::Int64},
    {DataType::Int16, "int16", 16, TypeKind::Signed, DataType::Int64},
    {DataType::Int32, "int32", 32, TypeKind::Signed, DataType::Int64},
    {DataType::Int64, "int64", 64, TypeKind::Signed, DataType::Int64},
    {DataType::UInt4, "uint4", 4, TypeKind::Unsigned, DataType::Int64},
    {DataType::UInt8, "uint8", 8, TypeKind::Unsigned, DataType::Int64},
    {DataType::UInt16, "uint16", 16, TypeKind::Unsigned, DataType::Int64},
    {DataType::UInt32, "uint32", 32, TypeKind::Unsigned, DataType::Int64},
    {DataType::UInt64, "uint64", 64, TypeKind::Unsigned, DataType::UInt64},
    {DataType::Bool, "bool", 8, TypeKind::Bool, DataType::Bool},
};

// By number, since the passes ask often.
inline constexpr auto kTypesByNumber = [] {
  std::array<TypeTraits, 32> all{};
  all.fill({DataType{}, "unknown", 0, TypeKind::Bool, DataType{}});
  for (const TypeTraits& traits : kElementTypes) all[static_cast<std::size_t>(traits.type)] = traits;
  return all;
}();

constexpr const TypeTraits& traits_of(DataType type) {
  const auto number = static_cast<std::size_t>(type);
  return kTypesByNumber[number < kTypesByNumber.size() ? number : 0];
}

}  // namespace detail

// Bytes in one element, rounded up; 0 for a number that is no DataType.
constexpr std::size_t size_of(DataType type) { return (detail::traits_of(type).bits + 7) / 8; }

// NumPy's name for the type.
constexpr std::string_view name_of(DataType type) { return detail::traits_of(type).name; }

// Tensors are dense and row-major.
using Shape = std::vector<std::int64_t>;

// The shapes that an input may take. Kernels are chosen for `opt`. A fixed shape has all three equal.
struct ShapeRange {
  Shape min, opt, max;

  static ShapeRange fixed(const Shape& shape) { return {shape, shape, shape}; }
};

}  // namespace tare
