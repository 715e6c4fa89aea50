// How a Map's or a Reduce's work is shared among threads.
#pragma once

#include <optional>

#include "base/architecture.h"
#include "targets/cuda/codegen/row_body.h"

namespace tare::targets::cuda {

// A transposing Map reads along one axis and writes along those after it. Its threads then take a short run
// of the latter, for one place after another along the former, so that both sides use whole sectors.
struct Transpose {
  std::size_t axis;
  std::int64_t run;
};

struct MapPlan {
  MapPlan(const ir::Graph& graph, const ir::Node& node, int backoff);

  void add_body(KernelWriter& writer, std::string_view name, const ir::Body& body, const Dims& axes) const;

  int vector_size = 1;
  Dim vectors;
  std::optional<Transpose> transpose;
};

struct ReducePlan {
  ReducePlan(const ir::Graph& graph, const ir::Node& node, const Architecture& gpu, int backoff);

  Dim blocks() const { return ceil_div(sweep.rows, threads / parts); }

  Sweep sweep;
  int parts = 1, threads = 0;  // of a row, and of a block
};

}  // namespace tare::targets::cuda
