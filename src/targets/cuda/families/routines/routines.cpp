#include <algorithm>
#include <bit>

#include "ir/routines/scan.h"
#include "ir/routines/scatter.h"
#include "ir/routines/sort.h"
#include "ir/routines/suppress.h"
#include "ir/routines/write_rows.h"
#include "targets/cuda/codegen/kernel_writer.h"
#include "targets/cuda/families/families.h"

namespace tare::targets::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kLongestTile = 2048;  // two keys for each thread of the largest block
constexpr int kMergeWays = 4;

// A pointer that a template takes.
struct Pointer {
  std::string element;
  Argument argument;
};

Pointer pointer_to(const ir::Graph& graph, ir::ValueId value) {
  return {std::string(stored_name(graph[value].type)), {.value = value}};
}

void add_input(KernelWriter& writer, const Pointer& pointer) {
  writer.add_argument(fmt::format("const {}*", pointer.element), pointer.argument);
}

void add_output(KernelWriter& writer, const Pointer& pointer) {
  writer.add_argument(pointer.element + "*", pointer.argument);
}

// A writer for a template that takes the node's operands and then its results.
KernelWriter plain_writer(const ir::Graph& graph, const ir::Node& node) {
  KernelWriter writer(graph, node);
  for (const ir::ValueId value : node.as<ir::Invoke>()->operands) add_input(writer, pointer_to(graph, value));
  for (const ir::ValueId value : node.as<ir::Invoke>()->results) add_output(writer, pointer_to(graph, value));
  writer.constant("kThreads", kThreads);
  return writer;
}

void add_combiner(KernelWriter& writer, ir::Op op) {
  writer.member(
      fmt::format("template <class T> static TARE_INLINE T combine(T a, T b) {{ return op_{}(a, b); }}",
                  ir::name_of(op)));
}

// The launches that sort each row of `keys`: tiles first, and then merges, between two scratch buffers.
class SortLaunches {
 public:
  struct Problem {
    ir::ValueId keys;
    Dim rows, length, kept;
    bool is_descending = false;
  };

  // Without `places`, the sorted entries stay in scratch memory.
  SortLaunches(const ir::Graph& graph, const ir::Node& node, Problem problem,
               const std::optional<Pointer>& places)
      : graph_(graph), node_(node), problem_(std::move(problem)), last_(pointer_to(graph, problem_.keys)) {
    const std::int64_t longest = problem_.length.highest();
    std::int64_t span = std::clamp<std::int64_t>(std::bit_ceil<std::uint64_t>(longest), 2, kLongestTile);
    add_tiles(span, places && span >= longest ? *places : scratch(span));
    for (; span < longest; span *= kMergeWays)
      add_merge(span, places && span * kMergeWays >= longest ? *places : scratch(span * kMergeWays));
  }

  std::vector<Kernel>& launches() { return launches_; }
  const Pointer& sorted() const { return last_; }

 private:
  // As Runs::pitch() in the kernels, for all rows. It never grows with the span.
  Dim entries(std::int64_t span) const {
    return problem_.rows * min(problem_.length, ceil_div(problem_.length, span) * min(problem_.kept, span));
  }

  Pointer scratch(std::int64_t span) const {
    const bool is_narrow = size_of(graph_[problem_.keys].type) == 4;
    return {
        is_narrow ? "Entry<unsigned>" : "Entry<UInt64>",
        {.scratch = Scratch{static_cast<int>(launches_.size() % 2), entries(span) * (is_narrow ? 8 : 16)}}};
  }

  KernelWriter start(const Pointer& output, int threads) {
    KernelWriter writer(graph_, node_);
    writer.note_size(problem_.length * (2 * kMergeWays));  // the last span overhangs
    writer.constant("kThreads", threads);
    writer.size("rows", problem_.rows);
    writer.size("length", problem_.length);
    writer.size("kept", problem_.kept);
    add_input(writer, std::exchange(last_, output));
    add_output(writer, output);
    return writer;
  }

  void add_tiles(std::int64_t span, const Pointer& output) {
    const int threads = std::max(static_cast<int>(span / 2), kThreads);
    KernelWriter writer = start(output, threads);
    writer.constant("kSpan", span);
    writer.flag("kIsDescending", problem_.is_descending);
    const Dim runs = problem_.rows * ceil_div(problem_.length, span);
    launches_.push_back(
        writer.finish("routines/sort_tiles", {.tactic = fmt::format("sort_tiles span={}", span),
                                              .blocks = ceil_div(runs, 2 * threads / span),
                                              .threads = threads}));
  }

  void add_merge(std::int64_t span, const Pointer& output) {
    KernelWriter writer = start(output, kThreads);
    writer.constant("kWays", kMergeWays);
    writer.add_argument("Int64", {.number = span});  // not in the Config, so that merges share their code
    launches_.push_back(
        writer.finish("routines/sort_merge", {.tactic = fmt::format("sort_merge span={}", span),
                                              .blocks = ceil_div(entries(span), kThreads),
                                              .threads = kThreads}));
  }

