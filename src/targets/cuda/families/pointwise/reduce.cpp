#include "targets/cuda/families/families.h"
#include "targets/cuda/families/pointwise/plans.h"

namespace tare::targets::cuda {
namespace {

Kernel reduce_kernel(const Workload& workload, int backoff) {
  const ir::Graph& graph = workload.graph;
  const ir::Node& node = workload.node();
  const ReducePlan plan(graph, node, workload.gpu, backoff);
  KernelWriter writer(graph, node);
  writer.add_direction();
  add_row_body(writer, "Body", node, plan.sweep, plan.threads, plan.parts, backoff);
  return writer.finish(
      "pointwise/reduce",
      {.tactic = fmt::format("reduce {} vector={} parts={}", plan.sweep.is_along_row ? "along" : "across",
                             plan.sweep.coordinates.vector_size, plan.parts),
       .blocks = plan.blocks(),
       .threads = plan.threads});
}

}  // namespace

Family reduce_family() {
  const auto matches = [](const Workload& workload) { return workload.node().as<ir::Reduce>() != nullptr; };
  return family_by_backoff("reduce", matches, reduce_kernel);
}

}  // namespace tare::targets::cuda
