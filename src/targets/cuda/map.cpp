#include <algorithm>

#include "ir/indexing.h"
#include "ir/print.h"
#include "targets/cuda/families.h"
#include "targets/cuda/tile_body.h"

namespace tare::targets::cuda {

namespace {

// A transposing Map reads along one axis and writes along those after it. Its threads then take a short run
// of the latter, for one place after another along the former, so that both sides use whole sectors.
struct Turn {
  std::size_t axis;
  std::int64_t run;
};

std::optional<Turn> find_turn(const ir::Graph& graph, const ir::Node& node, int lanes) {
  const Dims strides = largest_input_strides(graph, node);
  const std::size_t axis = std::ranges::find(strides, Dim(1)) - strides.begin();
  if (axis == strides.size() || node.axes[axis].typical() < 8 || strides.back().typical() <= 1)
    return std::nullopt;
  const Dim written = product(std::span(node.axes).subspan(axis + 1));
  for (const std::int64_t run : {4 * lanes, 2 * lanes}) {
    if (run >= 8 && written.typical() > 4 * lanes && exact_div(written, run)) return Turn{axis, run};
  }
  return std::nullopt;
}

Dims turned_position(const Dim& place, std::span<const Dim> axes, const Turn& turn) {
  const auto outer = axes.first(turn.axis), written = axes.subspan(turn.axis + 1);
  const Dims at = ir::unflatten(
      place, Dims{product(outer), floor_div(product(written), turn.run), axes[turn.axis], turn.run});
  Dims position = ir::unflatten(at[0], outer);
  position.push_back(at[2]);
  for (const Dim& index : ir::unflatten(at[1] * turn.run + at[3], written)) position.push_back(index);
  return position;
}

Kernel map_kernel(const Workload& workload, int thrift) {
  const ir::Graph& graph = workload.graph;
  const ir::Node& node = workload.node();
  const Dim count = product(node.axes);
  const int lanes = choose_lanes(graph, node.body, count, std::max(1, 8 >> thrift));
  const Dim vectors = floor_div(count, lanes);
  const bool fills_the_gpu = vectors.typical() >= workload.gpu.multiprocessors * 4096;
  const int threads = fills_the_gpu ? 256 : 128;
  const int repeats = fills_the_gpu && node.body.code.size() <= 24 && thrift == 0 ? 2 : 1;

  KernelWriter writer(graph, node);
  writer.add_direction();
  writer.constant("kThreads", threads);
  writer.constant("kRepeats", repeats);
  writer.size("vectors", vectors);
  const std::optional<Turn> turn = find_turn(graph, node, lanes);
  const auto position = [&](const Dim&, const Dim& vector, const Dim& lane) {
    const Dim place = vector * lanes + lane;
    return turn ? turned_position(place, node.axes, *turn) : ir::unflatten(place, node.axes);
  };
  add_tile_body(writer, "Body", node.body, {1, vectors, lanes, position}, lanes);
  return writer.finish(
      "map", {.tactic = fmt::format("{} vector={}{}", ir::kind_name(node), lanes, turn ? " transposed" : ""),
              .blocks = ceil_div(vectors, threads * repeats),
              .threads = threads});
}

}  // namespace

Family map_family() {
  const auto matches = [](const Workload& workload) {
    return workload.node().as<ir::Map>() != nullptr || workload.node().as<ir::Check>() != nullptr;
  };
  return family_by_backoff("map", matches, map_kernel);
}

}  // namespace tare::targets::cuda