  const ir::Graph& graph_;
  const ir::Node& node_;
  Problem problem_;
  Pointer last_;  // what the next launch reads
  std::vector<Kernel> launches_;
};

Kernel scan_kernel(const ir::Graph& graph, const ir::Node& node, const ir::Scan& scan) {
  KernelWriter writer = plain_writer(graph, node);
  writer.constant("kSteps", ceil_div(node.axes[1].highest(), 32));
  writer.size("rows", node.axes[0]);
  writer.size("length", node.axes[1]);
  add_combiner(writer, scan.combiner);
  return writer.finish(
      "routines/scan",
      {.tactic = scan.text(), .blocks = ceil_div(node.axes[0], kThreads / 32), .threads = kThreads});
}

Kernel sort_kernel(const ir::Graph& graph, const ir::Node& node, const ir::Sort& sort) {
  SortLaunches sorting(graph, node,
                       {node.inputs().front(), node.axes[0], node.axes[1], node.axes[2], sort.is_descending},
                       pointer_to(graph, node.outputs().front()));
  Kernel last = std::move(sorting.launches().back());
  sorting.launches().pop_back();
  last.earlier = std::move(sorting.launches());
  return last;
}

Kernel scatter_kernel(const ir::Graph& graph, const ir::Node& node, const ir::Scatter& scatter) {
  const ir::Invoke& invoke = *node.as<ir::Invoke>();
  SortLaunches sorting(graph, node, {invoke.operands[1], 1, node.axes[2], node.axes[2]}, std::nullopt);
  KernelWriter writer(graph, node);
  add_input(writer, pointer_to(graph, invoke.operands[0]));
  add_input(writer, sorting.sorted());
  add_input(writer, pointer_to(graph, invoke.operands[2]));
  add_output(writer, pointer_to(graph, invoke.results[0]));
  writer.constant("kThreads", kThreads);
  writer.flag("kReplaces", !scatter.combiner);
  if (scatter.combiner) add_combiner(writer, *scatter.combiner);
  writer.size("slots", node.axes[0]);
  writer.size("width", node.axes[1]);
  writer.size("count", node.axes[2]);
  return writer.finish("routines/scatter", {.tactic = scatter.text(),
                                            .blocks = ceil_div(node.axes[0] * node.axes[1], kThreads),
                                            .threads = kThreads,
                                            .earlier = std::move(sorting.launches())});
}

Kernel suppress_kernel(const ir::Graph& graph, const ir::Node& node) {
  KernelWriter writer = plain_writer(graph, node);
  writer.note_size(graph[node.outputs().front()].count());
  writer.size("lists", node.axes[1]);
  writer.size("boxes", node.axes[2]);
  writer.size("room", node.axes[3]);
  return writer.finish("routines/suppress",
                       {.tactic = "suppress", .blocks = node.axes[0] * node.axes[1], .threads = kThreads});
}

Kernel write_rows_kernel(const Workload& workload, const ir::WriteRows& write) {
  const ir::Node& node = workload.node();
  const ir::ValueId result = node.outputs().front();
  KernelWriter writer = plain_writer(workload.graph, node);
  const DataType type = workload.graph[result].type;
  auto vector_size = static_cast<std::int64_t>(16 / size_of(type));
  while (!exact_div(node.axes[3], vector_size)) vector_size /= 2;
  writer.member(fmt::format("using Vector = Pack<{}, {}>;", stored_name(type), vector_size));
  writer.flag("kWraps", write.wraps);
  writer.size("batch", node.axes[0]);
  writer.size("runs", node.axes[1]);
  writer.size("rows", node.axes[2]);
  writer.size("width", floor_div(node.axes[3], vector_size));
  writer.size("length", write.length);
  // Only a state is known to be written in place.
  const Dim elements = workload.graph.is_state(result) ? product(node.axes) : workload.graph[result].count();
  const Dim blocks = min(ceil_div(elements, vector_size * kThreads), 4 * workload.gpu.multiprocessors);
  return writer.finish("routines/write_rows",
                       {.tactic = "write_rows", .blocks = blocks, .threads = kThreads});
}

Kernel routine_kernel(const Workload& workload) {
  const ir::Graph& graph = workload.graph;
  const ir::Node& node = workload.node();
  if (const auto* write = node.routine<ir::WriteRows>()) return write_rows_kernel(workload, *write);
  if (const auto* scan = node.routine<ir::Scan>()) return scan_kernel(graph, node, *scan);
  if (const auto* sort = node.routine<ir::Sort>()) return sort_kernel(graph, node, *sort);
  if (const auto* scatter = node.routine<ir::Scatter>()) return scatter_kernel(graph, node, *scatter);
  ensure(node.routine<ir::Suppress>() != nullptr, "the CUDA target knows every routine");
  return suppress_kernel(graph, node);
}

}  // namespace

Family routine_family() {
  return {"routine", [](const Workload& workload) { return workload.node().routine() != nullptr; },
          [](const Workload&) { return std::vector<Tactic>(1); },
          [](const Workload& workload, const Tactic&) { return routine_kernel(workload); }};
}

}  // namespace tare::targets::cuda
