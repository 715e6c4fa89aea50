#pragma once

#include <omp.h>

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>

#include "device/cpu/team_size.h"
#include "format/cpu_generated.h"
#include "tare/types.h"

// The routines of cpu.fbs, each in its own file. They run on the calling thread's OpenMP team, allocate
// nothing, and give the same bits on any number of threads. Any size may be 0.
namespace tare::device::cpu {

struct RoutineArguments {
  const format::CpuRoutine& record;
  std::array<std::int64_t, 5> sizes;
  std::span<std::byte* const> buffers;

  template <class T>
  const T* input(std::uint32_t k) const {
    return reinterpret_cast<const T*>(buffers[record.inputs()->Get(k)]);
  }
  template <class T>
  T* output(std::uint32_t k) const {
    return reinterpret_cast<T*>(buffers[record.outputs()->Get(k)]);
  }
};

void run_scan(const RoutineArguments& call);
void run_sort(const RoutineArguments& call);
void run_scatter(const RoutineArguments& call);
void run_suppress(const RoutineArguments& call);
void run_write_rows(const RoutineArguments& call);

// Calls visit(T()) for the record's type.
template <class Visit>
void with_element_type(const format::CpuRoutine& record, const Visit& visit) {
  switch (DataType{record.type()}) {
    case DataType::Float32: return visit(float{});
    case DataType::Float64: return visit(double{});
    case DataType::Int64: return visit(std::int64_t{});
    default: return visit(std::uint64_t{});
  }
}

// Integers wrap, and NaN wins in Min and Max.
template <format::CpuCombiner kCombiner, class T>
T combine(T a, T b) {
  using enum format::CpuCombiner;
  using Wrapping = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
  if constexpr (kCombiner == Add) return static_cast<T>(static_cast<Wrapping>(a) + static_cast<Wrapping>(b));
  if constexpr (kCombiner == Mul) return static_cast<T>(static_cast<Wrapping>(a) * static_cast<Wrapping>(b));
  if constexpr (kCombiner == Min) return a < b || std::isnan(a) ? a : b;
  if constexpr (kCombiner == Max) return a > b || std::isnan(a) ? a : b;
  return b;
}

}  // namespace tare::device::cpu
