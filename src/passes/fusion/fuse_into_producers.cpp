#include <algorithm>

#include "ir/core/indexing.h"
#include "ir/routines/routine.h"
#include "passes/editing.h"
#include "passes/layout/axis_maps.h"
#include "passes/passes.h"
#include "passes/schedule/memory.h"

namespace tare::passes {
namespace {

using namespace ir;

const Store* find_store(const Node& node, ValueId target) {
  const auto found = std::find_if(node.body.stores.begin(), node.body.stores.end(),
                                  [&](const Store& store) { return store.target == target; });
  return found == node.body.stores.end() ? nullptr : &*found;
}

std::span<const Dim> reduced_axes(const Node& node) {
  return std::span(node.axes).subspan(node.kept_axes().size());
}

Dim offset_in_row(const Node& node) {
  return flatten(axis_variables(reduced_axes(node), static_cast<int>(node.kept_axes().size())),
                 reduced_axes(node));
}

// The position of a Map at which `load` reads what the producer stores at its own position.
std::optional<Dims> align_map(const Graph& graph, const Node& producer, const Node& map, const Instr& load) {
  const Dim elements = graph[load.source].count();
  const auto inverse = InverseOffset::of(map.axes, load.index, elements);
  if (!inverse) return std::nullopt;
  const Dim& stored_at = find_store(producer, load.source)->offset;
  if (inverse->repeats() == 1) return inverse->position(stored_at);
  // A value of the whole row, such as a mean, is spread back over the row.
  if (elements == product(producer.kept_axes()) && inverse->repeats() == product(reduced_axes(producer))) {
    return inverse->position(stored_at, offset_in_row(producer));
  }
  return std::nullopt;
}

std::optional<Dims> align_rows(const Node& producer, const Node& reduce) {
  if (producer.as<Reduce>() == nullptr || product(producer.kept_axes()) != product(reduce.kept_axes()) ||
      product(reduced_axes(producer)) != product(reduced_axes(reduce))) {
    return std::nullopt;
  }
  Dims position = unflatten(dense_offset(producer.kept_axes()), reduce.kept_axes());
  for (const Dim& index : unflatten(offset_in_row(producer), reduced_axes(reduce))) position.push_back(index);
  return position;
}

class ProducerFusion {
 public:
  explicit ProducerFusion(Graph& graph) : graph_(graph), uses_(graph), spans_(find_spans(graph)) {}

  void run() {
    for (int place = 0; place < graph_.nodes.size(); ++place) {
      if (sets_symbols(graph_.nodes[place])) last_setter_ = place;
      if (!graph_.nodes[place].is_map_or_reduce()) continue;
      for (const Instr& load : candidate_loads(place)) {
        if (fuse(uses_.writer(load.source), place, load)) break;
      }
    }
    drop_removed(graph_);
  }

 private:
  bool is_stored_in_part(ValueId id) const {
    return graph_.is_state(id) && uses_.writer(id) >= 0 && takes_epilogue(graph_.nodes[uses_.writer(id)]);
  }

  std::vector<Instr> candidate_loads(int place) const {
    std::vector<Instr> loads;
    for (const Instr& instr : graph_.nodes[place].body.code) {
      if (instr.op == Op::Load && (spans_[instr.source].stores > 1 || is_stored_in_part(instr.source)))
        return {};
      const int writer = instr.op == Op::Load ? uses_.writer(instr.source) : -1;
      if (writer >= 0 && takes_epilogue(graph_.nodes[writer])) loads.push_back(instr);
    }
    std::ranges::stable_sort(loads, std::greater(),
                             [&](const Instr& load) { return claim_of(graph_, uses_.writer(load.source)); });
    return loads;
  }

  // Such a Map, as the square in an RMS norm, would add a store here and costs nothing in the Reduce.
  bool belongs_to_a_reduce(int producer, int consumer, const Instr& load) const {
    const std::set<int>& readers = uses_.readers(graph_.nodes[consumer].body.stores[0].target);
    return graph_.nodes[producer].as<Reduce>() == nullptr && !uses_.is_private_to(load.source, consumer) &&
           readers.size() == 1 && graph_.nodes[*readers.begin()].as<Reduce>() != nullptr;
  }

