#pragma once

#include "targets/cuda/codegen/vector_code.h"

// A Reduce's body, for kernels/pointwise/reduce.cuh.
namespace tare::targets::cuda {

// Which way vectors and neighbouring threads run: along each row, or across rows.
struct Sweep {
  bool is_along_row = true;
  Dim rows, columns;  // one counts vectors
  Coordinates coordinates;
};

// Follows the largest input through memory.
Sweep choose_sweep(const ir::Graph& graph, const ir::Node& node, int largest_vector_size);

Sweep sweep_across(const ir::Node& node, int vector_size);

// Adds a struct with its own Config, in which `parts` of a block's threads share a row.
void add_row_body(KernelWriter& writer, std::string_view name, const ir::Node& node, const Sweep& sweep,
                  int threads, int parts, int backoff);

}  // namespace tare::targets::cuda
