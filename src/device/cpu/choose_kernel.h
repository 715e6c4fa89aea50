#pragma once

#include <cstdint>
#include <vector>

#include "device/cpu/dnnl_problem.h"

// A kernel's scratchpad depends on the processor and grows with the threads, but the file fixes the `room`
// for it. These choose within that room, and use at most the calling thread's team.
namespace tare::device::cpu {

struct DnnlKernel {
  dnnl::primitive_desc description;
  int threads = 1;  // it must be created and run with a team of this size
  // The layouts that the weights pass through at each run. They lie in the room too, before the scratchpad.
  std::vector<dnnl::memory::desc> rearrangements;
};

// The bytes of the room that a layout takes.
std::int64_t room_for(const dnnl::memory::desc& layout);

// The layout in which to keep constant weights.
dnnl::memory::desc choose_layout(const DnnlProblem& problem, std::int64_t room, const dnnl::engine& engine);

DnnlKernel choose_kernel(const DnnlProblem& problem, const dnnl::memory::desc& stored, std::int64_t room,
                         const dnnl::engine& engine);

}  // namespace tare::device::cpu
