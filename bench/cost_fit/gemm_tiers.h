// What tare-gemm-sweep and tare-gemm-fit must know of each tier of tensor-core products.
#pragma once

#include <string_view>
#include <tuple>

#include "targets/cuda/cuda_target.h"
#include "targets/cuda/families/gemm/ampere_cost.h"
#include "targets/cuda/families/gemm/hopper_cost.h"

namespace tare::targets::cuda {

struct HopperTier {
  using Problem = GemmProblem;
  using Tactic = GemmTactic;
  using Costs = GemmCosts;

  // The factor by which a fit may change each figure.
  static constexpr double kLeeway = 16;
  static constexpr std::string_view kColumns =
      "batches,rows,columns,tile_k,steps,gathers,cost,load_bytes,store_bytes,"
      "consumers,row_blocks,tile_n,stages,split_k,occupancy,is_ping_pong,multicasts";
  static auto columns(Problem& p, Tactic& t) {
    return std::tie(p.batches, p.rows, p.columns, p.tile_k, p.steps, p.gathers, p.epilogue.operations,
                    p.epilogue.load_bytes, p.epilogue.store_bytes, t.consumers, t.row_blocks, t.tile_n,
                    t.stages, t.split_k, t.occupancy, t.is_ping_pong, t.multicasts);
  }

  static Architecture gpu() { return architecture_of(90); }
  static auto problem_of(const Workload& workload) { return as_hopper_gemm(workload); }
  static double estimate(const Problem& problem, const Tactic& tactic, const Costs& costs) {
    return estimate_microseconds(problem, tactic, gpu(), costs);
  }
};

// A portable engine's tactics, compiled for sm_90.
struct AmpereTier {
  using Problem = AmpereProblem;
  using Tactic = AmpereTactic;
  using Costs = AmpereCosts;

  // The figures also serve GPUs that were not timed, so they must keep their meaning.
  static constexpr double kLeeway = 2;
  static constexpr std::string_view kColumns =
      "batches,rows,columns,depth_bytes,checked_axes,cost,load_bytes,store_bytes,"
      "warps_m,warps_n,row_blocks,column_groups,slices,slice_bytes,stages,occupancy,address_registers";
  static auto columns(Problem& p, Tactic& t) {
    return std::tie(p.batches, p.rows, p.columns, p.depth_bytes, p.checked_axes, p.epilogue.operations,
                    p.epilogue.load_bytes, p.epilogue.store_bytes, t.warps_m, t.warps_n, t.row_blocks,
                    t.column_groups, t.slices, t.slice_bytes, t.stages, t.occupancy, t.address_registers);
  }

  static Architecture gpu() { return HopperTier::gpu().limited_to(portable_architecture()); }
  static auto problem_of(const Workload& workload) { return as_ampere_gemm(workload); }
  static double estimate(const Problem& problem, const Tactic& tactic, const Costs& costs) {
    return estimate_microseconds(problem, tactic, portable_architecture(), costs);
  }
};

// A T4's, likewise. They share the Ampere tier's figures, and are not fitted.
struct TuringTier : AmpereTier {
  static Architecture gpu() { return HopperTier::gpu().limited_to(architecture_of(75)); }
  static double estimate(const Problem& problem, const Tactic& tactic, const Costs& costs) {
    return estimate_microseconds(problem, tactic, gpu(), costs);
  }
};

}  // namespace tare::targets::cuda
