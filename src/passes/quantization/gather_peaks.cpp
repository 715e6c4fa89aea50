#include <algorithm>

#include "ir/core/body_builder.h"
#include "ir/core/indexing.h"
#include "ir/core/quantization.h"
#include "passes/editing.h"
#include "passes/layout/axis_maps.h"
#include "passes/passes.h"

namespace tare::passes {
namespace {

using namespace ir;

// Each peak has a sector of its own, so that atomics on the two of a tensor do not wait for each other.
constexpr std::int64_t kSpacing = 8;

class PeakGatherer {
 public:
  PeakGatherer(Graph& graph, std::int64_t count)
      : graph_(graph), peaks_(graph.add_value({"peaks", DataType::Float32, {count * kSpacing}})) {}

  void run() {
    std::vector<Node> old = std::exchange(graph_.nodes, {});
    BodyBuilder zeros(graph_);
    zeros.store(peaks_, axis_variables(graph_[peaks_].shape)[0], zeros.number(DataType::Float32, 0));
    graph_.nodes.push_back(
        {Map(), graph_[peaks_].shape, zeros.finish(), std::ranges::find_if(old, finds_only_peaks)->origins});
    for (Node& node : old) {
      const bool is_replaced = finds_only_peaks(node);
      inline_scalars(node);
      is_replaced ? replace(node) : graph_.nodes.push_back(std::move(node));
    }
  }

 private:
  void inline_scalars(Node& node) const {
    const auto is_scalar = [&](const Instr& instr) { return scalars_.contains(instr.source); };
    if (std::ranges::none_of(node.body.code, is_scalar)) return;
    BodyBuilder body(graph_);
    body.append_with_stores(node.body, axis_variables(node.axes), [&](const Instr& instr, Ref) {
      return is_scalar(instr) ? std::optional(inline_element(graph_, body, scalars_.at(instr.source), 0))
                              : std::nullopt;
    });
    node.body = body.finish();
  }

  // Null unless the reduction takes in all of one value, which one store writes.
  Node* sole_writer(const Node& reduce, const Instr& operand) {
    if (operand.op != Op::Load || is_narrow(graph_[operand.source].type)) return nullptr;
    const Dim count = graph_[operand.source].count();
    const auto writer = std::ranges::find_if(graph_.nodes, [&](const Node& node) {
      return std::ranges::count(node.body.stores, operand.source, &Store::target) == 1;
    });
    const bool is_sole = writer != graph_.nodes.end() &&
                         (product(writer->axes) == count || product(writer->kept_axes()) == count);
    return is_sole && InverseOffset::of(reduce.axes, operand.index, count) ? &*writer : nullptr;
  }

  // Returns the type to which the peak must be rounded, as the elements were.
  DataType add_store(const Node& reduce, const Instr& reduction, std::int64_t offset) {
    const Instr& operand = reduce.body.code[reduction.args[0]];
    Store peak{peaks_, offset, reduction.args[0], combiner_of(reduction.op)};
    if (Node* writer = sole_writer(reduce, operand)) {
      peak.value = std::ranges::find(writer->body.stores, operand.source, &Store::target)->value;
      writer->body.stores.push_back(peak);
      return graph_[operand.source].type;
    }
    Node map{Map(), reduce.axes, {reduce.body.code, {peak}}, reduce.origins};
    remove_dead_code(map.body);
    graph_.nodes.push_back(std::move(map));
    return DataType::Float32;
  }

  void replace(const Node& reduce) {
    std::map<Ref, std::pair<std::int64_t, DataType>> found;
    for (Ref ref = 0; ref < reduce.body.code.size(); ++ref) {
      if (!is_reduction(reduce.body.code[ref].op)) continue;
      found[ref] = {next_offset_, add_store(reduce, reduce.body.code[ref], next_offset_)};
      next_offset_ += kSpacing;
    }
    const auto map_of = [&](const std::vector<Store>& stores, const Dims& axes) {
      BodyBuilder body(graph_);
      const Dims position = axes.empty() ? Dims(reduce.axes.size(), 0) : axis_variables(axes);
      body.append_with_stores({reduce.body.code, stores}, position,
                              [&](const Instr&, Ref original) -> std::optional<Ref> {
                                if (!found.contains(original)) return std::nullopt;
                                const auto [offset, type] = found.at(original);
                                return body.narrow(body.load_flat(peaks_, offset), type);
                              });
      return Node{Map(), axes, body.finish(), reduce.origins};
    };
    std::vector<Store> elements;
    for (const Store& store : reduce.body.stores) {
      if (!reduce.is_for_row(store)) {
        elements.push_back(store);
        continue;
      }
      graph_.nodes.push_back(map_of({store}, {}));
      // Its other inputs may be overwritten before a reader runs.
      if (graph_[store.target].count() == 1 && graph_.nodes.back().inputs() == std::vector{peaks_})
        scalars_[store.target] = graph_.nodes.back();
    }
    if (!elements.empty()) graph_.nodes.push_back(map_of(elements, reduce.axes));
  }

  Graph& graph_;
  const ValueId peaks_;
  std::int64_t next_offset_ = 0;
  std::map<ValueId, Node> scalars_;  // the Map that gives each from the peaks
};

}  // namespace

void gather_peaks(Graph& graph) {
  std::int64_t count = 0;
  for (const Node& node : graph.nodes) {
    if (finds_only_peaks(node)) count += std::ranges::count_if(node.body.code, is_reduction, &Instr::op);
  }
  if (count == 0) return;
  PeakGatherer(graph, count).run();
  remove_dead_code(graph);
}

}  // namespace tare::passes
