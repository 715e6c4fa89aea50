// A value either has nothing to do with the batch, or is laid out as (outer, batch, stride). The proof puts a
// variable for the row in one axis of each node. Every access to a value of the second kind must then stay in
// that row, and nothing else in the node may use the row's number or the size of the batch.
#include "passes/schedule/independent_rows.h"

#include <algorithm>
#include <map>
#include <optional>

#include "ir/core/body_builder.h"
#include "ir/core/indexing.h"
#include "ir/core/regions.h"
#include "ir/routines/scan.h"
#include "ir/routines/sort.h"
#include "ir/routines/suppress.h"

namespace tare::passes {
namespace {

using namespace ir;

// Variables that no node has: the row, the rest of the axis that holds it, and an operand's own axes.
constexpr int kRowVariable = kFirstComputed - 64, kOuterVariable = kRowVariable + 1,
              kInnerVariable = kRowVariable + 2, kFirstOperandVariable = kRowVariable + 3;

// Exporters compute a gather's index from Ranges, as for a transformer's mask. As one Dim, it shows its row.
Body with_plain_indices(const Graph& graph, const Body& body, const Dims& axes) {
  BodyBuilder builder(graph);
  const auto as_dim = [&](Ref ref) -> std::optional<Dim> {
    constexpr std::int64_t kLargest = INT32_MAX;  // so that no product overflows
    const Instr& instr = builder[ref];
    if (instr.type != DataType::Int64 || (instr.op != Op::Index && instr.op != Op::Constant))
      return std::nullopt;
    const Dim dim = instr.op == Op::Index ? instr.index : Dim(instr.constant.integer);
    return dim.lowest() >= -kLargest && dim.highest() <= kLargest ? std::optional(dim) : std::nullopt;
  };
  builder.append_with_stores(body, axis_variables(axes), [&](const Instr& instr, Ref) -> std::optional<Ref> {
    if (instr.op != Op::Add && instr.op != Op::Sub && instr.op != Op::Mul) return std::nullopt;
    const auto a = as_dim(instr.args[0]), b = as_dim(instr.args[1]);
    if (!a || !b) return std::nullopt;
    return builder.index(instr.op == Op::Add ? *a + *b : instr.op == Op::Sub ? *a - *b : *a * *b);
  });
  return builder.finish();
}

Node with_plain_indices(const Graph& graph, Node node) {
  const auto simplify = [&](Body& body) {
    if (std::ranges::count(body.code, Op::AsIndex, &Instr::op) > 0)
      body = with_plain_indices(graph, body, node.axes_of(body));
  };
  simplify(node.body);
  if (auto* attention = node.as<Attention>()) simplify(attention->score);
  return node;
}

class RowProof {
 public:
  using Strides = std::map<ValueId, Dim>;  // from one row to the next, of the values that have rows

  RowProof(const Graph& graph, Dim batch, Strides given)
      : graph_(graph),
        batch_(std::move(batch)),
        row_(Dim::variable(kRowVariable, batch_)),
        strides_(std::move(given)) {}

  bool holds() {
    return std::ranges::all_of(
        graph_.nodes, [&](const Node& node) { return keeps_rows_apart(with_plain_indices(graph_, node)); });
  }

  std::optional<Dim> stride_of(ValueId value) const {
    const auto found = strides_.find(value);
    return found != strides_.end() ? std::optional(found->second) : std::nullopt;
  }

 private:
  bool uses_batch(const Dim& dim) const {
    const int symbol = batch_.terms().front().factors.front()->id;
    return dim.uses_symbol(symbol);
  }
  bool uses_batch(std::span<const Dim> dims) const {
    return std::ranges::any_of(dims, [&](const Dim& dim) { return uses_batch(dim); });
  }
  bool is_alike_in_all_rows(const Dim& dim) const {
    return !uses_batch(dim) && !dim.uses_variable(kRowVariable);
  }

  // dim / batch, if that leaves no trace of the batch.
  std::optional<Dim> per_row(const Dim& dim) const {
    const auto share = exact_div(dim, batch_);
    return share && !uses_batch(*share) ? share : std::nullopt;
  }

