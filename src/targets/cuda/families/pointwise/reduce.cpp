#include <algorithm>
#include <bit>

#include "targets/cuda/codegen/row_body.h"
#include "targets/cuda/families/families.h"

namespace tare::targets::cuda {
namespace {

using namespace ir;

int choose_parts(const Sweep& sweep, const Architecture& gpu) {
  const std::int64_t enough_threads = gpu.multiprocessors * 256;
  const std::int64_t rows = sweep.rows.typical(), columns = sweep.columns.typical();
  if (!sweep.is_along_row) {
    int parts = 1;
    while (parts < 64 && columns > 16 && columns >= 4 * parts && rows * parts < 2 * enough_threads)
      parts *= 2;
    return parts == 64 && columns > 16 * parts && rows * parts < enough_threads / 2 ? 128 : parts;
  }
  int parts = static_cast<int>(std::min<std::uint64_t>(32, std::bit_ceil<std::uint64_t>(columns)));
  while (parts < 512 && parts < columns &&
         (ceil_div(columns, parts) * sweep.coordinates.vector_size > 32 || rows * parts < enough_threads)) {
    parts *= 2;
  }
  return parts;
}

Kernel reduce_kernel(const Workload& workload, int backoff) {
  const ir::Graph& graph = workload.graph;
  const ir::Node& node = workload.node();
  const auto& code = node.body.code;
  // Across rows, each reduction takes shared memory for every component.
  const auto reductions =
      std::count_if(code.begin(), code.end(), [](auto& instr) { return is_reduction(instr.op); });
  Sweep sweep = choose_sweep(graph, node, std::max(1, 8 >> backoff));
  if (reductions > 2 && !sweep.is_along_row) sweep = choose_sweep(graph, node, 1);
  const int parts = choose_parts(sweep, workload.gpu);
  // Across rows, a block takes 32 if it can: L1 needs as long for a short run of a line as for a long one.
  const int most_threads = reductions > 2 || backoff > 0 ? 512 : 1024;
  const int threads = sweep.is_along_row || parts == 1
                          ? std::max(parts, 128)
                          : std::clamp(32 / sweep.coordinates.vector_size * parts, 256, most_threads);

  KernelWriter writer(graph, node);
  writer.add_direction();
  add_row_body(writer, "Body", node, sweep, threads, parts, backoff);
  return writer.finish("pointwise/reduce", {.tactic = fmt::format("reduce {} vector={} parts={}",
                                                                  sweep.is_along_row ? "along" : "across",
                                                                  sweep.coordinates.vector_size, parts),
                                            .blocks = ceil_div(sweep.rows, threads / parts),
                                            .threads = threads});
}

}  // namespace

Family reduce_family() {
  const auto matches = [](const Workload& workload) { return workload.node().as<Reduce>() != nullptr; };
  return family_by_backoff("reduce", matches, reduce_kernel);
}

}  // namespace tare::targets::cuda
