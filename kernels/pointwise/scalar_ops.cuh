// The operations of ir/op.h, under the names that ir::name_of() gives them with "op_" in front.
#pragma once

#include "arch/common.cuh"
#include "pointwise/peak.cuh"

namespace tare {

template <class T>
constexpr bool kIsFloat = kSame<T, float> || kSame<T, double>;

template <class To, class From>
TARE_INLINE To op_convert(From value) {
  if constexpr (kIsFloat<From> && (kSame<To, Int64> || kSame<To, UInt64>)) {
    return value != value ? 0 : static_cast<To>(value);  // the instruction saturates
  } else {
    return static_cast<To>(value);
  }
}

#define TARE_UNARY(name, expression) \
  template <class T>                 \
  TARE_INLINE T op_##name(T a) {     \
    return expression;               \
  }

TARE_UNARY(floor, floor(a))
TARE_UNARY(ceil, ceil(a))
TARE_UNARY(round, rint(a))
TARE_UNARY(sqrt, sqrt(a))
TARE_UNARY(exp, exp(a))
TARE_UNARY(log, log(a))
TARE_UNARY(erf, erf(a))
TARE_UNARY(tanh, tanh(a))
TARE_UNARY(sigmoid, 1 / (1 + exp(-a)))
TARE_UNARY(gelu, T(0.5) * a * erfc(a * T(-0.70710678118654752)))
TARE_UNARY(gelu_tanh, a* op_sigmoid(a*(T(1.5957691216057307) + T(0.071354816272600249) * a * a)))
TARE_UNARY(sin, sin(a))
TARE_UNARY(cos, cos(a))
TARE_UNARY(tan, tan(a))
TARE_UNARY(asin, asin(a))
TARE_UNARY(acos, acos(a))
TARE_UNARY(atan, atan(a))
TARE_UNARY(sinh, sinh(a))
TARE_UNARY(cosh, cosh(a))
TARE_UNARY(asinh, asinh(a))
TARE_UNARY(acosh, acosh(a))
TARE_UNARY(atanh, atanh(a))

// Integers wrap, so their arithmetic is unsigned.
#define TARE_ARITHMETIC(name, symbol)                                              \
  template <class T>                                                               \
  TARE_INLINE T op_##name(T a, T b) {                                              \
    if constexpr (kIsFloat<T>) {                                                   \
      return a symbol b;                                                           \
    } else {                                                                       \
      return static_cast<T>(static_cast<UInt64>(a) symbol static_cast<UInt64>(b)); \
    }                                                                              \
  }

TARE_ARITHMETIC(add, +)
TARE_ARITHMETIC(sub, -)
TARE_ARITHMETIC(mul, *)

// Never fused with a product before it. A softmax's largest score less itself must be 0, and not the
// product's rounding error, which for a scaled mask overflows the exponential.
TARE_INLINE float unfused_sub(float a, float b) { return __fsub_rn(a, b); }
TARE_INLINE double unfused_sub(double a, double b) { return __dsub_rn(a, b); }

#define TARE_BINARY(Result, name, expression) \
  template <class T>                          \
  TARE_INLINE Result op_##name(T a, T b) {    \
    return expression;                        \
  }

TARE_BINARY(T, and, a& b)
TARE_BINARY(T, or, a | b)
TARE_BINARY(T, xor, a ^ b)
TARE_BINARY(T, shift_left, static_cast<UInt64>(b) < 64 ? static_cast<UInt64>(a) << b : 0)
TARE_BINARY(T, shift_right, static_cast<UInt64>(b) < 64 ? static_cast<UInt64>(a) >> b : 0)
TARE_BINARY(T, min, a < b || a != a ? a : b)
TARE_BINARY(T, max, a > b || a != a ? a : b)
TARE_BINARY(bool, equal, a == b)
TARE_BINARY(bool, less, a < b)
TARE_BINARY(bool, less_equal, a <= b)

