#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <utility>

#include "onnx/proto/errors.h"

namespace tare::onnx {

// Gives each random node a stream of its own, unless two state the same seed.
class RandomSeeds {
 public:
  explicit RandomSeeds(std::optional<std::uint64_t> build_seed) : build_seed_(build_seed) {}

  // The build's seed, and the node's.
  std::pair<std::uint64_t, std::uint64_t> take(std::optional<float> stated) {
    if (!build_seed_) {
      unsupported(
          "fresh random numbers are not supported, since every run of an engine gives the same result; make "
          "them an input of the model, or accept one fixed draw with --random-seed N");
    }
    ++taken_;
    return {*build_seed_, stated ? std::bit_cast<std::uint32_t>(*stated) : next_unstated_++};
  }

  std::int64_t taken() const { return taken_; }

 private:
  std::optional<std::uint64_t> build_seed_;
  std::int64_t taken_ = 0;
  std::uint64_t next_unstated_ = std::uint64_t{1} << 32;
};

}  // namespace tare::onnx
