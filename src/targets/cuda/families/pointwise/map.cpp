#include <algorithm>

#include "ir/core/indexing.h"
#include "ir/core/print.h"
#include "targets/cuda/codegen/tile_body.h"
#include "targets/cuda/families/families.h"

namespace tare::targets::cuda {

namespace {

// A transposing Map reads along one axis and writes along those after it. Its threads then take a short run
// of the latter, for one place after another along the former, so that both sides use whole sectors.
struct Transpose {
  std::size_t axis;
  std::int64_t run;
};

std::optional<Transpose> find_transpose(const ir::Graph& graph, const ir::Node& node, int vector_size) {
  const Dims strides = largest_input_strides(graph, node);
  const std::size_t axis = std::ranges::find(strides, Dim(1)) - strides.begin();
  if (axis == strides.size() || node.axes[axis].typical() < 8 || strides.back().typical() <= 1)
    return std::nullopt;
  const Dim written = product(std::span(node.axes).subspan(axis + 1));
  for (const std::int64_t run : {4 * vector_size, 2 * vector_size}) {
    if (run >= 8 && written.typical() > 4 * vector_size && exact_div(written, run))
      return Transpose{axis, run};
  }
  return std::nullopt;
}

Dims transposed_position(const Dim& place, std::span<const Dim> axes, const Transpose& transpose) {
  const auto outer = axes.first(transpose.axis), written = axes.subspan(transpose.axis + 1);
  const Dims at = ir::unflatten(place, Dims{product(outer), floor_div(product(written), transpose.run),
                                            axes[transpose.axis], transpose.run});
  Dims position = ir::unflatten(at[0], outer);
  position.push_back(at[2]);
  for (const Dim& index : ir::unflatten(at[1] * transpose.run + at[3], written)) position.push_back(index);
  return position;
}

// Moves the fixed start of each slice into its pointer, as far as alignment allows. So the parts of a large
// Split or Concat share their code.
ir::Body with_starts_in_pointers(const ir::Graph& graph, ir::Body body, KernelWriter& writer) {
  constexpr std::int64_t kAlignment = 16;
  const auto move_start = [&](ir::ValueId value, Dim& offset) {
    const auto uses = std::ranges::count(body.code, value, &ir::Instr::source) +
                      std::ranges::count(body.stores, value, &ir::Store::target);
    const std::int64_t unit = kAlignment / static_cast<std::int64_t>(size_of(graph[value].type));
    const std::int64_t start = std::min(offset.constant_term(), offset.lowest()) / unit * unit;
    if (uses != 1 || start <= 0) return;
    writer.advance_pointer(value, start);
    offset = offset - start;
  };
  for (ir::Instr& instr : body.code) {
    if (instr.op == ir::Op::Load) move_start(instr.source, instr.index);
  }
  for (ir::Store& store : body.stores) move_start(store.target, store.offset);
  return body;
}

Kernel map_kernel(const Workload& workload, int backoff) {
  const ir::Graph& graph = workload.graph;
  const ir::Node& node = workload.node();
  const Dim count = product(node.axes);
  // A thread that writes a whole pixel of a folded image knows each channel's place in advance.
  const bool writes_pixels = !node.body.stores.empty() && is_narrow(graph[node.body.stores[0].target].type) &&
                             node.axes.size() == 4 && node.axes.back() == 16;
  const int vector_size =
      choose_vector_size(graph, node.body, count, std::max(1, (writes_pixels ? 16 : 8) >> backoff));
  const Dim vectors = floor_div(count, vector_size);
  const bool fills_the_gpu = vectors.typical() >= workload.gpu.multiprocessors * 4096;
  const int threads = fills_the_gpu ? 256 : 128;
  const int repeats = fills_the_gpu && node.body.code.size() <= 24 && backoff == 0 ? 2 : 1;

  KernelWriter writer(graph, node);
  writer.add_direction();
  writer.constant("kThreads", threads);
  writer.constant("kRepeats", repeats);
  writer.size("vectors", vectors);
  const std::optional<Transpose> transpose = find_transpose(graph, node, vector_size);
  const auto position = [&](const Dim&, const Dim& vector, const Dim& component) {
    const Dim place = vector * vector_size + component;
    return transpose ? transposed_position(place, node.axes, *transpose) : ir::unflatten(place, node.axes);
  };
  add_tile_body(writer, "Body", with_starts_in_pointers(graph, node.body, writer),
                {1, vectors, vector_size, position}, vector_size);
  return writer.finish("pointwise/map", {.tactic = fmt::format("{} vector={}{}", ir::kind_name(node),
                                                               vector_size, transpose ? " transposed" : ""),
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
