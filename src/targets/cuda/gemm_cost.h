#pragma once

#include "targets/cuda/gemm_tactics.h"

namespace tare::targets::cuda {

// The cost model's figures, which bench/gemm_fit.cpp fits. Times are in cycles. All are positive doubles.
struct GemmCosts {
  double launch = 73.8;
  double multiply = 0.728;     // times the tensor cores' peak
  double own_rate = 2170;      // bytes that one multiprocessor can load in a cycle
  double shared_rate = 7710;   // and that all can together
  double paired_saving = 2.2;  // divides B's bytes
  double gather = 1.36;        // multiplies A's bytes
  double shortest_row = 29.6;  // bytes that a narrower row costs all the same
  double load_latency = 2460;
  double softness = 2.97;    // of the maximum of overlapping times
  double element = 10.8;     // for each of a thread's results
  double operation = 0.718;  // for each unit of the epilogue's cost
  double store_rate = 25.6;  // bytes of one multiprocessor's epilogue in a cycle
  double tile = 1220;
  double late_load = 1530;    // for each refill of the epilogue's registers
  double memory_rate = 1770;  // bytes of the whole result in a cycle
  double split = 627;
  double split_element = 0.194;
  double split_block = 153;
  double pair = 2950;
  double cold_weights = 0.795;  // of the time to fetch the first stages' weights, when they cannot load early
  double held_loads =
      163;  // for each tile whose epilogue loads two bytes for each of 128 results of a thread
  double short_turn = 208;        // for each tile of one or two steps that is taken in turns
  double idle_share = 0.517;      // of a last, partial round, which the busy multiprocessors gain
  double uneven_clusters = 0.47;  // of a round, when large clusters do not tile the GPU
  double block = 7.38;
};

double estimate_microseconds(const GemmProblem& problem, const GemmTactic& tactic,
                             const GemmCosts& costs = {});

}  // namespace tare::targets::cuda
