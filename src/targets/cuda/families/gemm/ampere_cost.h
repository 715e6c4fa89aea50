#pragma once

#include "targets/cuda/families/gemm/ampere_tactics.h"

namespace tare::targets::cuda {

// The Ampere cost model's figures, which bench/cost_fit/gemm_fit.cpp can fit. These follow from the
// hardware's rates, and the architecture table scales them to each GPU. Times are in cycles. All are positive
// doubles.
struct AmpereCosts {
  double launch = 1500;
  double multiply = 1;       // times the tensor cores' peak
  double lone_warp = 1;      // added to that, over the number of warps on the multiprocessor
  double shared_rate = 128;  // bytes of shared memory in a cycle
  double own_rate = 56;      // bytes that one multiprocessor can load in a cycle
  double l2_share = 1;       // of the architecture's rate
  double copy = 6;           // to issue one of a warp's copies
  double checked_copy = 4;   // more, for each checked axis
  double short_row = 1.2;    // multiplies the bytes of rows below 128
  double load_latency = 900;
  double first_load = 900;
  double step = 60;
  double softness = 3;   // of the maximum of overlapping times
  double element = 4;    // for each of a thread's results
  double operation = 1;  // for each unit of the epilogue's cost
  double store_rate = 28;
  double late_load = 300;  // when the epilogue's loads cannot start before the product
  double slice = 8;        // bytes that each further slice moves for each result
  double uneven = 0.8;     // how much of a last, partial wave counts
  double crowding = 100;   // when the next kernel has no room to start early
  double block = 1;
};

double estimate_microseconds(const AmpereProblem& problem, const AmpereTactic& tactic,
                             const Architecture& gpu, const AmpereCosts& costs = {});

}  // namespace tare::targets::cuda
