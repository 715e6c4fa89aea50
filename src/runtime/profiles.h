#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "format/engine_generated.h"
#include "runtime/shapes.h"
#include "tare/engine_info.h"

namespace tare::runtime {

// What one shape for each input comes to.
struct Sizes {
  std::size_t profile = 0;
  std::vector<std::int64_t> exprs;  // the value of each of its Profile.exprs
};

// Chooses among an engine's profiles, or keeps to `only`. It refers to its arguments. Every failure is
// InvalidArgument.
class Profiles {
 public:
  Profiles(const format::Engine& engine, const EngineInfo& info, std::optional<std::size_t> only = {})
      : engine_(engine),
        profiles_(info.profiles),
        first_(only.value_or(0)),
        end_(only ? *only + 1 : info.profiles.size()) {}

  // Some profile must take this shape for the input.
  void require_in_range(std::size_t input, const Shape& shape) const;
  // On the profile with the nearest `opt`, of those whose ranges hold every shape.
  Sizes resolve(std::span<const Shape> shapes, const RunSettings& settings = {}) const;
  // Replaces each size of -1 with the greatest that a profile allows beside the other sizes.
  std::vector<Shape> complete(std::span<const Shape> shapes) const;

 private:
  const format::Profile& record(std::size_t profile) const { return *engine_.profiles()->Get(profile); }
  bool holds(std::size_t profile, std::span<const Shape> shapes) const;
  [[noreturn]] void refuse(std::span<const Shape> shapes) const;

  const format::Engine& engine_;
  const std::vector<ProfileInfo>& profiles_;
  std::size_t first_, end_;
};

}  // namespace tare::runtime
