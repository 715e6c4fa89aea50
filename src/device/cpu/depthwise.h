// The depthwise convolutions that oneDNN has no kernel for. Its general ones take up to a hundred times as
// long.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "device/cpu/task.h"
#include "format/engine_generated.h"

namespace tare::device::cpu {

// Weights as [tap][channel].
struct DepthwiseWeights {
  std::int64_t channels = 0, taps = 0;
  bool are_codes = false;

  // Null unless the product, whose weights are constant, is depthwise.
  static std::optional<DepthwiseWeights> of(const format::CpuProduct& product,
                                            std::span<const std::int64_t> exprs);

  std::int64_t bytes() const { return channels * taps * (are_codes ? 1 : 4); }
  // In place.
  void pack(std::byte* weights) const;
  bool operator==(const DepthwiseWeights&) const = default;
};

std::unique_ptr<Task> make_depthwise_task(const format::CpuProduct& product,
                                          std::span<const std::int64_t> exprs,
                                          const DepthwiseWeights& weights);

}  // namespace tare::device::cpu
