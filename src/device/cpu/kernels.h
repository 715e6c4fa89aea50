#pragma once

#include <cstdint>

#include "format/cpu_generated.h"
#include "tare/types.h"

// Vectorised loops over a block of elements.
namespace tare::device::cpu {

// Computes `count` results from as many of each operand. `out` may equal an operand of the same width.
using Kernel = void (*)(void* out, const void* a, const void* b, const void* c, std::int64_t count);
// Works on `rows` rows of `columns` elements.
using RowKernel = void (*)(void* out, const void* in, std::int64_t rows, std::int64_t columns);

// For Select and the operations from Neg on. `type` is that of the last operand. Throws DamagedFile if the
// operation is not defined on it.
Kernel find_kernel(format::CpuOp op, DataType type);
// Combines each row into one element. `combiner` is Add, Mul, Min or Max.
RowKernel find_fold(format::CpuOp combiner, DataType type);
// Combines each column into one element.
RowKernel find_fold_down(format::CpuOp combiner, DataType type);
// Between two compute types, or between a stored type and its compute type, or between Float32 and codes.
Kernel find_conversion(DataType from, DataType to);
Kernel find_copy(std::size_t width);

// min(max(x, low), high), for bounds that are not NaN.
struct Bounds {
  float low, high;
};
// Its second operand is one Bounds.
Kernel find_clamp();

// Its operands are Int64 values and their bounds, and its result one Fault, which threads may share.
Kernel find_check();

// A block of `rows` x `columns` elements that lie anywhere in `memory`. Element (r, c) is at row_offsets[r],
// plus column_offsets[r * column_pitch + c] or, if that is null, start + c * stride.
struct Placement {
  void* memory = nullptr;
  const std::int64_t* row_offsets = nullptr;
  const std::int64_t* column_offsets = nullptr;
  std::int64_t column_pitch = 0, start = 0, stride = 0, rows = 0, columns = 0;
  const std::uint8_t* taken_rows = nullptr;  // optional, and only for accumulating
};

// Copies between a dense block and its placement.
using MoveKernel = void (*)(void* block, const Placement& placement);
MoveKernel find_gather(std::size_t width);
MoveKernel find_scatter(std::size_t width);
// Combines rows of contiguous Float32 elements into the block.
MoveKernel find_accumulate(format::CpuOp combiner);

// The first fills row r with element r of `in`. The second copies `in` to every row.
RowKernel find_spread_across(std::size_t width);
RowKernel find_spread_down(std::size_t width);

// Calls `visit` with a zero of the C++ type that holds a compute type.
template <class Visit>
auto with_compute_type(DataType type, const Visit& visit) {
  switch (type) {
    case DataType::Float32: return visit(float{});
    case DataType::Float64: return visit(double{});
    case DataType::Int64: return visit(std::int64_t{});
    case DataType::UInt64: return visit(std::uint64_t{});
    default: return visit(std::uint8_t{});
  }
}

// Calls `visit` with a zero of the unsigned type of `width` bytes.
template <class Visit>
auto with_width(std::size_t width, const Visit& visit) {
  switch (width) {
    case 1: return visit(std::uint8_t{});
    case 2: return visit(std::uint16_t{});
    case 4: return visit(std::uint32_t{});
    default: return visit(std::uint64_t{});
  }
}

}  // namespace tare::device::cpu