  // Whether the offset is (outer * batch + row) * stride + inner, with inner below the stride.
  bool stays_in_row(const Dim& offset, ValueId value, const Dim& stride) const {
    const Dim rest = offset - row_ * stride;
    Dim inner = rest.constant_term();
    for (const Term& term : rest.terms()) inner += uses_batch(Dim::of(term)) ? 0 : Dim::of(term);
    if (rest.uses_variable(kRowVariable) || !per_row(graph_[value].count())) return false;
    // With no outer part, being in bounds in the first and last rows says it all.
    if (graph_[value].count() == batch_ * stride) return rest == inner;
    const auto outer = rest == inner ? Dim(0) : per_row(rest - inner);
    return outer && exact_div(*outer, stride) && always_at_most(0, inner) && always_less(inner, stride);
  }

  bool may_read(ValueId value, const Dim& offset) const {
    const auto stride = stride_of(value);
    return stride ? stays_in_row(offset, value, *stride) : is_alike_in_all_rows(offset);
  }

  // Where a product's operand is read for the node's position, over the operand's own further axes.
  static Dims operand_position(const Node& node, std::size_t operand, const Dims& position) {
    Dims at = axis_variables(node.views()[operand]->shape, kFirstOperandVariable);
    const std::size_t rank = position.size();
    if (node.as<Conv>() != nullptr) {
      if (operand == 0) at[0] = position[0];
      return at;
    }
    std::copy_n(position.begin(), operand == 0 ? rank - 1 : rank - 2, at.begin());
    if (operand + 1 == node.views().size()) at.back() = position.back();
    return at;
  }

  bool reads_own_row(const Node& node, const Dims& position) const {
    const std::vector<const View*> views = node.views();
    for (std::size_t operand = 0; operand < views.size(); ++operand) {
      const Dims at = operand_position(node, operand, position);
      for (std::size_t axis = 0; axis < at.size(); ++axis) {
        if (uses_batch(views[operand]->shape[axis]) && !at[axis].uses_variable(kRowVariable)) return false;
      }
      if (!may_read(views[operand]->value, views[operand]->offset_at(at))) return false;
    }
    if (const auto* conv = node.as<Conv>(); conv != nullptr && uses_batch(conv->pads)) return false;
    return std::ranges::all_of(node.bodies(), [&](const Body* body) {
      Dims at = position;
      if (body != &node.body) at.back() = axis_variables(node.axes_of(*body)).back();
      return std::ranges::all_of(body->code, [&](const Instr& instr) {
        const Dim index = at_position(instr.index, at);
        return instr.op == Op::Load ? may_read(instr.source, index) : is_alike_in_all_rows(index);
      });
    });
  }

  bool writes_own_row(const Node& node, const Dims& position) {
    return std::ranges::all_of(node.body.stores, [&](const Store& store) {
      const Dim offset = at_position(store.offset, position);
      const Dim stride = offset - offset.substitute([&](const Atom& leaf) {
        return leaf.kind == Atom::Kind::Variable && leaf.id == kRowVariable ? std::optional(Dim(0))
                                                                            : std::nullopt;
      });
      const auto step = exact_div(stride, row_);
      if (!step || *step == 0 || step->has_variables() || uses_batch(*step)) return false;
      strides_[store.target] = *step;
      return stays_in_row(offset, store.target, *step);
    });
  }

  // An axis may hold more than the batch, as after a reshape. These are the sizes that may lie inside a row.
  Dims inner_sizes(const Node& node, const Dim& share) const {
    Dims sizes{share, 1};
    for (const ValueId input : node.inputs()) {
      const auto stride = stride_of(input);
      const auto outer = stride ? exact_div(graph_[input].count(), batch_ * *stride) : std::nullopt;
      if (const auto inner = outer ? exact_div(share, *outer) : std::nullopt) sizes.push_back(*inner);
    }
    return sizes;
  }

  bool keeps_rows_apart(const Node& node) {
    if (node.as<Check>() != nullptr) return true;  // it fails the whole run, or changes nothing
    if (node.routine() != nullptr) return routine_keeps_rows_apart(node);
    Dims position = axis_variables(node.axes);
    const auto has_batch = [&](const Dim& extent) { return uses_batch(extent); };
    const std::size_t axis = std::ranges::find_if(node.axes, has_batch) - node.axes.begin();
    if (axis == node.axes.size()) return !reads_rows(node) && reads_own_row(node, position);
    const auto share = per_row(node.axes[axis]);
    if (!share || std::ranges::count_if(node.axes, has_batch) > 1 || axis >= node.kept_axes().size() ||
        (node.as<Conv>() != nullptr && axis > 0))
      return false;
    return std::ranges::any_of(inner_sizes(node, *share), [&](const Dim& inner) {
      const Dim outer = Dim::variable(kOuterVariable, *exact_div(*share, inner));
      position[axis] = (outer * batch_ + row_) * inner + Dim::variable(kInnerVariable, inner);
      return reads_own_row(node, position) && writes_own_row(node, position);
    });
  }

