#include "targets/cuda/families/pointwise/sample_chain.h"

#include "ir/core/indexing.h"
#include "targets/cuda/families/gemm/row_moments.h"

namespace tare::targets::cuda {
namespace {

using namespace ir;

bool can_be_stage(const Workload& rest, const Dim& samples) {
  const Graph& graph = rest.graph;
  const Node& node = rest.node();
  if (node.axes.empty() || node.kept_axes().empty() || may_be_empty(node.axes) ||
      uses_internal_symbol(graph, product(node.axes)) || node.results() != node.outputs() ||
      (samples != 1 && node.axes[0] != samples))
    return false;
  if (node.is_map_or_reduce()) return ProductWithMoments::at_start_of(rest).moments == nullptr;
  const auto product = PointwiseProduct::of(graph, node);
  if (!product || product->input.shape[0] != samples) return false;
  const Value& weights = graph[product->weights.value];
  return (is_half(weights.type) || weights.type == DataType::Float32) && !weights.is_tied &&
         graph[product->input.value].type == weights.type;
}

// Whether each place along the first axis touches only its own part of the value.
bool stays_in_sample(const Graph& graph, const Node& node, ValueId value, const Dim& samples) {
  if (samples == 1) return true;
  const std::optional<Dim> each = exact_div(graph[value].count(), samples);
  const auto is_own = [&](const Dim& index) {
    return each && !(index - axis_variables(node.axes)[0] * *each).any_atom([](const Atom& atom) {
      return atom.kind == Atom::Kind::Variable && (atom.id == 0 || atom.id >= kFirstComputed);
    });
  };
  return std::ranges::all_of(node.body.code,
                             [&](const Instr& load) { return load.source != value || is_own(load.index); }) &&
         std::ranges::all_of(
             node.body.stores,
             [&](const Store& store) { return store.target != value || is_own(store.offset); }) &&
         std::ranges::all_of(node.views(), [&](const View* view) {
           return view->value != value ||
                  (view->shape[0] == samples && is_own(view->offset_at(axis_variables(view->shape))));
         });
}

bool has_value(const std::vector<ValueId>& values, ValueId value) {
  return std::ranges::count(values, value) > 0;
}

// Other kernels may fill other parts of a value.
bool fills_what_is_read(const Workload& workload, const Node& writer, ValueId value) {
  const auto store = std::ranges::find(writer.body.stores, value, &Store::target);
  if (std::ranges::count(writer.body.stores, value, &Store::target) > 1) return false;
  if (product(writer.is_for_row(*store) ? writer.kept_axes() : writer.axes) == workload.graph[value].count())
    return true;
  return std::ranges::all_of(workload.nodes, [&](const Node& reader) {
    if (!has_value(reader.inputs(), value)) return true;
    const auto product = PointwiseProduct::of(workload.graph, reader);
    return product && product->input.value == value && stores_as_read(writer, product->input) &&
           std::ranges::count(reader.body.code, value, &Instr::source) == 0;
  });
}

std::size_t count_stages(const Workload& workload, const Dim& samples) {
  // A step's weights must all be there at once, so more products would raise the least weight budget.
  constexpr std::size_t kMostStages = 8, kMostLayers = 2;
  std::size_t products = 0;
  Workload rest = workload;
  std::size_t count = 0;
  for (; count < kMostStages && !rest.nodes.empty() && can_be_stage(rest, samples);
       ++count, rest.nodes = rest.nodes.subspan(1)) {
    bool depends = count == 0;
    for (const Node& earlier : workload.nodes.first(count)) {
      for (const ValueId value : earlier.outputs()) {
        if (!has_value(rest.node().inputs(), value)) continue;
        if (!stays_in_sample(workload.graph, earlier, value, samples) ||
            !stays_in_sample(workload.graph, rest.node(), value, samples))
          return count;
        depends = true;
      }
    }
    products += rest.node().is_map_or_reduce() ? 0 : 1;
    if (!depends || products > kMostLayers) break;
  }
  return count;
}

}  // namespace

std::size_t SampleChain::longest(const Workload& workload) {
  if (workload.gpu.cluster == 1 || workload.node().axes.empty()) return 0;
  return std::max(count_stages(workload, workload.node().axes[0]), count_stages(workload, 1));
}

SampleChain::SampleChain(const Workload& workload) : samples(workload.node().axes[0]) {
  if (count_stages(workload, samples) < workload.nodes.size()) samples = 1;
  constexpr std::int64_t kMostElements = 4096;
  for (const Node& writer : workload.nodes) {
    for (const ValueId value : writer.outputs()) {
      const auto reads = [&](const Node& node) { return has_value(node.inputs(), value); };
      const auto readers = std::count_if(&writer + 1, std::to_address(workload.nodes.end()), reads);
      const std::optional<Dim> count = exact_div(workload.graph[value].count(), samples);
      const DataType type = workload.graph[value].type;
      if (readers > 0 && readers == workload.readers[value] && count && count->is_constant() &&
          count->constant() <= kMostElements && (is_half(type) || type == DataType::Float32) &&
          fills_what_is_read(workload, writer, value))
        small_values[value] = count->constant();
    }
  }
}

}  // namespace tare::targets::cuda
