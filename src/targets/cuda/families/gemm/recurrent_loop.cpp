#include "targets/cuda/families/gemm/recurrent_loop.h"

#include <algorithm>
#include <map>

#include "ir/core/body_builder.h"
#include "ir/core/indexing.h"
#include "ir/core/matrices.h"
#include "ir/core/regions.h"
#include "ir/eval/evaluate.h"

namespace tare::targets::cuda {
namespace {

using namespace ir;

// Runs the loop's nodes at one position, on what its own values hold there.
class Composer {
 public:
  Composer(const Graph& graph, const RecurrentLoop& loop, std::span<const Node> nodes)
      : graph_(graph),
        loop_(loop),
        start_(nodes.front()),
        inner_(nodes.subspan(1, nodes.size() - 2)),
        at_(axis_variables(loop.axes)),
        own_(flatten(std::span(at_).subspan(1), std::span(loop.axes).subspan(1))),
        operand_(*loop.product->views()[0]),
        operand_offset_(operand_.offset_at(Dims(at_.end() - std::ssize(operand_.shape), at_.end()))) {}

  // The values that a round reads before it writes them, and that one does write.
  std::vector<ValueId> find_states() const {
    std::vector<ValueId> states, written;
    for (const Node& node : inner_) {
      for (const ValueId input : node.inputs()) {
        if (is_written(input) && std::ranges::count(written, input) + std::ranges::count(states, input) == 0)
          states.push_back(input);
      }
      std::ranges::copy(node.outputs(), std::back_inserter(written));
    }
    return states;
  }

  std::optional<Body> compose(const std::vector<ValueId>& states, bool is_step) {
    for (std::size_t k = 0; k < states.size(); ++k) {
      if (!is_by_position(states[k]) || !outlasts_round(states[k])) return std::nullopt;
      held_[states[k]] =
          is_step ? result(loop_.gates + static_cast<int>(k)) : body_.load_flat(states[k], own_);
    }
    const std::size_t before = loop_.product - inner_.data();
    for (const Node& node : inner_.first(is_step ? inner_.size() : 0)) {
      if (!pads_operand(node)) run(node, &node >= loop_.product);
    }
    for (std::size_t k = 0; k < states.size(); ++k)
      body_.store(kNoValue, loop_.gates + static_cast<int>(k), held_[states[k]]);
    std::optional<Ref> operand;
    for (const Node& node : inner_.first(before)) {
      if (pads_operand(node))
        operand = read_padded_copy(node);
      else
        run(node, false);
    }
    if (held_.contains(operand_.value) && operand_offset_ == offset_in(operand_.value))
      operand = held_[operand_.value];
    if (!is_plain_ || !operand) return std::nullopt;
    body_.store(kNoValue, 0, *operand);
    return body_.finish();
  }

 private:
  bool is_written(ValueId id) const {
    return std::ranges::any_of(inner_,
                               [&](const Node& node) { return std::ranges::count(node.outputs(), id) > 0; });
  }
  bool outlasts_round(ValueId id) const { return std::ranges::count(start_.outputs(), id) > 0; }
  bool is_by_position(ValueId id) const {
    return graph_[id].count() == product(std::span(loop_.axes).subspan(1)) &&
           compute_type(graph_[id].type) == DataType::Float32 && !is_narrow(graph_[id].type);
  }

  Dim offset_in(ValueId id) const { return layouts_.contains(id) ? layouts_.at(id) : own_; }

  Ref result(int k) { return body_.replay({.op = Op::Result, .type = DataType::Float32, .index = k}); }

  // The round becomes an axis. What comes before the product is computed a round ahead, so it must not know
  // that.
  Dim in_round(const Dim& index, bool may_know_round) {
    const std::optional<int> counter = start_.routine<RegionStart>()->counter;
    if (!index.uses_symbol(*counter)) return index;
    is_plain_ =
        is_plain_ && may_know_round && !index.any_atom([](const Atom& atom) { return atom.is_opaque; });
    return !is_plain_ ? index : index.substitute([&](const Atom& leaf) {
      return leaf.kind == Atom::Kind::Symbol && leaf.id == *counter ? std::optional(at_[0]) : std::nullopt;
    });
  }

  Dims position_of_gate(int gate) const {
    const Dims position{at_[1], at_[2], at_[3] + gate * loop_.axes[3]};
    return {position.end() - std::ssize(loop_.product->axes), position.end()};
  }

  std::vector<Ref> append(const Node& node, const Dims& position, int gate, bool may_know_round) {
    return body_.append(node.body, position, [&](Instr instr, Ref) -> std::optional<Ref> {
      if (instr.op == Op::Result) return result(gate);
      instr.index = in_round(instr.index, may_know_round);
      if (instr.op != Op::Load || !is_written(instr.source)) return body_.replay(instr);
      if (held_.contains(instr.source) && instr.index == offset_in(instr.source)) return held_[instr.source];
      const Store& sums = loop_.product->body.stores[0];
      for (int other = 0; instr.source == sums.target && &node > loop_.product && other < loop_.gates;
           ++other) {
        if (instr.index == at_position(sums.offset, position_of_gate(other)))
          return append(*loop_.product, position_of_gate(other), other, true)[sums.value];
      }
      is_plain_ = false;
      return std::nullopt;
    });
  }

