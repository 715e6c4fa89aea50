#include "ir/core/region_builder.h"

#include <algorithm>
#include <map>
#include <set>

#include "ir/eval/evaluate.h"
#include "ir/routines/read_size.h"
#include "ir/routines/require_equal.h"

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

ValueId number(GraphBuilder& builder, const Dim& value) {
  return builder.map(DataType::Int64, {}, [&](BodyBuilder& body, const Dims&) { return body.index(value); });
}

Dim either_size(const Dim& condition, const Dim& if_true, const Dim& if_false) {
  if (if_true == if_false) return if_true;
  const Dim least = std::min(if_true.lowest(), if_false.lowest());
  return max(max(max(condition * if_true, least), max(1 - condition, 0) * if_false), 0);
}

}  // namespace

void discard_nodes(Graph& graph, std::size_t first) {
  std::fill(graph.nodes.begin() + first, graph.nodes.end(), Node{});
}

LoopBuilder::LoopBuilder(GraphBuilder& builder, Dim count, const std::vector<ValueId>& first_states,
                         std::optional<ValueId> condition)
    : builder_(builder), bound_(std::move(count)), first_states_(first_states) {
  Graph& graph = builder.graph();
  if (condition) {
    goes_on_ = read_size(builder, *condition, 1);
    first_states_.push_back(number(builder, 0));  // the rounds so far
  }
  counter_ = static_cast<int>(graph.symbols.size());
  const std::int64_t last_round = std::clamp<std::int64_t>(bound_.highest(), 1, kMostRounds) - 1;
  round_ = builder.add_symbol({"the number of rounds", 0, 0, last_round, true});
  for (const ValueId first : first_states) {
    const Value value = graph[first];
    states_.push_back(value.count() == 0 ? first : graph.add_value({value.name, value.type, value.shape}));
  }
  first_node_ = graph.nodes.size();
}

bool LoopBuilder::has_steady_shape(ValueId value) const {
  return std::ranges::none_of(builder_.shape(value),
                              [&](const Dim& size) { return uses_symbol_from(size, counter_); });
}

std::vector<ValueId> LoopBuilder::finish(const std::vector<ValueId>& next_states,
                                         const std::vector<ValueId>& stacked,
                                         std::optional<ValueId> condition) {
  ensure(condition.has_value() == (goes_on_ != 1), "a loop has a condition in every round or in none");
  if (!condition) return add_loop(next_states, stacked);

  read_size_again(builder_, *condition, goes_on_);
  const std::size_t count = states_.size();
  states_.push_back(builder_.graph().add_value({"rounds", DataType::Int64, {}}));
  std::vector<ValueId> with_rounds = next_states;
  with_rounds.push_back(number(builder_, round_ + 1));
  std::vector<ValueId> results = add_loop(with_rounds, stacked);
  const Dim rounds = stacked.empty() ? 0 : read_size(builder_, results[count], bound_);
  results.erase(results.begin() + count);
  for (ValueId& stack : std::span(results).subspan(count)) {
    Dims shape = builder_.shape(stack);
    shape[0] = rounds;
    stack = builder_.map(builder_.type(stack), shape,
                         [&](BodyBuilder& body, const Dims& at) { return body.load(stack, at); });
  }
  return results;
}

std::vector<ValueId> LoopBuilder::add_loop(const std::vector<ValueId>& next_states,
                                           const std::vector<ValueId>& stacked) {
  Graph& graph = builder_.graph();
  Outline outline(graph);
  std::set<ValueId> varying;
  std::vector<ResultType> types;
  for (const ValueId state : states_) {
    outline.add_input(state);
    if (!graph[state].data) varying.insert(state);
    types.push_back({graph[state].type, graph[state].shape});
  }
  // What is the same in every round stays outside, unless it may fail a run that has no round.
  const bool may_have_no_round = goes_on_ != 1 || bound_.lowest() < 1;
  for (Node& node : std::span(graph.nodes).subspan(first_node_)) {
    const auto varies = [&](ValueId id) { return varying.contains(id) || !has_steady_shape(id); };
    const std::vector<ValueId> outputs = node.outputs();
    const auto uses_rounds = [&](const Dim& size) { return uses_symbol_from(size, counter_); };
    const auto* required = node.routine<RequireEqual>();
    if (required != nullptr && !uses_rounds(required->a) && !uses_rounds(required->b)) continue;
    if (!sets_symbols(node) && !(may_have_no_round && has_checks(node.body)) &&
        std::ranges::none_of(node.inputs(), varies) && std::ranges::none_of(outputs, varies) &&
        std::ranges::none_of(dims_in(node), uses_rounds))
      continue;
    varying.insert(outputs.begin(), outputs.end());
    outline.take(node);
  }

  const auto loop = std::make_shared<Loop>();
  std::vector<ValueId> outputs = next_states;
  for (const ValueId part : stacked) {
    loop->stacked.push_back(std::ranges::find(outputs, part) - outputs.begin());
    if (loop->stacked.back() == outputs.size()) outputs.push_back(part);
    types.push_back({graph[part].type, graph[part].shape});
    types.back().shape.insert(types.back().shape.begin(), bound_);
  }
  loop->body = outline.finish(outputs);
  loop->count = goes_on_ * bound_;
  loop->counter = counter_;
  loop->states = states_.size();
  std::vector<ValueId> operands = outline.operands();
  std::ranges::copy(first_states_, operands.begin());
  std::vector<ValueId> results = builder_.invoke(loop, {}, operands, types);
  make_empty_values_constant(builder_, results);
  return results;
}

std::vector<ValueId> add_branch(GraphBuilder& builder, const Dim& condition, const BranchSide& if_true,
                                const BranchSide& if_false) {
  Graph& graph = builder.graph();
  std::vector<ValueId> operands;
  const auto outline_side = [&](const BranchSide& side) {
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
  yes = outline_side(if_true);
  no = outline_side(if_false);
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
    if (a.shape.size() != b.shape.size()) {
      fail(ErrorCode::Unsupported,
           "output {} has the shape {} in one branch and {} in the other, and a rank that changes at run "
           "time is not "
           "supported; settle the condition with a narrower --shape range or with --constant",
           k, shape_text(a.shape), shape_text(b.shape));
    }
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
