// No axis is known to be "the batch". A node can be sliced if its outermost axis splits into parts that each
// write their own share of the results, and read only their own share of what earlier sliced nodes wrote.
#include <algorithm>
#include <optional>

#include "ir/core/body_builder.h"
#include "ir/core/indexing.h"
#include "passes/schedule/memory.h"

namespace tare::passes {
namespace {

using namespace ir;

constexpr std::int64_t kMostSlices = 64;

std::size_t outermost_axis(const Node& node) {
  return std::find_if(node.axes.begin(), node.axes.end(), [](const Dim& size) { return size != 1; }) -
         node.axes.begin();
}

// A product's first operand always does; a Conv's weights never do; the others have only the batch axes.
bool runs_along(const Node& node, std::size_t operand, std::size_t axis) {
  return operand == 0 || (node.as<Conv>() == nullptr && axis + 2 < node.axes.size());
}

Dims position_in_slice(Dims axes, std::size_t axis, const Dim& share, const Dim& slice) {
  axes[axis] = share;
  Dims position = axis_variables(axes);
  position[axis] += slice * share;
  return position;
}

// The longest run of nodes from the start that can be sliced. Those among them that cannot, but read nothing
// sliced, run once beforehand.
class SliceableRun {
 public:
  SliceableRun(const Graph& graph, std::int64_t slices)
      : graph_(graph), slices_(slices), writes_(graph.values.size()) {
    for (const Node& node : graph.nodes) {
      if (node.as<Invoke>() != nullptr) break;
      const auto inputs = node.inputs(), outputs = node.outputs();
      // A later slice may yet read what this would replace.
      if (std::ranges::any_of(outputs, [&](ValueId id) { return graph.is_state(id); })) break;
      const Write write = can_slice(node) ? Write::Sliced : Write::Whole;
      if (write == Write::Whole && std::ranges::any_of(inputs, [&](ValueId id) { return is_sliced(id); }))
        break;
      if (std::ranges::any_of(outputs,
                              [&](ValueId id) { return writes_[id] != Write::None && writes_[id] != write; }))
        break;
      for (const ValueId output : outputs) writes_[output] = write;
      ++length_;
    }
  }

  int length() const { return length_; }
  bool is_sliced(ValueId id) const { return writes_[id] == Write::Sliced; }

 private:
  enum class Write { None, Whole, Sliced };

  bool can_slice(const Node& node) const {
    const std::size_t axis = outermost_axis(node);
    const std::size_t end = node.as<Conv>() != nullptr ? 1
                            : node.views().empty()     ? node.kept_axes().size()
                                                       : node.axes.size() - 1;
    const auto share = axis < end ? exact_div(node.axes[axis], slices_) : std::nullopt;
    if (!share) return false;
    const int slice_id = static_cast<int>(node.axes.size());
    const Dim slice = Dim::variable(slice_id, slices_);
    const auto stays_in_share = [&](const Dim& offset, ValueId value) {
      const auto elements = exact_div(graph_[value].count(), slices_);
      return elements && !(offset - slice * *elements).uses_variable(slice_id);
    };
    const auto views = node.views();
    for (std::size_t i = 0; i < views.size(); ++i) {
      const Dim step = runs_along(node, i, axis) ? views[i]->strides[axis] * *share : 0;
      if (is_sliced(views[i]->value) && !stays_in_share(slice * step, views[i]->value)) return false;
    }
    for (const Body* part : node.bodies()) {
      const Dims position = position_in_slice(node.axes_of(*part), axis, *share, slice);
      for (const Instr& load : part->code) {
        if (load.op == Op::Load && is_sliced(load.source) &&
            !stays_in_share(at_position(load.index, position), load.source))
          return false;
      }
      for (const Store& store : part->stores) {
        if (store.target != kNoValue && !stays_in_share(at_position(store.offset, position), store.target))
          return false;
      }
    }
    return true;
  }

  const Graph& graph_;
  std::int64_t slices_;
  std::vector<Write> writes_;
  int length_ = 0;
};

// Writes one slice's nodes. Values that only the sliced nodes touch get a small copy for each slice.
class SliceWriter {
 public:
  SliceWriter(Graph& graph, const std::vector<bool>& is_private, std::int64_t slices, std::int64_t slice)
      : graph_(graph), is_private_(is_private), slices_(slices), slice_(slice) {}

