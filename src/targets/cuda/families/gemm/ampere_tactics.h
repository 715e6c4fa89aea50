#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "targets/cuda/codegen/tile_body.h"
#include "targets/cuda/families/family.h"

namespace tare::targets::cuda {

// What decides the best configuration of kernels/gemm/ampere_gemm.cuh. Sizes are at the `opt` shapes.
struct AmpereProblem {
  std::int64_t batches = 1, rows = 1, columns = 1;
  std::int64_t depth_bytes = 16;
  int checked_axes = 0;
  EpilogueCost epilogue;
  bool splits = false;  // 3xTF32

  auto operator<=>(const AmpereProblem&) const = default;
};

// The template's Config says what these mean.
struct AmpereTactic {
  int warps_m = 1, warps_n = 1, row_blocks = 1, column_groups = 1, slices = 1;
  int slice_bytes = 64, stages = 2;
  int occupancy = 1;  // blocks that are to fit on one multiprocessor
  int address_registers = 0, split_registers = 0;

  int tile_m() const { return warps_m * row_blocks * 16; }
  int tile_n() const { return warps_n * column_groups * 32; }
  int row_bytes() const { return slices * slice_bytes; }
  int threads() const { return warps_m * warps_n * slices * 32; }
  // What a thread has left while it multiplies, and afterwards.
  int spare_registers() const;
  int registers_for_epilogue() const;
  // Whether the epilogue's loads start before the product.
  bool loads_early() const { return spare_registers() >= 32; }
  int shared_bytes() const;
  std::int64_t blocks(const AmpereProblem& problem) const;
  std::string text() const;
};

// Every tactic worth considering, quickest first by the cost model. Never empty.
std::vector<Tactic> rank_tactics(const AmpereProblem& problem, const Architecture& gpu);

// Null unless the template takes the workload's product, with its operands as they lie.
std::optional<AmpereProblem> as_ampere_gemm(const Workload& workload);

}  // namespace tare::targets::cuda
