// The kernels of reductions. The order of their operations is the same at every vector width, and so is the
// result.
#include <algorithm>
#include <bit>
#include <limits>

#include "device/cpu/kernels.h"
#include "device/cpu/scalar_ops.h"
#include "device/cpu/vectorize.h"

namespace tare::device::cpu {
namespace {

constexpr int kPartials = 16;

template <CpuOp op, class T>
void combine_runs(T* totals, const T* more, std::int64_t count) {
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) totals[i] = compute<op>(totals[i], more[i]);
}

template <CpuOp op, class T>
T fold_row(const T* row, std::int64_t columns) {
  T total = row[0];
  std::int64_t column = 1;
  if (columns >= kPartials) {
    T partials[kPartials];
    std::copy_n(row, column = kPartials, partials);
    for (; column + kPartials <= columns; column += kPartials)
      combine_runs<op>(partials, row + column, kPartials);
    combine_runs<op>(partials, partials + kPartials / 2, kPartials / 2);
    combine_runs<op>(partials, partials + kPartials / 4, kPartials / 4);
    total = compute<op>(compute<op>(partials[0], partials[2]), compute<op>(partials[1], partials[3]));
  }
  for (; column < columns; ++column) total = compute<op>(total, row[column]);
  return total;
}

// Floats are compared as integers, which takes no chain of tests for NaN. A key rises with the value for a
// maximum, and falls with it for a minimum. The shift wraps the NaNs at the bottom round to the top.
template <CpuOp op>
float extreme_of(const float* row, std::int64_t columns) {
  constexpr std::uint32_t kNaNs = (1 << 23) - 1, kSign = op == CpuOp::Min ? 1U << 31 : 0;
  const auto ordered = [](std::uint32_t bits) {
    return bits ^ (static_cast<std::uint32_t>(static_cast<std::int32_t>(bits) >> 31) >> 1);
  };
  std::int32_t highest = std::numeric_limits<std::int32_t>::min();
  for (std::int64_t i = 0; i < columns; ++i) {
    const std::uint32_t key = ordered(std::bit_cast<std::uint32_t>(row[i]) ^ kSign) - kNaNs;
    highest = std::max(highest, static_cast<std::int32_t>(key));
  }
  return std::bit_cast<float>(ordered(static_cast<std::uint32_t>(highest) + kNaNs) ^ kSign);
}

template <CpuOp op, class T>
void fold_rows(void* out, const void* in, std::int64_t rows, std::int64_t columns) {
  for (std::int64_t r = 0; r < rows; ++r) {
    const T* row = static_cast<const T*>(in) + r * columns;
    if constexpr (std::is_same_v<T, float> && (op == CpuOp::Min || op == CpuOp::Max)) {
      static_cast<T*>(out)[r] = extreme_of<op>(row, columns);
    } else {
      static_cast<T*>(out)[r] = fold_row<op>(row, columns);
    }
  }
}

template <CpuOp op, class T>
void fold_down(void* out, const void* in, std::int64_t rows, std::int64_t columns) {
  const auto* block = static_cast<const T*>(in);
  std::copy_n(block, columns, static_cast<T*>(out));
  for (std::int64_t r = 1; r < rows; ++r)
    combine_runs<op>(static_cast<T*>(out), block + r * columns, columns);
}

template <CpuOp op>
void accumulate(void* block, const Placement& placement) {
  const float* memory = static_cast<const float*>(placement.memory) + placement.start;
  for (std::int64_t r = 0, columns = placement.columns; r < placement.rows; ++r) {
    if (placement.taken_rows == nullptr || placement.taken_rows[r] != 0)
      combine_runs<op>(static_cast<float*>(block) + r * columns, memory + placement.row_offsets[r], columns);
  }
}

template <class Visit>
auto with_reduction(CpuOp combiner, const Visit& visit) {
  switch (combiner) {
    case CpuOp::Add: return visit.template operator()<CpuOp::Add>();
    case CpuOp::Mul: return visit.template operator()<CpuOp::Mul>();
    case CpuOp::Min: return visit.template operator()<CpuOp::Min>();
    default: return visit.template operator()<CpuOp::Max>();
  }
}

}  // namespace

RowKernel find_fold(CpuOp combiner, DataType type) {
  return with_compute_type(type, [combiner]<class T>(T) {
    return with_reduction(combiner, []<CpuOp op>() { return vectorized<fold_rows<op, T>>(); });
  });
}

RowKernel find_fold_down(CpuOp combiner, DataType type) {
  return with_compute_type(type, [combiner]<class T>(T) {
    return with_reduction(combiner, []<CpuOp op>() { return vectorized<fold_down<op, T>>(); });
  });
}

MoveKernel find_accumulate(CpuOp combiner) {
  return with_reduction(combiner, []<CpuOp op>() { return vectorized<accumulate<op>>(); });
}

}  // namespace tare::device::cpu
