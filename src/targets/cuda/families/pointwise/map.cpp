#include <algorithm>

#include "base/text.h"
#include "ir/core/indexing.h"
#include "ir/core/print.h"
#include "targets/cuda/codegen/tile_body.h"
#include "targets/cuda/families/families.h"
#include "targets/cuda/families/pointwise/plans.h"

namespace tare::targets::cuda {

namespace {

constexpr int kFewThreads = 128;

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
  const MapPlan plan(graph, node, backoff);
  const bool fills_the_gpu = plan.vectors.typical() >= workload.gpu.multiprocessors * 4096;
  const int threads = fills_the_gpu ? 256 : kFewThreads;
  // Short vectors would leave too few bytes in flight.
  const bool is_short =
      plan.vector_size <= 2 && plan.vectors.typical() >= workload.gpu.multiprocessors * 1024;
  const int repeats = node.body.code.size() > 24 || backoff > 0 ? 1 : is_short ? 4 : fills_the_gpu ? 2 : 1;

  KernelWriter writer(graph, node);
  writer.add_direction();
  writer.constant("kThreads", threads);
  writer.constant("kRepeats", repeats);
  writer.size("vectors", plan.vectors);
  plan.add_body(writer, "Body", with_starts_in_pointers(graph, node.body, writer), node.axes);
  return writer.finish("pointwise/map",
                       {.tactic = fmt::format("{} vector={}{}", ir::kind_name(node), plan.vector_size,
                                              plan.transpose ? " transposed" : ""),
                        .blocks = ceil_div(plan.vectors, threads * repeats),
                        .threads = threads});
}

bool is_map(const ir::Node& node) { return node.as<ir::Map>() != nullptr || node.as<ir::Check>() != nullptr; }

// Whether two Maps can run side by side, and gain by it. The parts of one Split or Concat share their code
// instead.
bool can_run_beside(const ir::Node& earlier, const ir::Node& later) {
  const auto has = [](const std::vector<ir::ValueId>& values) {
    return [&values](ir::ValueId id) { return std::ranges::count(values, id) > 0; };
  };
  const std::vector<ir::ValueId> written = earlier.outputs();
  return std::ranges::none_of(later.inputs(), has(written)) &&
         std::ranges::none_of(later.outputs(), has(written)) &&
         (earlier.axes != later.axes || earlier.body.code.size() > 1 || earlier.inputs() != later.inputs());
}

// Maps so small that their launch is most of their time.
std::size_t count_small_maps(const Workload& workload) {
  constexpr std::size_t kMostMaps = 4;
  const std::int64_t most_elements = std::int64_t{8} * kFewThreads * workload.gpu.multiprocessors;
  std::size_t count = 0;
  for (const ir::Node& node : workload.nodes.first(std::min(kMostMaps, workload.nodes.size()))) {
    if (!is_map(node) || product(node.axes).typical() > most_elements || node.results() != node.outputs() ||
        ir::uses_internal_symbol(workload.graph, product(node.axes)) ||
        !std::ranges::all_of(workload.nodes.first(count),
                             [&](const ir::Node& earlier) { return can_run_beside(earlier, node); }))
      break;
    ++count;
  }
  return count > 1 ? count : 0;
}

Kernel maps_kernel(const Workload& workload, int backoff) {
  KernelWriter writer(workload.graph, workload.nodes);
  writer.constant("kThreads", kFewThreads);
  std::vector<std::string> vectors, kinds;
  Dim blocks = 0;
  for (const ir::Node& node : workload.nodes) {
    const MapPlan plan(workload.graph, node, backoff);
    plan.add_body(writer, fmt::format("Body{}", vectors.size()), node.body, node.axes);
    vectors.push_back(fmt::format("number == {} ? Index({}) : ", vectors.size(), writer.index(plan.vectors)));
    kinds.emplace_back(ir::kind_name(node));
    blocks += ceil_div(plan.vectors, kFewThreads);
  }
  writer.member(
      fmt::format("TARE_INLINE Index vectors(int number) const {{ return {}0; }}", join(vectors, "")));
  return writer.finish("pointwise/maps",
                       {.tactic = join(kinds, ", "), .blocks = blocks, .threads = kFewThreads});
}

}  // namespace

Family maps_family() { return family_by_backoff("maps", count_small_maps, maps_kernel); }

Family map_family() {
  return family_by_backoff(
      "map", [](const Workload& workload) { return is_map(workload.node()); }, map_kernel);
}

}  // namespace tare::targets::cuda
