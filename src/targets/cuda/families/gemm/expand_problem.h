// A 1 x 1 Conv and the depthwise Conv that alone reads it, in the terms of kernels/gemm/expand_depthwise.cuh.
#pragma once

#include "targets/cuda/codegen/tile_body.h"
#include "targets/cuda/families/family.h"
#include "targets/cuda/families/gemm/pointwise_product.h"

namespace tare::targets::cuda {

// At which a tensor passes from one kernel to the next.
constexpr double kShareOfL2Rate = 0.49;

// What one thread computes: so many rows and columns of the output, and a vector of channels.
struct ExpandPatch {
  int y = 1, x = 1, vector_size = 2;
  int registers = 0;  // by estimate

  std::string text() const { return fmt::format("patch={}x{} vector={}", y, x, vector_size); }
};

struct ExpandProblem {
  PointwiseProduct expansion;
  PlanarConv conv;
  EpilogueCost before, after;
  int depth_bytes = 0, widest_vector = 2;

  // From the workload's first two nodes.
  static std::optional<ExpandProblem> of(const Workload& workload);

  // Those that fit in a thread's registers.
  std::vector<ExpandPatch> patches() const;
  // A warp takes a quad of patches, and a group of eight vectors.
  Dim quads(const ExpandPatch& patch) const;
  std::int64_t reach_y(const ExpandPatch& patch) const {
    return (patch.y - 1) * conv.strides[0] + conv.window_y();
  }
  std::int64_t reach_x(const ExpandPatch& patch) const {
    return (patch.x - 1) * conv.strides[1] + conv.window_x();
  }
  int chunks() const { return ceil_div(depth_bytes, 32); }
  double taps() const { return conv.window_y() * conv.window_x(); }

  // For one warp, in cycles: its share of its multiprocessor's time, and its own time from start to end.
  double busy_cycles(const ExpandPatch& patch) const;
  double latency(const ExpandPatch& patch) const;

  // The first adds the Config too. The second adds the template's four pointers.
  void add_bodies(KernelWriter& writer, const Workload& workload, const ExpandPatch& patch) const;
  void add_operands(KernelWriter& writer, const Workload& workload) const;

 private:
  double instructions(const ExpandPatch& patch) const;
};

// Whether the node's one store goes to `rows`, which the next node alone reads, as its first operand only.
bool passes_its_result_on(const Workload& workload, std::size_t node, const ir::View& rows);

// For the first two nodes, as one kernel or two, whichever is quicker.
double estimate_cycles_without_projection(const Workload& workload);

}  // namespace tare::targets::cuda