#if __CUDA_ARCH__ >= 800
TARE_INLINE float op_min(float a, float b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
TARE_INLINE float op_max(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#endif

template <class T>
TARE_INLINE T op_select(bool condition, T yes, T no) {
  return condition ? yes : no;
}

TARE_UNARY(not, ~a)
TARE_INLINE bool op_not(bool a) { return !a; }
TARE_UNARY(neg, kIsFloat<T> ? -a : op_sub(T(0), a))

template <class T>
TARE_INLINE T op_abs(T a) {
  if constexpr (kIsFloat<T>) {
    return fabs(a);
  } else {
    return kSame<T, Int64> && a <= 0 ? op_neg(a) : a;
  }
}

template <class T>
TARE_INLINE T op_div(T a, T b) {
  if constexpr (kIsFloat<T>) {
    return a / b;
  } else {
    return b == 0 ? 0 : kSame<T, Int64> && b == T(-1) ? op_neg(a) : a / b;
  }
}

template <class T>
TARE_INLINE T op_rem(T a, T b) {
  if constexpr (kIsFloat<T>) {
    return fmod(a, b);
  } else {
    return b == 0 || (kSame<T, Int64> && b == T(-1)) ? 0 : a % b;
  }
}

template <class T>
TARE_INLINE T op_pow(T base, T exponent) {
  if constexpr (kIsFloat<T>) {
    return pow(base, exponent);
  } else {
    if (kSame<T, Int64> && static_cast<Int64>(exponent) < 0 && base != 1 && base != T(-1)) return 0;
    UInt64 result = 1, square = base;
    for (UInt64 bits = exponent; bits != 0; bits >>= 1, square *= square) {
      if (bits & 1) result *= square;
    }
    return result;
  }
}

// Quicker forms, for results that are about to be rounded to 16 bits, or that come from a TF32 product.

TARE_INLINE float exp2_quick(float a) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(a));
  return a;
}

constexpr float kLog2E = 1.4426950408889634f;

TARE_INLINE float quick_exp(float a) { return exp2_quick(a * kLog2E); }

TARE_INLINE float quick_div(float a, float b) {
  asm("div.full.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

TARE_INLINE float quick_sigmoid(float a) {
  float result = 1 + quick_exp(-a);
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(result));
  return result;
}

// a * (1 + tanh(inner)) / 2
TARE_INLINE float gate_by_tanh(float a, float inner) {
#if __CUDA_ARCH__ >= 750
  asm("tanh.approx.f32 %0, %0;" : "+f"(inner));
#else
  inner = tanh(inner);
#endif
  return fmaf(0.5f * a, inner, 0.5f * a);
}

TARE_INLINE float quick_gelu_tanh(float a) {
  return gate_by_tanh(a, a * fmaf(0.0356774081f, a * a, 0.7978845608f));
}

// The polynomial is a fit that keeps the result within 3e-5 of the erf form.
TARE_INLINE float quick_gelu(float a) {
  const float square = fminf(a * a, 50.0f);
  return gate_by_tanh(a, a * fmaf(fmaf(-0.000351516788f, square, 0.037005646f), square, 0.797507884f));
}

// For results that stay FP32. These two avoid tanh.approx, and are within 1e-6 of the exact forms.
TARE_INLINE float close_gelu_tanh(float a) {
  return a * quick_sigmoid(a * fmaf(0.0713548163f, a * a, 1.5957691216f));
}

// The normal distribution's tail is formula 26.2.17 of Abramowitz and Stegun.
TARE_INLINE float close_gelu(float a) {
  float t = fmaf(0.2316419f, fabsf(a), 1.0f);
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(t));
  const float series = fmaf(
      fmaf(fmaf(fmaf(0.530702714f, t, -0.726576013f), t, 0.710706871f), t, -0.142248368f), t, 0.127414796f);
  const float tail = series * t * exp2_quick(a * a * (-0.5f * kLog2E));
  return a * (a < 0 ? tail : 1 - tail);
}

// As in src/base/fault.h. It lies in the host's memory, so a run that passes its checks never touches it.
struct Fault {
  Int64 value, low, high, is_set;
};

// Threads that fail together leave the value of any one of them.
TARE_INLINE bool op_check(Int64 value, Int64 low, Int64 high, volatile Fault* fault) {
  if (low <= value && value <= high) return true;
  fault->value = value;
  fault->low = low;
  fault->high = high;
  __threadfence_system();
  fault->is_set = 1;
  return false;
}

}  // namespace tare
