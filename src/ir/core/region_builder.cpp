#include "ir/core/region_builder.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/dim_table.h"
#include "ir/eval/evaluate.h"
#include "ir/routines/host_sizes.h"

namespace tare::ir {
namespace {

bool uses_symbol_from(const Dim& dim, int first) {
  return dim.any_atom([&](const Atom& atom) { return atom.kind == Atom::Kind::Symbol && atom.id >= first; });
}

// Moves nodes into a graph of their own.
class Outline {
 public:
  explicit Outline(Graph& outer) : outer_(outer) { inner_.symbols = outer.symbols; }

  // In the order of the inner graph's inputs.
  const std::vector<ValueId>& operands() const { return operands_; }

  void add_input(ValueId outer) {
    operands_.push_back(outer);
    inner_.inputs.push_back(define(outer));
  }

  void take(Node& outer) {
    Node node = std::exchange(outer, {});
    for (const ValueId result : node.outputs()) define(result);
    renumber_values(node, [&](ValueId id) { return use(id); });
    inner_.nodes.push_back(std::move(node));
  }

  Graph finish(const std::vector<ValueId>& results) {
    for (const ValueId result : results) {
      const ValueId value = use(result);
      GraphBuilder(inner_).output(outer_[result].name, value);
    }
    return std::move(inner_);
  }

 private:
  ValueId define(ValueId outer) { return numbers_[outer] = inner_.add_value(outer_[outer]); }

  ValueId use(ValueId outer) {
    if (!numbers_.contains(outer) && !outer_[outer].data) add_input(outer);
    return numbers_.contains(outer) ? numbers_[outer] : define(outer);
  }

