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

// There are no vector instructions that divide integers, but doubles divide small ones exactly.
template <CpuOp op>
void divide_indices(void* out, const void* a, const void* b, const void* c, std::int64_t count) {
  constexpr std::uint64_t kLimit = 1 << 30;
  const auto *dividends = static_cast<const std::int64_t*>(a),
             *divisors = static_cast<const std::int64_t*>(b);
  std::uint64_t bits = 0;
  for (std::int64_t i = 0; i < count; ++i)
    bits |= (static_cast<std::uint64_t>(dividends[i]) + kLimit) / 2 |
            (static_cast<std::uint64_t>(divisors[i]) - 1);
  if (bits >= kLimit) return apply_block<op, std::int64_t>(out, a, b, c, count);
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) {
    const auto x = static_cast<std::int32_t>(dividends[i]), y = static_cast<std::int32_t>(divisors[i]);
    const auto truncated = static_cast<std::int32_t>(static_cast<double>(x) / y);
    const std::int32_t quotient = truncated - (truncated * y > x ? 1 : 0);
    static_cast<std::int64_t*>(out)[i] = op == CpuOp::FloorDiv ? quotient : x - quotient * y;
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
  } else if constexpr (std::is_same_v<T, std::int64_t> && (op == CpuOp::FloorDiv || op == CpuOp::FloorMod)) {
    return vectorized<divide_indices<op>>();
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

}  // namespace tare::device::cpu