  void add(const Node& whole) {
    Node node = whole;
    const std::size_t axis = outermost_axis(whole);
    const Dim share = node.axes[axis] = floor_div(whole.axes[axis], slices_);
    const auto views = node.views();
    for (std::size_t i = 0; i < views.size(); ++i) {
      if (!runs_along(whole, i, axis)) continue;
      views[i]->shape[axis] = share;
      views[i]->offset += views[i]->strides[axis] * share * slice_;
      relocate(views[i]->value, views[i]->offset);
    }
    for (Body* part : node.bodies()) {
      BodyBuilder body(graph_);
      body.append_with_stores(*part, position_in_slice(node.axes_of(*part), axis, share, slice_),
                              [&](Instr load, Ref) {
                                if (load.op != Op::Load) return std::optional<Ref>();
                                relocate(load.source, load.index);
                                return std::optional(body.load_flat(load.source, load.index));
                              });
      *part = body.finish();
    }
    for (Store& store : node.body.stores) relocate(store.target, store.offset);
    graph_.nodes.push_back(std::move(node));
  }

 private:
  void relocate(ValueId& value, Dim& offset) {
    if (!is_private_[value]) return;
    const Dim elements = floor_div(graph_[value].count(), slices_);
    if (!copies_.contains(value))
      copies_[value] = graph_.add_value({graph_[value].name, graph_[value].type, {elements}});
    offset = offset - elements * slice_;
    value = copies_[value];
  }

  Graph& graph_;
  const std::vector<bool>& is_private_;
  std::int64_t slices_, slice_;
  std::map<ValueId, ValueId> copies_;
};

}  // namespace

std::vector<Slicing> find_slicings(const Graph& graph, const CanWorkInPlace& in_place) {
  const std::vector<Span> spans = find_spans(graph);
  const std::vector<std::int64_t> live = live_bytes(graph, in_place);
  std::vector<std::int64_t> peak_from(live.size() + 1);
  for (std::size_t place = live.size(); place-- > 0;)
    peak_from[place] = std::max(live[place], peak_from[place + 1]);

  std::vector<Slicing> slicings;
  for (std::int64_t slices = 2; slices <= kMostSlices; ++slices) {
    const SliceableRun run(graph, slices);
    std::vector<std::int64_t> kept_change(live.size() + 2);  // by `end`, in the bytes that stay whole
    bool slices_any = false;
    for (ValueId id = 0; id < spans.size(); ++id) {
      slices_any = slices_any || run.is_sliced(id);
      if (!spans[id].is_in_arena()) continue;
      kept_change[spans[id].first + 1] += graph[id].bytes().highest();
      if (run.is_sliced(id)) kept_change[spans[id].last + 1] -= graph[id].bytes().highest();
    }
    std::int64_t peak_before = 0, kept = 0;
    for (int end = 1; slices_any && end <= run.length(); ++end) {
      peak_before = std::max(peak_before, live[end - 1]);
      kept += kept_change[end];
      slicings.push_back({slices, end, std::max(peak_before / slices + kept, peak_from[end])});
    }
  }
  return slicings;
}

Graph slice_batch(const Graph& graph, const Slicing& slicing) {
  const SliceableRun run(graph, slicing.slices);
  ensure(slicing.end <= run.length(), "only nodes with independent slices are sliced");
  const std::vector<Span> spans = find_spans(graph);
  std::vector<bool> is_private(graph.values.size());
  for (ValueId id = 0; id < spans.size(); ++id) {
    is_private[id] = run.is_sliced(id) && spans[id].is_in_arena() && spans[id].last < slicing.end;
  }
  const auto head = std::span(graph.nodes).first(slicing.end);
  // A Check stores nothing, and goes with what it reads.
  const auto is_sliced = [&](const Node& node) {
    const std::vector<ValueId> values = node.as<Check>() != nullptr ? node.inputs() : node.outputs();
    return std::ranges::any_of(values, [&](ValueId id) { return run.is_sliced(id); });
  };
  Graph sliced{graph.symbols, graph.values, {}, graph.inputs, graph.outputs, graph.size_checks, graph.states};
  std::remove_copy_if(head.begin(), head.end(), std::back_inserter(sliced.nodes), is_sliced);
  for (std::int64_t slice = 0; slice < slicing.slices; ++slice) {
    SliceWriter writer(sliced, is_private, slicing.slices, slice);
    for (const Node& node : head) {
      if (is_sliced(node)) writer.add(node);
    }
  }
  sliced.nodes.insert(sliced.nodes.end(), graph.nodes.begin() + slicing.end, graph.nodes.end());
  return sliced;
}

}  // namespace tare::passes
