#include <algorithm>

#include "base/error.h"
#include "base/scalar_ops.h"
#include "device/cpu/kernels.h"
#include "device/cpu/scalar_ops.h"
#include "device/cpu/vectorize.h"

namespace tare::device::cpu {
namespace {

template <CpuOp op, class T>
void apply_block(void* out, const void* a, const void* b, const void* c, std::int64_t count) {
  const auto* first = static_cast<const T*>(op == CpuOp::Select ? b : a);
  const auto* second = static_cast<const T*>(op == CpuOp::Select ? c : op >= CpuOp::Add ? b : a);
  auto* results = static_cast<std::conditional_t<op >= CpuOp::Equal, std::uint8_t, T>*>(out);
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) {
    const T x = first[i], y = second[i];
    if constexpr (op == CpuOp::Select) {
      results[i] = static_cast<const std::uint8_t*>(a)[i] != 0 ? x : y;
    } else if constexpr (op >= CpuOp::Equal) {
      results[i] = op == CpuOp::Equal ? x == y : op == CpuOp::Less ? x < y : x <= y;
    } else {
      results[i] = compute<op>(x, y);
    }
  }
}

// Only the element can be NaN, so each choice is one instruction, where Min and Max take four.
void clamp_block(void* out, const void* in, const void* bounds, const void* /*c*/, std::int64_t count) {
  const float low = static_cast<const Bounds*>(bounds)->low, high = static_cast<const Bounds*>(bounds)->high;
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) {
    const float x = static_cast<const float*>(in)[i];
    const float raised = x < low ? low : x;
    static_cast<float*>(out)[i] = high < raised ? high : raised;
  }
}

template <CpuOp op, class T, int count>
void combine_partials(T* partials, const T* more) {
#pragma omp simd
  for (int i = 0; i < count; ++i) partials[i] = compute<op>(partials[i], more[i]);
}

// The order of the operations is the same at every vector width, and so is the result.
template <CpuOp op, class T>
void fold_rows(void* out, const void* in, std::int64_t rows, std::int64_t columns) {
  constexpr int kPartials = 16;
  for (std::int64_t r = 0; r < rows; ++r) {
    const T* row = static_cast<const T*>(in) + r * columns;
    T total = row[0];
    std::int64_t column = 1;
    if (columns >= kPartials) {
      // A minimum or a maximum takes several dependent instructions, so it keeps four vectors under way.
      constexpr int kWide = op == CpuOp::Min || op == CpuOp::Max ? 4 * kPartials : kPartials;
      T partials[kWide];
      std::copy_n(row, column = kPartials, partials);
      if (kWide > kPartials && columns >= kWide) {
        std::copy_n(row, kWide, partials);
        for (column = kWide; column + kWide <= columns; column += kWide) {
#pragma GCC unroll 4
          for (int part = 0; part < kWide; part += kPartials)
            combine_partials<op, T, kPartials>(partials + part, row + column + part);
        }
        for (int part = kPartials; part < kWide; part += kPartials)
          combine_partials<op, T, kPartials>(partials, partials + part);
      }
      for (; column + kPartials <= columns; column += kPartials)
        combine_partials<op, T, kPartials>(partials, row + column);
      combine_partials<op, T, kPartials / 2>(partials, partials + kPartials / 2);
      combine_partials<op, T, kPartials / 4>(partials, partials + kPartials / 4);
      total = compute<op>(compute<op>(partials[0], partials[2]), compute<op>(partials[1], partials[3]));
    }
    for (; column < columns; ++column) total = compute<op>(total, row[column]);
    static_cast<T*>(out)[r] = total;
  }
}

template <class T>
constexpr bool is_defined(CpuOp op) {
  using enum format::CpuOp;
  if (op < Neg) return op == Select;
  const bool is_for_integers = op == Not || (op >= And && op < Equal),
             is_for_floats = op >= Floor && op < Add;
  return std::is_integral_v<T> ? !is_for_floats : !is_for_integers;
}

// Wider vectors do not help operations that call the C library or divide integers.
template <class T>
constexpr bool gains_from_vectors(CpuOp op) {
  using enum format::CpuOp;
  if (op >= Exp && op < Add) return std::is_same_v<T, float> && op < Sin;  // float_math.h has these
  if (op == Div) return std::is_floating_point_v<T>;
  return op != Rem && op != Pow && (op < ShiftLeft || op >= Equal);
}

template <class T, CpuOp op>
Kernel kernel_of() {
  if constexpr (!is_defined<T>(op)) {
    return nullptr;
  } else if constexpr (gains_from_vectors<T>(op)) {
    return vectorized<apply_block<op, T>>();
  } else {
    return apply_block<op, T>;
  }
}

template <class T>
Kernel kernel_for(CpuOp op) {
  switch (op) {
#define TARE_CASE(name, ...) \
  case CpuOp::name: return kernel_of<T, CpuOp::name>();
    TARE_SCALAR_OPS(TARE_CASE)
    TARE_CASE(FloorDiv, )
    TARE_CASE(FloorMod, )
#undef TARE_CASE
    default: return nullptr;
  }
}

}  // namespace

Kernel find_kernel(CpuOp op, DataType type) {
  const Kernel kernel = with_compute_type(type, [op]<class T>(T) { return kernel_for<T>(op); });
  if (kernel == nullptr) {
    fail(ErrorCode::DamagedFile, "{} is not defined on {}", format::EnumNameCpuOp(op), name_of(type));
  }
  return kernel;
}

Kernel find_clamp() { return vectorized<clamp_block>(); }

RowKernel find_fold(CpuOp combiner, DataType type) {
  return with_compute_type(type, [combiner]<class T>(T) {
    switch (combiner) {
      case CpuOp::Add: return vectorized<fold_rows<CpuOp::Add, T>>();
      case CpuOp::Mul: return vectorized<fold_rows<CpuOp::Mul, T>>();
      case CpuOp::Min: return vectorized<fold_rows<CpuOp::Min, T>>();
      default: return vectorized<fold_rows<CpuOp::Max, T>>();
    }
  });
}

}  // namespace tare::device::cpu