  // Whether the value comes, through Maps, from the producer's result in another order.
  bool rearranges(ValueId value, int producer, int depth) const {
    const int writer = uses_.writer(value);
    if (depth == 0 || writer <= producer || graph_.nodes[writer].as<Map>() == nullptr) return false;
    const Node& map = graph_.nodes[writer];
    return std::ranges::any_of(map.body.code, [&](const Instr& instr) {
      if (instr.op != Op::Load) return false;
      return uses_.writer(instr.source) == producer ? !align_map(graph_, graph_.nodes[producer], map, instr)
                                                    : rearranges(instr.source, producer, depth - 1);
    });
  }

  // The same for x * cos in a rotary embedding, whose sum must load x anyway.
  bool belongs_to_a_later_map(int producer, int consumer) const {
    constexpr int kDepth = 3;
    const std::set<int>& readers = uses_.readers(graph_.nodes[consumer].body.stores[0].target);
    if (readers.size() != 1 || graph_.nodes[*readers.begin()].as<Map>() == nullptr) return false;
    return std::ranges::any_of(graph_.nodes[*readers.begin()].inputs(), [&](ValueId input) {
      return uses_.writer(input) != consumer && rearranges(input, producer, kDepth);
    });
  }

  std::optional<int> choose_place(int producer, int consumer) const {
    const auto inputs = graph_.nodes[consumer].inputs();
    if (producer > last_setter_ &&
        std::ranges::all_of(inputs, [&](ValueId id) { return uses_.writer(id) <= producer; })) {
      return producer;
    }
    for (const ValueId output : graph_.nodes[producer].outputs()) {
      if (!uses_.readers(output).empty() && *uses_.readers(output).begin() < consumer) return std::nullopt;
    }
    return consumer;
  }

  std::optional<Body> join_bodies(const Node& producer, int consumer, const Dims& position,
                                  const Instr* anchor) const {
    const Body& second = graph_.nodes[consumer].body;
    BodyBuilder body(graph_);
    const std::vector<Ref> first = body.append(producer.body, axis_variables(producer.axes));
    for (const Store& store : producer.body.stores) {
      if (!uses_.is_private_to(store.target, consumer))
        body.store(store.target, store.offset, first[store.value]);
    }
    bool reads_elsewhere = false;
    body.append_with_stores(second, position, [&](const Instr& instr, Ref original) -> std::optional<Ref> {
      const Store* store = instr.op == Op::Load ? find_store(producer, instr.source) : nullptr;
      if (store == nullptr) return std::nullopt;
      const bool is_anchored = anchor != nullptr && second.code[original].index == anchor->index &&
                               store->offset == find_store(producer, anchor->source)->offset;
      reads_elsewhere = reads_elsewhere || !(is_anchored || instr.index == store->offset);
      return as_loaded(graph_, body, *store, first[store->value]);
    });
    Body joined = body.finish();
    return !reads_elsewhere && is_small_enough(joined) ? std::optional(std::move(joined)) : std::nullopt;
  }

  bool fuse(int producer, int consumer, const Instr& load) {
    const Node &first = graph_.nodes[producer], &second = graph_.nodes[consumer];
    const bool is_map = second.as<Map>() != nullptr;
    const auto place = choose_place(producer, consumer);
    if (!place) return false;
    if (is_map &&
        (belongs_to_a_reduce(producer, consumer, load) || belongs_to_a_later_map(producer, consumer)))
      return false;
    const auto position = is_map ? align_map(graph_, first, second, load) : align_rows(first, second);
    auto body = position ? join_bodies(first, consumer, *position, is_map ? &load : nullptr) : std::nullopt;
    if (!body) return false;
    Node fused{first.primitive, first.axes, std::move(*body), second.origins};
    inherit_origins(fused, first.origins);
    uses_.replace(graph_, *place == producer ? consumer : producer, {});
    uses_.replace(graph_, *place, std::move(fused));
    return true;
  }

  Graph& graph_;
  Uses uses_;
  std::vector<Span> spans_;
  int last_setter_ = -1;  // the latest node so far that sets symbols
};

}  // namespace

void fuse_into_producers(Graph& graph) { ProducerFusion(graph).run(); }

}  // namespace tare::passes
