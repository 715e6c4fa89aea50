#pragma once

#include <bit>
#include <cstdint>
#include <optional>

#include "ir/core/graph_builder.h"

namespace tare::onnx {

// Gives each random node a stream of its own, unless two state the same seed.
class RandomSeeds {
 public:
  // The context's seed comes in parts, so that a kernel that takes it can still count in 32 bits.
  static constexpr int kPartBits = 22;

  RandomSeeds(ir::GraphBuilder& builder, std::uint64_t default_seed)
      : builder_(builder), default_seed_(default_seed) {}

  // The lowest bits first.
  const Dims& context_seed() {
    constexpr std::int64_t kMask = (1 << kPartBits) - 1;
    for (auto shift = static_cast<int>(parts_.size()) * kPartBits; shift < 64; shift += kPartBits) {
      const auto usual = static_cast<std::int64_t>(default_seed_ >> shift) & kMask;
      parts_.push_back(builder_.add_symbol({"the random seed", 0, usual, kMask, false, shift}));
    }
    return parts_;
  }
  std::uint64_t node_seed(std::optional<float> stated) {
    return stated ? std::bit_cast<std::uint32_t>(*stated) : next_unstated_++;
  }

 private:
  ir::GraphBuilder& builder_;
  std::uint64_t default_seed_;
  Dims parts_;
  std::uint64_t next_unstated_ = std::uint64_t{1} << 32;
};

}  // namespace tare::onnx
