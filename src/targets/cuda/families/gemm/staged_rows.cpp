#include "targets/cuda/families/gemm/staged_rows.h"

#include <bit>

#include "targets/cuda/codegen/row_body.h"
#include "targets/cuda/codegen/tile_body.h"

namespace tare::targets::cuda {
namespace {

// Each block computes all the rows again, which pays only while they are few.
bool can_be_prologue(const Workload& workload, const ir::Node& reduce, const ir::Node& matmul) {
  const ir::Graph& graph = workload.graph;
  constexpr std::int64_t kMostRows = 4;
  const ir::View& a = matmul.as<ir::Matmul>()->a;
  const Dim& rows = matmul.axes[0];
  if (staged_bytes(graph, matmul) == 0 || rows.typical() > kMostRows || ir::may_be_empty(reduce.axes) ||
      !workload.has_one_reader(a.value) || reduce.body.stores.size() != 1 ||
      reduce.body.stores[0].target != a.value || reduce.is_for_row(reduce.body.stores[0]))
    return false;
  return product(reduce.kept_axes()) == rows && graph[a.value].count() == product(a.shape) &&
         (rows == 1 || a.strides[0] == a.shape[1]) && choose_sweep(graph, reduce, 8).is_along_row &&
         std::ranges::count(matmul.body.code, a.value, &ir::Instr::source) == 0;
}

}  // namespace

int staged_bytes(const ir::Graph& graph, const ir::Node& product) {
  constexpr std::int64_t kMostRows = 16, kMostBytes = 32 << 10;
  const ir::View& a = product.as<ir::Matmul>()->a;
  const std::int64_t bytes =
      tare::product(a.shape).highest() * static_cast<std::int64_t>(size_of(graph[a.value].type));
  return a.shape.size() == 2 && a.shape[0].highest() <= kMostRows && bytes <= kMostBytes
             ? static_cast<int>(bytes)
             : 0;
}

std::size_t count_with_prologue(const Workload& workload, const std::function<bool(const ir::Node&)>& takes) {
  const std::span<const ir::Node> nodes = workload.nodes;
  const std::size_t count = nodes.size() > 1 && nodes[0].as<ir::Reduce>() != nullptr ? 2 : 1;
  const ir::Node& matmul = nodes[count - 1];
  const bool is_taken = matmul.as<ir::Matmul>() != nullptr && takes(matmul);
  return is_taken && (count == 1 || can_be_prologue(workload, nodes[0], matmul)) ? count : 0;
}

void add_staged_rows(KernelWriter& writer, const Workload& workload, int threads, int offset) {
  const ir::Graph& graph = workload.graph;
  const ir::View& a = workload.nodes.back().as<ir::Matmul>()->a;
  const bool is_staged = staged_bytes(graph, workload.nodes.back()) > 0,
             has_prologue = workload.nodes.size() > 1;
  if (has_prologue) {
    writer.keep_in_shared_memory(a.value, {std::to_string(offset)});
    const Sweep sweep = choose_sweep(graph, workload.node(), 8);
    const auto rows = static_cast<int>(std::bit_ceil<std::uint64_t>(sweep.rows.typical()));
    add_row_body(writer, "Prologue", workload.node(), sweep, threads, std::max(32, threads / rows), 1);
  }
  const std::string given = writer.pointer(a.value), staged = fmt::format("shared_array<Stored>({})", offset);
  const auto offset_at = [&](const Dims& at) { return a.offset_at(at); };
  const Matrices rows = Matrices::of(a.shape);
  add_function_of_rows(writer, "Index row_of_input", rows, offset_at);
  add_function_of_rows(writer, "Index row_of_a", rows,
                       [&](const Dims& at) { return is_staged ? at[0] * a.shape[1] : offset_at(at); });
  writer.member(
      fmt::format("TARE_INLINE const Stored* a() const {{ return {}; }}", is_staged ? staged : given));
  const std::string copy =
      fmt::format("copy_rows<{}, {}>({}, {}, [&](int row) {{ return {} + row_of_input(0, row); }});", threads,
                  a.shape.back().constant(), staged, writer.index(rows.rows), given);
  writer.member(
      fmt::format("TARE_INLINE void stage_rows() const {{ {} }}", is_staged && !has_prologue ? copy : ""));
}

}  // namespace tare::targets::cuda
