#include <algorithm>
#include <limits>

#include "ir/core/indexing.h"
#include "passes/editing.h"
#include "passes/layout/axis_maps.h"
#include "passes/passes.h"

namespace tare::passes {
namespace {

using namespace ir;

struct Softmax {
  Ref score = -1, result = -1;
  bool zeroes_nan_rows = false, zeroes_masked_rows = false;
};

// The softmax's own result, where the stored value is that quantised.
Ref before_quantization(const Body& body) {
  Ref ref = body.stores[0].value;
  for (bool is_quantized = false;; ref = body.code[ref].args[0]) {
    const Instr& instr = body.code[ref];
    const bool is_scaling = arity(instr.op) == 2 && body.code[instr.args[1]].op == Op::Constant;
    if (instr.op != Op::Narrow && instr.op != Op::Round && !is_scaling)
      return is_quantized ? ref : body.stores[0].value;
    is_quantized = is_quantized || instr.quantizes();
  }
}

// Unset unless it leaves 0 as it is, since kernels skip masked keys.
std::optional<Body> quantization_of(const Graph& graph, const Node& rows, Ref result) {
  if (result == rows.body.stores[0].value) return Body();
  BodyBuilder body(graph);
  const auto quantize = [&](Ref weight) {
    return body.append(rows.body, axis_variables(rows.axes), [&](const Instr&, Ref original) {
      return original == result ? std::optional(weight) : std::nullopt;
    })[rows.body.stores[0].value];
  };
  if (body[quantize(body.number(DataType::Float32, 0))].constant.real != 0) return std::nullopt;
  body.store(kNoValue, 0, quantize(body.result(DataType::Float32)));
  return body.finish();
}

// Finds exp(s - max s) / sum exp(s - max s) as the stored value, perhaps with 0 in place of NaN or of a
// row whose maximum is minus infinity.
std::optional<Softmax> match_softmax(const Body& body) {
  const auto at = [&](Ref ref) -> const Instr& {
    while (body.code[ref].op == Op::Narrow && !body.code[ref].quantizes()) ref = body.code[ref].args[0];
    return body.code[ref];
  };
  Softmax softmax{.result = before_quantization(body)};
  const Instr* weight = &at(softmax.result);
  const auto is_number = [&](Ref ref, double number) {
    return at(ref).op == Op::Constant && at(ref).constant.real == number;
  };
  if (weight->op == Op::Select) {
    const auto [test, yes, no] = weight->args;
    if (at(test).op != Op::Equal) return std::nullopt;
    const Ref left = at(test).args[0], right = at(test).args[1];
    softmax.zeroes_nan_rows = left == yes && right == yes && is_number(no, 0);
    softmax.zeroes_masked_rows = at(left).op == Op::ReduceMax &&
                                 is_number(right, -std::numeric_limits<double>::infinity()) &&
                                 is_number(yes, 0);
    if (!softmax.zeroes_nan_rows && !softmax.zeroes_masked_rows) return std::nullopt;
    weight = &at(softmax.zeroes_nan_rows ? yes : no);
  }
  const auto combines_with_own = [&](const Instr& instr, Op op, Op reduction) {
    return instr.op == op && at(instr.args[1]).op == reduction && at(instr.args[1]).args[0] == instr.args[0];
  };
  if (!combines_with_own(*weight, Op::Div, Op::ReduceSum) || at(weight->args[0]).op != Op::Exp)
    return std::nullopt;
  const Instr& shifted = at(at(weight->args[0]).args[0]);
  const auto reductions =
      std::count_if(body.code.begin(), body.code.end(), [](auto& i) { return is_reduction(i.op); });
  if (!combines_with_own(shifted, Op::Sub, Op::ReduceMax) || reductions != 2) return std::nullopt;
  softmax.score = shifted.args[0];
  return softmax;
}

// The position at which the node stores element `offset` of its one result.
std::optional<Dims> position_storing(const Graph& graph, const Node& node, const Dim& offset) {
  const Store& store = node.body.stores[0];
  const auto inverse = InverseOffset::of(node.axes, store.offset, graph[store.target].count());
  return inverse && inverse->repeats() == 1 ? std::optional(inverse->position(offset)) : std::nullopt;
}

class AttentionMatcher {
 public:
  AttentionMatcher(const Graph& graph, const Uses& uses, int place)
      : graph_(graph), uses_(uses), place_(place), mix_(graph.nodes[place]) {}

  std::optional<Node> match() {
    const Matmul& mix = *mix_.as<Matmul>();
    softmax_place = private_writer(mix.a.value, place_);
    if (softmax_place < 0 || !has_float_operands(mix_) || graph_.nodes[softmax_place].as<Reduce>() == nullptr)
      return std::nullopt;
    const Node& rows = graph_.nodes[softmax_place];
    const auto softmax = match_softmax(rows.body);
    const Dims variables = axis_variables(mix.a.shape);
    const auto position = softmax ? position_storing(graph_, rows, mix.a.offset_at(variables)) : std::nullopt;
    if (!position || !runs_along_keys(rows, *position)) return std::nullopt;

    BodyBuilder score(graph_);
    const auto moved = score.append(rows.body, *position, [&](const Instr& instr, Ref) {
      return instr.op == Op::Load && scores_place < 0 ? inline_scores(score, instr) : std::nullopt;
    });
    const auto weight = quantization_of(graph_, rows, softmax->result);
    if (scores_place < 0 || !weight) return std::nullopt;
    score.store(kNoValue, 0, moved[softmax->score]);
    Node node{Attention{q_, k_, mix.b, score.finish(), softmax->zeroes_nan_rows, softmax->zeroes_masked_rows,
                        *weight},
              mix_.axes, mix_.body, mix_.origins};
    for (const ValueId input : node.inputs()) {
      if (uses_.writer(input) == scores_place || uses_.writer(input) == softmax_place) return std::nullopt;
    }
    inherit_origins(node, rows.origins);
    inherit_origins(node, graph_.nodes[scores_place].origins);
    return node;
  }

