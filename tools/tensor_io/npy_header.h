#pragma once

#include <string>
#include <string_view>

#include "tare/types.h"

namespace tare::cli {

// The Python dictionary at the start of a .npy file.
struct NpyHeader {
  DataType type{};
  Shape shape;
  bool is_big_endian = false;
  bool is_fortran_order = false;
};

NpyHeader parse_npy_header(std::string_view text);

// For little-endian, row-major data of any type but BFloat16.
std::string format_npy_header(DataType type, const Shape& shape);

}  // namespace tare::cli