  Graph& outer_;
  Graph inner_;
  std::map<ValueId, ValueId> numbers_;
  std::vector<ValueId> operands_;
};

// Later nodes expect a value that is always empty to be a constant.
void make_empty_values_constant(GraphBuilder& builder, std::vector<ValueId>& values) {
  for (ValueId& value : values) {
    if (builder.graph()[value].count() == 0)
      value = builder.constant("", builder.type(value), builder.shape(value), {});
  }
}

Dim either_size(const Dim& condition, const Dim& if_true, const Dim& if_false) {
  if (if_true == if_false) return if_true;
  const Dim least = std::min(if_true.lowest(), if_false.lowest());
  return simplest(max(max(max(condition * if_true, least), max(1 - condition, 0) * if_false), 0));
}

}  // namespace

void discard_nodes(Graph& graph, std::size_t first) {
  std::fill(graph.nodes.begin() + first, graph.nodes.end(), Node{});
}

LoopBuilder::LoopBuilder(GraphBuilder& builder, Dim count, std::vector<ValueId> first_states,
                         std::vector<Growth> growths)
    : builder_(builder),
      bound_(std::move(count)),
      rounds_(bound_),
      first_states_(std::move(first_states)),
      growths_(std::move(growths)),
      counter_(static_cast<int>(builder.graph().symbols.size())),
      first_node_(builder.graph().nodes.size()) {
  Graph& graph = builder.graph();
  const std::int64_t last_round = std::clamp<std::int64_t>(bound_.highest(), 1, kMostRounds) - 1;
  round_ = builder.add_symbol({"the number of rounds", 0, 0, last_round, true});
  std::vector<Dims> shapes;
  shapes.reserve(first_states_.size());
  for (const ValueId first : first_states_) shapes.push_back(graph[first].shape);
  for (const Growth& growth : growths_) {
    Dim& size = shapes[growth.state][growth.axis];
    size = add_carried(growth.low, growth.high, size);
  }
  for (const ValueId first : first_states_) {
    const Value state{graph[first].name, graph[first].type, shapes[states_.size()]};
    states_.push_back(state.count() == 0 && state.shape == graph[first].shape ? first
                                                                              : graph.add_value(state));
  }
  region_.emplace(builder.facts(), 1, round_);
}

bool LoopBuilder::is_steady(const Dim& size) const { return !uses_symbol_from(size, counter_); }

Dim LoopBuilder::add_carried(std::int64_t low, std::int64_t high, const Dim& first) {
  const Dim symbol = builder_.add_symbol({builder_.origin(), low, high - (high - low) / 2, high, true});
  return carried_.emplace_back(Carried{symbol, first}).symbol;
}

// Sizes that are computed in each round must come out as in the first.
void LoopBuilder::settle_sizes(Dims& shape, std::size_t first_axis) {
  for (Dim& size : std::span(shape).subspan(first_axis)) {
    if (is_steady(size)) continue;
    const Dim kept = add_carried(0, size.highest(), 0), is_later = min(round_, 1);
    builder_.same_size(size * is_later, kept * is_later);
    carried_.back().next = std::exchange(size, kept);
  }
}

// Each size is computed from the others as the round found them.
void LoopBuilder::add_updates(Loop& loop) {
  for (Carried& size : carried_) {
    const auto is_in_next = [&](const Carried& other) {
      return &other != &size && size.next.uses_symbol(other.symbol.as_atom()->id);
    };
    if (std::ranges::none_of(carried_, is_in_next)) continue;
    const Dim held = builder_.add_symbol({builder_.origin(), 0, 0, size.symbol.highest(), true});
    loop.updates.push_back(std::make_shared<SetSize>(held, std::exchange(size.next, held)));
  }
  for (const Carried& size : carried_)
    loop.updates.push_back(std::make_shared<SetSize>(size.symbol, size.next));
}

// Returns the loop's operands. What is the same in every round stays outside, unless it may fail a run that
// has no round.
std::vector<ValueId> LoopBuilder::move_body_into(Loop& loop, const std::vector<ValueId>& outputs) {
  Graph& graph = builder_.graph();
  Outline outline(graph);
  std::set<ValueId> varying;
  for (const ValueId state : states_) {
    outline.add_input(state);
    if (!graph[state].data) varying.insert(state);
  }
  const auto are_steady = [&](const Dims& sizes) {
    return std::ranges::all_of(sizes, [&](const Dim& size) { return is_steady(size); });
  };
  const auto varies = [&](ValueId id) { return varying.contains(id) || !are_steady(graph[id].shape); };
  const bool may_have_no_round = bound_.lowest() < 1;
  bool takes_the_rest = false;  // since it may rely on a check that is inside
  for (Node& node : std::span(graph.nodes).subspan(first_node_)) {
    if (is_blank(node)) continue;
    const std::vector<ValueId> results = node.outputs();
    if (const auto* sizes = node.routine<CheckSize>()) {
      const bool is_fixed = are_steady({sizes->check.size, sizes->check.limit});
      if (is_fixed && !may_have_no_round) continue;
      takes_the_rest = takes_the_rest || is_fixed;
    }
    if (!takes_the_rest && !sets_symbols(node) && !(may_have_no_round && has_checks(node.body)) &&
        std::ranges::none_of(node.inputs(), varies) && std::ranges::none_of(results, varies) &&
        are_steady(dims_in(node)))
      continue;
    varying.insert(results.begin(), results.end());
    outline.take(node);
  }
  loop.body = outline.finish(outputs);
  std::vector<ValueId> operands = outline.operands();
  std::ranges::copy(first_states_, operands.begin());
  return operands;
}

std::vector<ValueId> LoopBuilder::finish(RoundResults results) {
  const std::int64_t most_rounds = std::min(bound_.highest(), kMostRounds);
  for (std::size_t k = 0; k < growths_.size(); ++k)
    carried_[k].next = builder_.shape(results.states[growths_[k].state])[growths_[k].axis];
  if (results.goes_on != 1) {
    goes_on_ = add_carried(0, 1, 1);
    carried_.back().next = results.goes_on;
    rounds_ = add_carried(0, most_rounds, 0);
    carried_.back().next = round_ + 1;
  }
  const auto loop = std::make_shared<Loop>();
  std::vector<ResultType> types;
  types.reserve(states_.size());
  for (const ValueId state : states_) types.push_back({builder_.type(state), builder_.shape(state)});
  std::vector<ValueId> outputs = std::move(results.states);
  const auto add_stack = [&](ValueId part, Dims shape, const Dim& start) {
    loop->stacks.push_back(
        {static_cast<std::size_t>(std::ranges::find(outputs, part) - outputs.begin()), start});
    if (loop->stacks.back().output == outputs.size()) outputs.push_back(part);
    settle_sizes(shape, 1);
    types.push_back({builder_.type(part), std::move(shape)});
  };
  for (const ValueId part : results.stacked) {
    Dims shape = builder_.shape(part);
    const Dim start = round_ * product(shape);
    shape.insert(shape.begin(), rounds_);
    add_stack(part, shape, start);
  }
  for (const ValueId part : results.joined) {
    Dims shape = builder_.shape(part);
    const Dim filled = add_carried(0, checked_mul(most_rounds, shape[0].highest()), 0);
    carried_.back().next = filled + std::exchange(shape[0], filled);
    add_stack(part, shape, product(shape));
  }
  add_updates(*loop);
  const std::vector<ValueId> operands = move_body_into(*loop, outputs);
  region_.reset();
  loop->count = goes_on_ * bound_;
  loop->counter = counter_;
  loop->states = states_.size();
  for (const Carried& size : carried_)
    builder_.invoke(std::make_shared<SetSize>(size.symbol, size.first), {}, {}, {});
  std::vector<ValueId> values = builder_.invoke(loop, {}, operands, types);
  make_empty_values_constant(builder_, values);
  return values;
}

std::vector<ValueId> add_branch(GraphBuilder& builder, const Dim& condition, const BranchSide& if_true,
                                const BranchSide& if_false) {
  Graph& graph = builder.graph();
  std::vector<ValueId> operands;
  const auto outline_side = [&](const BranchSide& side, const Dim& is_taken) {
    const SizeFacts::Region region(builder.facts(), is_taken);
    const std::size_t first = graph.nodes.size();
    const std::vector<ValueId> results = side();
    Outline outline(graph);
    for (const ValueId operand : operands) outline.add_input(operand);
    for (Node& node : std::span(graph.nodes).subspan(first)) {
      if (!is_blank(node)) outline.take(node);
    }
    Graph inner = outline.finish(results);
    operands = outline.operands();
    return inner;
  };
  const auto branch = std::make_shared<Branch>();
  branch->condition = condition;
  Graph &yes = branch->if_true, &no = branch->if_false;
  yes = outline_side(if_true, condition);
  no = outline_side(if_false, 1 - condition);
  while (yes.inputs.size() < operands.size())
    yes.inputs.push_back(yes.add_value(graph[operands[yes.inputs.size()]]));

  if (yes.outputs.size() != no.outputs.size()) {
    fail(ErrorCode::InvalidModel, "one branch gives {} outputs, and the other {}", yes.outputs.size(),
         no.outputs.size());
  }
  std::vector<ResultType> types;
  for (std::size_t k = 0; k < yes.outputs.size(); ++k) {
    const Value &a = yes[yes.outputs[k]], &b = no[no.outputs[k]];
    if (a.type != b.type) {
      fail(ErrorCode::InvalidModel, "output {} is {} in one branch and {} in the other", k, name_of(a.type),
           name_of(b.type));
    }
    ensure(a.shape.size() == b.shape.size(), "both branches give the same ranks");
    types.push_back({a.type, {}});
    for (std::size_t axis = 0; axis < a.shape.size(); ++axis) {
      types.back().shape.push_back(either_size(condition, a.shape[axis], b.shape[axis]));
    }
  }
  std::vector<ValueId> results = builder.invoke(branch, {}, operands, types);
  make_empty_values_constant(builder, results);
  return results;
}

}  // namespace tare::ir