  void run(const Node& node, bool may_store) {
    if (&node == loop_.product && loop_.gates > 1) {
      is_plain_ = is_plain_ && node.body.stores.size() == 1 && !outlasts_round(node.body.stores[0].target) &&
                  node.inputs().size() == count_unwritten(node) + 1;
      return;
    }
    if (product(node.axes) != product(std::span(loop_.axes).subspan(1))) is_plain_ = false;
    if (!is_plain_) return;
    const Dims position = unflatten(own_, node.axes);
    const std::vector<Ref> moved = append(node, position, 0, may_store);
    for (const Store& store : node.body.stores) {
      const Dim offset = in_round(at_position(store.offset, position), may_store);
      if (!outlasts_round(store.target)) layouts_.try_emplace(store.target, offset);
      if (is_by_position(store.target) && offset == offset_in(store.target)) {
        held_[store.target] = moved[store.value];
      } else {
        held_.erase(store.target);
        is_plain_ = is_plain_ && outlasts_round(store.target) && !is_read(store.target);
      }
      is_plain_ = is_plain_ && !store.peak && (may_store || !outlasts_round(store.target));
      if (is_plain_ && outlasts_round(store.target)) body_.store(store.target, offset, moved[store.value]);
    }
  }

  // Rows of units that do not fill a vector reach the product as a copy with wider rows.
  bool pads_operand(const Node& node) const {
    return !is_by_position(operand_.value) && &node < loop_.product && node.body.stores.size() == 1 &&
           node.body.stores[0].target == operand_.value && !outlasts_round(operand_.value);
  }
  std::optional<Ref> read_padded_copy(const Node& node) {
    const Dims position = unflatten(operand_offset_, node.axes);
    if (at_position(node.body.stores[0].offset, position) != operand_offset_) return std::nullopt;
    return append(node, position, 0, false)[node.body.stores[0].value];
  }

  std::size_t count_unwritten(const Node& node) const {
    return std::ranges::count_if(node.inputs(), [&](ValueId id) { return !is_written(id); });
  }
  bool is_read(ValueId id) const {
    return std::ranges::any_of(inner_,
                               [&](const Node& node) { return std::ranges::count(node.inputs(), id) > 0; });
  }

  const Graph& graph_;
  const RecurrentLoop& loop_;
  const Node& start_;
  std::span<const Node> inner_;
  const Dims at_;
  const Dim own_;  // the offset of the position in a value that has one element for each
  const View& operand_;
  const Dim operand_offset_;
  BodyBuilder body_{graph_};
  std::map<ValueId, Ref> held_;
  std::map<ValueId, Dim>
      layouts_;  // the position's offset in values that last one round, in any order of axes
  bool is_plain_ = true;
};

bool describe_product(const Graph& graph, const Dim& rounds, RecurrentLoop& loop) {
  const Matmul& matmul = *loop.product->as<Matmul>();
  const std::size_t rank = loop.product->axes.size();
  loop.weights = transposed(matmul.b);
  if (rank == 2)
    loop.weights.shape.insert(loop.weights.shape.begin(), 1),
        loop.weights.strides.insert(loop.weights.strides.begin(), 0);
  if (rank > 3 || matmul.sums_per_element != 1 || !graph[matmul.b.value].data || !is_static(loop.weights) ||
      graph[matmul.b.value].type != graph[matmul.a.value].type)
    return false;
  const std::optional<Dim> gates = exact_div(loop.weights.shape[1], loop.weights.shape[2]);
  loop.gates = gates ? static_cast<int>(gates->constant()) : 0;
  loop.axes = {rounds, loop.weights.shape[0], loop.product->axes[rank - 2], loop.weights.shape[2]};
  return loop.gates >= 1 && loop.gates <= 4 && !uses_internal_symbol(graph, product(loop.axes));
}

}  // namespace

std::optional<RecurrentLoop> RecurrentLoop::of(const Graph& graph, std::span<const Node> nodes) {
  const auto* start = nodes.front().routine<RegionStart>();
  if (start == nullptr || !start->counter) return std::nullopt;
  const auto end = std::find_if(nodes.begin() + 1, nodes.end(), [](const Node& node) {
    return node.as<Map>() == nullptr && node.as<Matmul>() == nullptr;
  });
  const auto is_product = [](const Node& node) { return node.as<Matmul>() != nullptr; };
  if (end == nodes.end() || end->routine<RegionEnd>() == nullptr ||
      std::count_if(nodes.begin(), end, is_product) != 1)
    return std::nullopt;
  RecurrentLoop loop{.node_count = static_cast<std::size_t>(end - nodes.begin()) + 1,
                     .product = &*std::find_if(nodes.begin(), end, is_product)};
  // No step will count the rounds, so no later one may ask how many there were.
  const auto counts_rounds = [&](const Dims& sizes) {
    return std::ranges::any_of(sizes, [&](const Dim& size) { return size.uses_symbol(*start->counter); });
  };
  const auto knows_round = [&](const Node& node) { return counts_rounds(dims_in(node)); };
  if (std::ranges::any_of(graph.outputs, [&](ValueId id) { return counts_rounds(graph[id].shape); }))
    return std::nullopt;
  const Node* const last = graph.nodes.data() + graph.nodes.size();
  if (!describe_product(graph, start->count, loop) || std::any_of(&*end + 1, last, knows_round))
    return std::nullopt;
  nodes = nodes.first(loop.node_count);
  const std::vector<ValueId> states = Composer(graph, loop, nodes).find_states();
  auto first = Composer(graph, loop, nodes).compose(states, false),
       step = Composer(graph, loop, nodes).compose(states, true);
  if (!first || !step) return std::nullopt;
  loop.states = static_cast<int>(states.size());
  loop.start = *std::move(first), loop.step = *std::move(step);
  return loop;
}

}  // namespace tare::targets::cuda
