#pragma once

#include "targets/cuda/families/gemm/hopper_tactics.h"

namespace tare::targets::cuda {

constexpr double kCyclesInMicrosecond = 1750;

// The cost model's figures, which bench/cost_fit/gemm_fit.cpp fits. Times are in cycles. All are positive
// doubles.
struct GemmCosts {
  double launch = 6.25;
  double multiply = 0.795;         // times the tensor cores' peak
  double own_rate = 275;           // bytes that one multiprocessor can load in a cycle
  double shared_rate = 8790;       // and that all can together
  double multicast_saving = 3.02;  // divides B's bytes
  double gather = 1.24;            // multiplies A's bytes
  double shortest_row = 104;       // bytes that a narrower row costs all the same
  double load_latency = 2300;
  double softness = 2.41;    // of the maximum of overlapping times
  double element = 8.22;     // for each of a thread's results
  double operation = 0.894;  // for each unit of the epilogue's cost
  double tile = 1200;
  double memory_rate = 2320;   // bytes of the whole result in a cycle
  double input_share = 0.679;  // of A's bytes, which count against that rate
  double last_stores = 0.31;   // of the time to store a single wave, which nothing hides
  double split_k = 847;
  double split_element = 0.157;
  double split_tile = 8192;  // elements, beyond which each takes longer to send
  double split_block = 187;
  double multicast = 3410;
  double cold_weights = 0.796;     // of the time to fetch the first stages, if they cannot load early
  double held_loads = 1710;        // for a tile in which a thread loads two bytes for each of 128 results
  double short_ping_pong = 143;    // for a tile of one or two steps in ping-pong
  double idle_share = 0.326;       // of a last, partial wave, which the busy multiprocessors gain
  double uneven_clusters = 0.438;  // of a wave, when large clusters do not tile the GPU
  double block = 6.49;
};

double estimate_microseconds(const GemmProblem& problem, const GemmTactic& tactic, const Architecture& gpu,
                             const GemmCosts& costs = {});

}  // namespace tare::targets::cuda