  bool reads_rows(const Node& node) const {
    return std::ranges::any_of(node.inputs(), [&](ValueId id) { return strides_.contains(id); });
  }

  // These routines work on each slice along their first axis alone.
  bool keeps_slices_apart(const Node& node) {
    if (!per_row(node.axes[0]) || uses_batch(std::span(node.axes).subspan(1))) return false;
    std::optional<Dim> slices;  // from one row to the next
    for (const ValueId operand : node.inputs()) {
      if (graph_[operand].count() == 1 && !stride_of(operand)) continue;  // a setting
      const auto stride = stride_of(operand), slice = exact_div(graph_[operand].count(), node.axes[0]);
      const auto own = stride && slice ? exact_div(*stride, *slice) : std::nullopt;
      if (!own || *own != slices.value_or(*own)) return false;
      slices = own;
    }
    return std::ranges::all_of(node.outputs(), [&](ValueId result) {
      const auto slice = exact_div(graph_[result].count(), node.axes[0]);
      if (slice && slices) strides_[result] = *slices * *slice;
      return slice && slices;
    });
  }

  bool loop_keeps_rows_apart(const Invoke& invoke, const Loop& loop) {
    Strides given;
    for (std::size_t k = 0; k < invoke.operands.size(); ++k) {
      if (const auto stride = stride_of(invoke.operands[k])) given[loop.body.inputs[k]] = *stride;
    }
    RowProof round(loop.body, batch_, std::move(given));
    if (uses_batch(loop.count) || !round.holds()) return false;
    for (std::size_t k = 0; k < invoke.results.size(); ++k) {
      const auto stride =
          round.stride_of(loop.body.outputs[k < loop.states ? k : loop.stacks[k - loop.states].output]);
      if (k < loop.states && stride != stride_of(invoke.operands[k])) return false;
      if (stride) strides_[invoke.results[k]] = *stride;
    }
    return true;
  }

  bool routine_keeps_rows_apart(const Node& node) {
    if (const auto* loop = node.routine<Loop>()) return loop_keeps_rows_apart(*node.as<Invoke>(), *loop);
    const bool is_by_slice = node.routine<Scan>() != nullptr || node.routine<Sort>() != nullptr ||
                             node.routine<Suppress>() != nullptr;
    if (is_by_slice && uses_batch(node.axes)) return keeps_slices_apart(node);
    // A branch's condition and a plugin may use the size of the batch, unseen.
    return can_fold(node) && !reads_rows(node) && !uses_batch(node.axes);
  }

  const Graph& graph_;
  const Dim batch_, row_;
  Strides strides_;
};

}  // namespace

bool has_independent_rows(const Graph& graph) {
  if (graph.inputs.empty() || graph[graph.inputs.front()].shape.empty()) return false;
  const Dim batch = graph[graph.inputs.front()].shape.front();
  if (batch.is_constant()) return false;
  // Joined requests might not pass a check that each one does.
  const int symbol = batch.terms().front().factors.front()->id;
  const auto uses_batch = [&](const Dim& size) { return size.uses_symbol(symbol); };
  for (const SizeCheck& check : graph.size_checks) {
    if (uses_batch(check.size) || uses_batch(check.limit)) return false;
  }
  const auto row_size = [&](ValueId value) -> std::optional<Dim> {
    const Dims& shape = graph[value].shape;
    if (shape.empty() || shape.front() != batch) return std::nullopt;
    const Dim size = product(std::span(shape).subspan(1));
    return uses_batch(size) ? std::nullopt : std::optional(size);
  };
  RowProof::Strides given;
  for (const ValueId input : graph.inputs) {
    if (!row_size(input)) return false;
    given[input] = *row_size(input);
  }
  RowProof proof(graph, batch, std::move(given));
  return proof.holds() && std::ranges::all_of(graph.outputs, [&](ValueId output) {
           return row_size(output) && proof.stride_of(output) == row_size(output);
         });
}

}  // namespace tare::passes
