#include "ir/indexing.h"
#include "targets/cuda/templates.h"
#include "targets/cuda/tile_body.h"

namespace tare::targets::cuda {

Kernel map_kernel(const ir::Graph& graph, const ir::Node& node, int thrift) {
  const Dim count = product(node.axes);
  const int lanes = choose_lanes(graph, node.body, count, std::max(1, 8 >> thrift));
  const Dim vectors = floor_div(count, lanes);
  const bool fills_the_gpu = vectors.typical() >= kMultiprocessors * 4096;
  const int threads = fills_the_gpu ? 256 : 128;
  const int repeats = fills_the_gpu && node.body.code.size() <= 24 && thrift == 0 ? 2 : 1;

  KernelWriter writer(graph, node);
  writer.add_direction();
  writer.constant("kThreads", threads);
  writer.constant("kRepeats", repeats);
  writer.size("vectors", vectors);
  const auto position = [&](const Dim&, const Dim& vector, const Dim& lane) {
    return ir::unflatten(vector * lanes + lane, node.axes);
  };
  add_tile_body(writer, "Body", node.body, {1, vectors, lanes, position}, lanes);
  return writer.finish("map", {.tactic = fmt::format("map lanes={}", lanes),
                               .blocks = ceil_div(vectors, threads * repeats),
                               .threads = threads});
}

}  // namespace tare::targets::cuda
