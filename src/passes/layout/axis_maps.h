#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/dim.h"

namespace tare::passes {

// Axes split into finer ones. Row-major order is unchanged.
struct Refinement {
  Dims axes;
  Dims position;            // each old axis, over the new ones
  std::vector<int> parent;  // of each new axis
};

// Splits axes wherever `offset` divides them, which makes the offset of a reshaped transpose affine.
Refinement refine(const Dims& axes, const Dim& offset);

// The inverse of an offset that reaches every element of a tensor. Several positions may share an element:
// they differ along the free axes, which the offset does not use.
class InverseOffset {
 public:
  static std::optional<InverseOffset> of(const Dims& axes, const Dim& offset, const Dim& elements);

  // How many positions share an element.
  Dim repeats() const { return product(extents(free_)); }
  // The position that is number `repeat` of those at `element`.
  Dims position(const Dim& element, const Dim& repeat = 0) const;

 private:
  Dims extents(const std::vector<int>& axes) const;

  Refinement refinement_;
  std::vector<int> used_, free_;  // outermost first
};

}  // namespace tare::passes
