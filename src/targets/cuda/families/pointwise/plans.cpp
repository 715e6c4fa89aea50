#include "targets/cuda/families/pointwise/plans.h"

#include <algorithm>
#include <bit>

#include "ir/core/indexing.h"
#include "targets/cuda/codegen/tile_body.h"

namespace tare::targets::cuda {
namespace {

std::optional<Transpose> find_transpose(const ir::Graph& graph, const ir::Node& node, int vector_size) {
  const Dims strides = largest_input_strides(graph, node);
  const std::size_t axis = std::ranges::find(strides, Dim(1)) - strides.begin();
  if (axis == strides.size() || node.axes[axis].typical() < 8 || strides.back().typical() <= 1)
    return std::nullopt;
  const Dim written = product(std::span(node.axes).subspan(axis + 1));
  for (const std::int64_t run : {4 * vector_size, 2 * vector_size, vector_size}) {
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

}  // namespace

MapPlan::MapPlan(const ir::Graph& graph, const ir::Node& node, int backoff) {
  // A thread that writes a whole pixel of a folded image knows each channel's place in advance.
  const bool writes_pixels = !node.body.stores.empty() && is_narrow(graph[node.body.stores[0].target].type) &&
                             node.axes.size() == 4 && node.axes.back() == 16;
  vector_size = choose_vector_size(graph, node.body, product(node.axes),
                                   std::max(1, (writes_pixels ? 16 : 8) >> backoff));
  vector_size = fit_to_stores(node, vector_size);
  vectors = floor_div(product(node.axes), vector_size);
  transpose = find_transpose(graph, node, vector_size);
}

void MapPlan::add_body(KernelWriter& writer, std::string_view name, const ir::Body& body,
                       const Dims& axes) const {
  const auto position = [&](const Dim&, const Dim& vector, const Dim& component) {
    const Dim place = vector * vector_size + component;
    return transpose ? transposed_position(place, axes, *transpose) : ir::unflatten(place, axes);
  };
  add_tile_body(writer, name, body, {1, vectors, vector_size, position}, vector_size);
}

ReducePlan::ReducePlan(const ir::Graph& graph, const ir::Node& node, const Architecture& gpu, int backoff) {
  const auto& code = node.body.code;
  // Across rows, each reduction takes shared memory for every component.
  const auto reductions =
      std::count_if(code.begin(), code.end(), [](auto& instr) { return is_reduction(instr.op); });
  sweep = choose_sweep(graph, node, std::max(1, 8 >> backoff));
  if (reductions > 2 && !sweep.is_along_row) sweep = choose_sweep(graph, node, 1);
  parts = choose_parts(sweep, gpu);
  // Across rows, a block takes 32 if it can: L1 needs as long for a short run of a line as for a long one.
  const int most_threads = reductions > 2 || backoff > 0 ? 512 : 1024;
  threads = sweep.is_along_row || parts == 1
                ? std::max(parts, 128)
                : std::clamp(32 / sweep.coordinates.vector_size * parts, 256, most_threads);
}

}  // namespace tare::targets::cuda
