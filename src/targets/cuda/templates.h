#pragma once

#include "targets/cuda/ampere_tactics.h"
#include "targets/cuda/attention_tactics.h"
#include "targets/cuda/gemm_tactics.h"
#include "targets/cuda/kernel.h"

// One function for each file of kernels/, which chooses the template's configuration for a node. `thrift`
// rises from 0 each time that the compiler runs short of registers, and asks for a configuration that needs
// fewer.
namespace tare::targets::cuda {

Kernel map_kernel(const ir::Graph& graph, const ir::Node& node, int thrift);
Kernel reduce_kernel(const ir::Graph& graph, const ir::Node& node, int thrift);
// For each instruction, the rounds of dependent reductions that it waits for.
std::vector<int> rounds_of(const ir::Body& body);

// A Scan, Sort, Scatter or Suppress.
Kernel routine_kernel(const ir::Graph& graph, const ir::Node& node);

// Any Matmul or Conv.
Kernel plain_gemm_kernel(const ir::Graph& graph, const ir::Node& node, int thrift);

// Whether the node is a depthwise Conv that the template takes once its input is channels-last.
bool is_depthwise(const ir::Graph& graph, const ir::Node& node);
Kernel depthwise_kernel(const ir::Graph& graph, const ir::Node& node, int thrift);

// For a Matmul or Conv that may use tensor cores. Null unless the template takes its operands as they lie.
std::optional<GemmProblem> as_hopper_gemm(const ir::Graph& graph, const ir::Node& node);
Kernel hopper_gemm_kernel(const ir::Graph& graph, const ir::Node& node, const GemmProblem& problem,
                          const GemmTactic& tactic);
std::optional<AmpereProblem> as_ampere_gemm(const ir::Graph& graph, const ir::Node& node);
Kernel ampere_gemm_kernel(const ir::Graph& graph, const ir::Node& node, const AmpereTactic& tactic);

// Whether the templates take this Attention once its operands are legalised. Hopper's takes 16-bit floats.
bool fits_attention(const ir::Node& node);
Kernel ampere_attention_kernel(const ir::Graph& graph, const ir::Node& node, const Chip& chip, int thrift);
AttentionProblem as_hopper_attention(const ir::Graph& graph, const ir::Node& node);
Kernel hopper_attention_kernel(const ir::Graph& graph, const ir::Node& node, const AttentionTactic& tactic);

}  // namespace tare::targets::cuda
