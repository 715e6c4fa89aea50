// Products where oneDNN's fall short. It has no direct kernel for some convolutions. With only AVX2, its
// 8-bit sums saturate, and its float convolutions gain little from a second thread.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "device/cpu/task.h"
#include "format/engine_generated.h"

namespace tare::device::cpu {

// Weights in panels of 16 columns, each as [depth][column], or for codes as [pair][column][2].
struct WeightPanels {
  std::int64_t columns = 0, depth = 0;
  std::int64_t channels = 0;  // the depth of one tap
  bool are_codes = false;
  bool is_conv = false;  // then they arrive as (columns, depth), and else as (depth, columns)

  // Null unless the product, whose weights are constant, has one matrix of them.
  static std::optional<WeightPanels> of(const format::CpuProduct& product,
                                        std::span<const std::int64_t> exprs);

  // On this processor, even where oneDNN has a direct kernel.
  bool beat_onednn(const format::CpuProduct& product) const;
  std::int64_t bytes() const;
  // In place.
  void pack(std::byte* weights) const;
  bool operator==(const WeightPanels&) const = default;
};

std::unique_ptr<Task> make_panel_task(const format::CpuProduct& product, std::span<const std::int64_t> exprs,
                                      const WeightPanels& panels);

}  // namespace tare::device::cpu
