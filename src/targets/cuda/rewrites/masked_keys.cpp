#include "targets/cuda/rewrites/masked_keys.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/core/body_builder.h"
#include "ir/core/indexing.h"
#include "ir/eval/evaluate.h"

namespace tare::targets::cuda {
namespace {

using namespace ir;

constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();
// No product makes up for a mask below this, as it may for one of -10000.
constexpr double kHopeless = -1e30;
// A row whose mask is never above this keeps all of its keys.
constexpr double kLeastHope = -1000;
// What a model in FP16 writes for minus infinity. Its scores would be about to overflow if they made up for
// it.
constexpr double kLowestHalf = -65504;

// Whether the product is only scaled moderately, capped, added to and chosen, so that the score at a product
// of 0 is the mask.
bool is_product_and_mask(const Body& score) {
  std::vector<bool> has_product;
  for (const Instr& instr : score.code) {
    const std::vector<Ref> used = instr.dependencies();
    const auto count = std::ranges::count_if(used, [&](Ref ref) { return has_product[ref]; });
    has_product.push_back(instr.op == Op::Result || count > 0);
    if (count == 0) continue;
    const auto is_moderate = [&](Ref ref) {
      const Instr& factor = score.code[ref];
      return factor.op == Op::Constant && std::fabs(std::log2(factor.constant.real)) <= 16;
    };
    const bool scales = (instr.op == Op::Mul && std::ranges::any_of(used, is_moderate)) ||
                        (instr.op == Op::Div && is_moderate(instr.args[1]));
    if (!scales && instr.op != Op::Tanh && instr.op != Op::Add && instr.op != Op::Sub &&
        instr.op != Op::Select)
      return false;
  }
  return true;
}

// A span's end, its first key and whether it is clear share one integer. Floats count so many keys exactly.
constexpr std::int64_t kFieldBits = 24, kFieldMask = (1 << kFieldBits) - 1;

bool uses_product(const Body& body, Ref ref) {
  std::vector<bool> uses;
  for (const Instr& instr : std::span(body.code).first(ref + 1))
    uses.push_back(instr.op == Op::Result ||
                   std::ranges::any_of(instr.operands(), [&](Ref used) { return uses[used]; }));
  return uses.back();
}

// In one pass over the row, and in floats, which are quicker than Int64s.
Ref find_span(BodyBuilder& body, Ref mask, bool has_half_operands, const Dim& key, const Dim& keys) {
  const auto like_mask = [&](double value) { return body.number(body.type_of(mask), value); };
  const auto real = [&](const Dim& index) { return body.convert(body.index(index), DataType::Float32); };
  const auto whole = [&](Ref value) { return body.convert(value, DataType::Int64); };
  Ref is_hopeless = body.apply(Op::Less, mask, like_mask(kHopeless));
  if (has_half_operands)
    is_hopeless = body.apply(Op::Or, is_hopeless, body.apply(Op::Equal, mask, like_mask(kLowestHalf)));
  const Ref has_hope = body.apply(Op::Less, like_mask(kLeastHope), body.apply(Op::ReduceMax, mask));
  const Ref last = whole(body.apply(Op::ReduceMax, body.select(is_hopeless, real(0), real(key)))),
            first = whole(body.apply(Op::ReduceMin, body.select(is_hopeless, real(keys), real(key)))),
            zeros = whole(body.apply(
                Op::ReduceSum, body.select(body.apply(Op::Equal, mask, like_mask(0)), real(1), real(0))));
  const Ref end = body.apply(Op::Add, last, body.integer(1)),
            is_clear = body.apply(Op::Equal, body.apply(Op::Add, first, zeros), end);
  Ref packed = whole(is_clear);
  for (const Ref place : {first, end})
    packed = body.apply(Op::Add, body.apply(Op::Mul, packed, body.integer(kFieldMask + 1)), place);
  return body.select(has_hope, packed, body.index(keys));
}

// Whether no row has a key to skip, and none is clear.
bool says_nothing(const Bytes& spans, std::int64_t keys) {
  for (std::size_t at = 0; at < spans.size(); at += sizeof(std::int64_t)) {
    if (read_scalar(spans.data() + at, DataType::Int64).integer != keys) return false;
  }
  return true;
}

// Over the axes along which the mask changes; the others have size 1.
std::optional<Node> spans_node(const Graph& graph, const Node& attention) {
  const Body& score = attention.as<Attention>()->score;
  const auto mask_at = [&](BodyBuilder& body, const Dims& position) {
    return body.append(score, position, [&](const Instr& instr, Ref) {
      return instr.op == Op::Result ? std::optional(body.number(instr.type, 0)) : std::nullopt;
    })[score.stores[0].value];
  };
  Dims axes = attention.axes_of(score), position = axis_variables(axes);
  const int kept = static_cast<int>(axes.size()) - 1;
  BodyBuilder probe(graph);
  probe.store(kNoValue, 0, mask_at(probe, position));
  const Body mask = probe.finish();
  for (int axis = 0; axis <= kept; ++axis) {
    if (varies_along(mask, axis, axis + 1)[mask.stores[0].value]) continue;
    if (axis == kept) return std::nullopt;
    axes[axis] = 1, position[axis] = 0;
  }

  BodyBuilder body(graph);
  const bool has_half_operands = graph[attention.as<Attention>()->q.value].type == DataType::Float16;
  const Ref spans = find_span(body, mask_at(body, position), has_half_operands, position.back(), axes.back());
  body.store(kNoValue, dense_offset(std::span(axes).first(kept)), spans);
  return Node{Reduce{kept}, axes, body.finish(), attention.origins};
}

}  // namespace

// Gives no value if the mask is a constant of which they would say nothing.
ValueId MaskedKeys::add_spans(Node spans) {
  const auto is_same = [&](const Node& known) {
    return known.axes == spans.axes && known.body == spans.body;
  };
  for (const auto& [known, value] : known_) {
    if (is_same(known)) return value;
  }
  ValueId& value = known_.emplace_back(spans, kNoValue).second;
  value = spans.body.stores[0].target =
      graph_.add_value({"spans of keys", DataType::Int64, {product(spans.kept_axes())}});
  if (is_static(spans) && reads_only_constants(graph_, spans)) {
    const Bytes data = evaluate_constants(graph_, spans)[0];
    if (says_nothing(data, spans.axes.back().constant())) return value = kNoValue;
    graph_.values[value].data = data;
  } else {
    graph_.nodes.push_back(std::move(spans));
  }
  return value;
}

void MaskedKeys::skip_in(Node& attention) {
  constexpr std::int64_t kLeastKeys = 384, kLeastQueries = 64, kLeastSharing = 4;
  Body& score = attention.as<Attention>()->score;
  const Dims axes = attention.axes_of(score);
  const Dim& keys = axes.back();
  // A few queries need nearly all of a cache that grows, but perhaps little of one whose size is fixed.
  const bool has_few_queries = axes[axes.size() - 2].typical() < kLeastQueries;
  if (keys.typical() < kLeastKeys || keys.highest() > kFieldMask ||
      (has_few_queries && !keys.is_constant()) || !is_product_and_mask(score) ||
      uses_internal_symbol(graph_, product(axes)) || may_be_empty(axes))
    return;
  const auto node = spans_node(graph_, attention);
  if (!node || product(node->axes).typical() * kLeastSharing > product(axes).typical()) return;
  const ValueId spans = add_spans(*node);
  if (spans == kNoValue) return;

  BodyBuilder body(graph_);
  const Dims position = axis_variables(axes);
  const Ref usual = body.append(score, position)[score.stores[0].value];
  const Ref end =
      body.apply(Op::And, body.load_flat(spans, node->body.stores[0].offset), body.integer(kFieldMask));
  const Ref counts = body.apply(Op::Less, body.index(position.back()), end);
  body.store(kNoValue, 0, body.select(counts, usual, body.number(body.type_of(usual), kMinusInfinity)));
  score = body.finish();
}

std::optional<Instr> find_key_spans(const Node& attention) {
  const Body& score = attention.as<Attention>()->score;
  const Dims axes = attention.axes_of(score);
  const auto operand = [&](const Instr& instr, int k) -> const Instr& { return score.code[instr.args[k]]; };
  const Instr& choice = score.code[score.stores[0].value];
  if (choice.op != Op::Select || operand(choice, 0).op != Op::Less || operand(choice, 2).op != Op::Constant ||
      operand(choice, 2).constant.real != kMinusInfinity)
    return std::nullopt;
  const Instr &key = operand(operand(choice, 0), 0), &end = operand(operand(choice, 0), 1);
  if (key.op != Op::Index || key.index != axis_variables(axes).back() || end.op != Op::And)
    return std::nullopt;
  const bool matches = operand(end, 0).op == Op::Load && operand(end, 1).op == Op::Constant &&
                       operand(end, 1).constant.integer == kFieldMask;
  return matches ? std::optional(operand(end, 0)) : std::nullopt;
}

std::optional<double> clear_factor(const Body& body, Ref score) {
  const Instr& instr = body.code[score];
  if (instr.op == Op::Result) return 1;
  const auto operands = instr.operands().last(std::min(2, arity(instr.op)));
  if (operands.size() != 2 || uses_product(body, operands[0]) == uses_product(body, operands[1]))
    return std::nullopt;
  const bool is_first = uses_product(body, operands[0]);
  const auto inner = clear_factor(body, operands[is_first ? 0 : 1]);
  const Instr& other = body.code[operands[is_first ? 1 : 0]];
  if (!inner || instr.op == Op::Add || (instr.op == Op::Sub && is_first)) return inner;
  if (other.op != Op::Constant) return std::nullopt;
  if (instr.op == Op::Select)
    return other.constant.real <= kLowestHalf && !uses_product(body, instr.args[0]) ? inner : std::nullopt;
  if (instr.op == Op::Mul) return *inner * other.constant.real;
  return instr.op == Op::Div && is_first ? std::optional(*inner / other.constant.real) : std::nullopt;
}

}  // namespace tare::targets::cuda
