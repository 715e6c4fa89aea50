#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "targets/cuda/codegen/tile_body.h"
#include "targets/cuda/families/family.h"

namespace tare::targets::cuda {

// What decides the best configuration of kernels/gemm/hopper_gemm.cuh. Sizes are at the `opt` shapes.
struct GemmProblem {
  std::int64_t batches = 1, rows = 1, columns = 1;
  int tile_k = 64, steps = 1;  // in 16-bit elements, whatever the type: a byte costs the same in each
  bool gathers = false;        // A is an image
  bool has_packed_b = false;   // B is weights
  bool has_one_b = false;      // the same for every batch
  EpilogueCost epilogue;
  bool splits = false;  // 3xTF32
  bool is_narrow = false, is_float8 = false;

  auto operator<=>(const GemmProblem&) const = default;
};

// The template's Config says what these mean.
struct GemmTactic {
  int consumers = 1, row_blocks = 1, tile_n = 64, stages = 2;
  int split_k = 1;
  int occupancy = 1;  // blocks that are to fit on one multiprocessor
  bool is_ping_pong = false, multicasts = false, splits = false;
  int promotion_steps = 0;
  bool is_biased = false;  // it changes the last bits, so a layer's parts must all keep it

  int tile_m() const { return (is_ping_pong ? 1 : consumers) * row_blocks * 64; }
  int cluster() const { return split_k * (multicasts ? 2 : 1); }
  // A split product also holds one stage's terms, and both parts of its rows. FP8 holds one block's terms.
  int sum_registers() const {
    return splits ? tile_n + 32 : (row_blocks + (promotion_steps > 0 ? 1 : 0)) * tile_n / 2;
  }
  bool moves_registers() const {
    return consumers > 1 && occupancy == 1 && sum_registers() >= (consumers == 2 ? 96 : 64);
  }
  int threads() const { return consumers * 128 + (moves_registers() || splits ? 128 : 32); }
  // What a consumer has left for its epilogue's loads.
  int spare_registers() const;
  int shared_bytes(int tile_k) const;
  // The tiles, or pairs of tiles, that clusters take in turn.
  std::int64_t tiles(const GemmProblem& problem) const;
  std::string text() const;
};

// Every tactic worth considering, quickest first by the cost model. Never empty.
std::vector<Tactic> rank_tactics(const GemmProblem& problem, const Architecture& gpu);

// Whether it will take a Matmul's operands where they lie, if tma_can_read_transposed() holds for them.
bool takes_transposed_operands(const Workload& workload);

// Null unless the template takes the workload's product, with its operands as they lie.
std::optional<GemmProblem> as_hopper_gemm(const Workload& workload);

}  // namespace tare::targets::cuda
