// An 8-bit product for processors with AVX2 but no VNNI, where oneDNN's sums of two products saturate. It
// multiplies in 16 bits, and adds in 32.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "device/cpu/task.h"
#include "format/engine_generated.h"

namespace tare::device::cpu {

// Weights in panels of 16 columns, each as [pair along the depth][column][2].
struct WeightPanels {
  std::int64_t columns = 0, depth = 0;
  bool is_conv = false;  // then they arrive as (columns, depth), and else as (depth, columns)

  // Null unless the product, whose weights are constant, gains by it on this processor.
  static std::optional<WeightPanels> of(const format::CpuProduct& product,
                                        std::span<const std::int64_t> exprs);

  std::int64_t bytes() const;
  // In place.
  void pack(std::byte* weights) const;
  bool operator==(const WeightPanels&) const = default;
};

std::unique_ptr<Task> make_widening_task(const format::CpuProduct& product,
                                         std::span<const std::int64_t> exprs, const WeightPanels& panels);

}  // namespace tare::device::cpu