  int scores_place = -1, softmax_place = -1;

 private:
  bool has_float_operands(const Node& product) const {
    return std::ranges::all_of(product.views(), [&](const View* view) {
      return is_half(graph_[view->value].type) || graph_[view->value].type == DataType::Float32;
    });
  }

  int key_axis() const { return static_cast<int>(mix_.axes.size()) - 1; }
  const Dims& score_axes() const { return mix_.as<Matmul>()->a.shape; }
  Dim key() const { return Dim::variable(key_axis(), score_axes().back()); }

  int private_writer(ValueId value, int reader) const {
    const int writer = uses_.writer(value);
    const bool is_private = writer >= 0 && uses_.is_private_to(value, reader) && !graph_[value].is_pinned;
    return is_private && graph_.nodes[writer].body.stores.size() == 1 ? writer : -1;
  }

  bool runs_along_keys(const Node& rows, const Dims& position) const {
    const std::size_t kept = rows.kept_axes().size();
    const auto reduced = std::span(rows.axes).subspan(kept);
    return product(reduced) == score_axes().back() &&
           flatten(std::span(position).subspan(kept), reduced) == key() &&
           std::none_of(position.begin(), position.begin() + kept,
                        [&](auto& i) { return i.uses_variable(key_axis()); });
  }

  // If `load` reads the product of Q and K, notes those two and computes the product's epilogue in `score`.
  std::optional<Ref> inline_scores(BodyBuilder& score, const Instr& load) {
    const int writer = private_writer(load.source, softmax_place);
    const auto* product = writer >= 0 ? graph_.nodes[writer].as<Matmul>() : nullptr;
    if (product == nullptr || !has_float_operands(graph_.nodes[writer])) return std::nullopt;
    const Node& node = graph_.nodes[writer];
    const auto position = position_storing(graph_, node, load.index);
    if (!position || position->back() != key()) return std::nullopt;
    const int query_axis = key_axis() - 1;
    for (std::size_t axis = 0; axis + 1 < position->size(); ++axis) {
      const Dim& index = (*position)[axis];
      if (index.uses_variable(key_axis()) ||
          (axis + 2 < position->size() && index.uses_variable(query_axis))) {
        return std::nullopt;
      }
    }
    Dims q_shape = score_axes(), k_shape = score_axes(), in_a = *position, in_b = *position;
    k_shape[query_axis] = score_axes().back();
    q_shape.back() = k_shape.back() = product->a.shape.back();
    in_a.back() = in_b[in_b.size() - 2] = axis_variables(q_shape).back();
    in_b.back() = axis_variables(k_shape)[query_axis];
    const auto q = as_view(product->a.value, q_shape, product->a.offset_at(in_a));
    const auto k = as_view(product->b.value, k_shape, product->b.offset_at(in_b));
    if (!q || !k) return std::nullopt;
    q_ = *q, k_ = *k, scores_place = writer;
    return score.append(node.body, *position)[node.body.stores[0].value];
  }

  const Graph& graph_;
  const Uses& uses_;
  int place_;
  const Node& mix_;  // the product with V
  View q_, k_;
};

// A projection that has taken in the transposition of K stores it key by key again, as it does Q and V.
void untranspose_keys(Graph& graph, const Uses& uses, int place) {
  Node& node = graph.nodes[place];
  View& keys = node.as<Attention>()->k;
  const int writer = uses.writer(keys.value);
  const auto loads_keys = [&](const Body* body) {
    return std::ranges::count(body->code, keys.value, &Instr::source) > 0;
  };
  if (keys.strides.back() == 1 || writer < 0 || graph.nodes[writer].views().empty() ||
      !uses.is_private_to(keys.value, place) ||
      std::ranges::count(node.views(), keys.value, &View::value) > 1 ||
      std::ranges::any_of(node.bodies(), loads_keys))
    return;
  const auto inverse =
      InverseOffset::of(keys.shape, keys.offset_at(axis_variables(keys.shape)), graph[keys.value].count());
  if (!inverse || inverse->repeats() != 1) return;
  for (Store& store : graph.nodes[writer].body.stores) {
    if (store.target == keys.value) store.offset = flatten(inverse->position(store.offset), keys.shape);
  }
  graph.values[keys.value].shape = keys.shape;
  keys = graph.view_of(keys.value);
}

}  // namespace

void form_attention(Graph& graph, const std::function<bool(const Node&)>& accepts) {
  Uses uses(graph);
  for (int place = 0; place < graph.nodes.size(); ++place) {
    if (graph.nodes[place].as<Matmul>() == nullptr) continue;
    AttentionMatcher matcher(graph, uses, place);
    auto node = matcher.match();
    if (!node || !accepts(*node)) continue;
    uses.replace(graph, matcher.scores_place, {});
    uses.replace(graph, matcher.softmax_place, {});
    uses.replace(graph, place, std::move(*node));
    untranspose_keys(graph, uses, place);
  }
  drop_removed(graph);
}

}  // namespace tare::passes
