#pragma once

#include "arch/basics.cuh"

namespace tare {

// Where packed weights hold a column, as in codegen/operands.h.
template <int kVectorSize>
TARE_INLINE unsigned place_of_column(unsigned column) {
  constexpr unsigned kRun = most(kVectorSize, 2);
  const unsigned within = column % 32, turn = within / kRun % 4,
                 slot = within / kRun / 4 * kRun + within % kRun;
  return column - within + slot / 2 * 8 + (kRun == 4 ? turn % 2 * 2 + turn / 2 : turn) * 2 + slot % 2;
}

}  // namespace tare
