#pragma once

#include "targets/cuda/codegen/kernel_writer.h"
#include "targets/cuda/families/family.h"

// The side of kernels/gemm/staged_rows.cuh. A workload here is a Matmul, perhaps after the Reduce that
// computes its rows, such as a norm.
namespace tare::targets::cuda {

// What each block needs to hold all the rows; 0 if they are too many.
int staged_bytes(const ir::Graph& graph, const ir::Node& product);

// For Family::matches: 2 if the second node is a product that `takes`, and the first can be its prologue.
std::size_t count_with_prologue(const Workload& workload, const std::function<bool(const ir::Node&)>& takes);

// Adds a(), row_of_a() and stage_rows(), and the prologue if there is one. Staged rows lie from byte `offset`
// on.
void add_staged_rows(KernelWriter& writer, const Workload& workload, int threads, int offset);

// The start of a tactic's text.
inline std::string_view prologue_text(const Workload& workload) {
  return workload.nodes.size() > 1 ? "reduce, " : "";
}

}  // namespace tare::targets::cuda
