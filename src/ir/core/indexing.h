#pragma once

#include <optional>
#include <span>

#include "base/dim.h"

namespace tare::ir {

// Variables first, first + 1, ... over these extents.
Dims axis_variables(std::span<const Dim> extents, int first = 0);

// Between positions and row-major offsets.
Dims dense_strides(std::span<const Dim> shape);
Dim flatten(std::span<const Dim> position, std::span<const Dim> shape);
Dims unflatten(const Dim& offset, std::span<const Dim> shape);
// The row-major offset of the axes' own variables.
Dim dense_offset(std::span<const Dim> axes);

// Puts position[k] in place of each variable k below position.size().
Dim at_position(const Dim& index, std::span<const Dim> position);

// offset + the sum of strides[k] * variable k, where neither has variables. Axes of extent 1 get stride 0.
struct Affine {
  Dim offset;
  Dims strides;
};
std::optional<Affine> as_affine(const Dim& index, std::size_t rank);

}  // namespace tare::ir
