#include <cmath>
#include <limits>

#include "onnx/import/checks.h"
#include "onnx/import/operator_table.h"

namespace tare::onnx {
namespace {

constexpr double kMasked = -std::numeric_limits<double>::infinity();
const std::vector kSwapHeadsAndTokens{0, 2, 1, 3};

// To (batch, heads, tokens, depth), from that or from (batch, tokens, heads * depth).
ValueId split_heads(Emitter& g, Call& c, ValueId x, std::string_view heads_attribute) {
  c.require_rank(x, 3, 4);
  const Dims shape = g.shape(x);
  if (shape.size() == 4) {
    const std::int64_t stated = c.integer(heads_attribute, 0);
    if (stated != 0 && shape[1] != stated)
      invalid("{} is {}, but the input has {} heads", heads_attribute, stated, shape[1].text());
    return x;
  }
  const std::int64_t heads = c.positive(heads_attribute);
  return g.transpose(g.reshaped(x, {shape[0], shape[1], heads, g.divide_evenly(shape[2], heads)}),
                     kSwapHeadsAndTokens);
}

// Back to the layout of input 0.
ValueId join_heads(Emitter& g, Call& c, ValueId y) {
  if (g.rank(c.input(0)) == 4) return y;
  const Dims shape = g.shape(y);
  return g.reshaped(g.transpose(y, kSwapHeadsAndTokens), {shape[0], shape[2], shape[1] * shape[3]});
}

ValueId with_past(Emitter& g, Call& c, std::size_t k, ValueId fresh) {
  if (!c.has_input(k)) return fresh;
  c.require_rank(c.input(k), 4, 4);
  return g.concat({c.input(k), fresh}, 2);
}

// Input 3, extended to every key.
std::optional<ValueId> read_mask(Emitter& g, Call& c, const Dims& scores) {
  if (!c.has_input(3)) return std::nullopt;
  ValueId mask = c.input(3);
  c.require_rank(mask, 1, 4);
  if (is_integer(g.type(mask))) mask = g.cast(mask, DataType::Float32);
  Dims shape = g.shape(mask);
  if (c.opset() >= 24 && always_at_most(shape.back(), scores.back())) {
    shape.back() = scores.back();
    const std::vector fill{g.type(mask) == DataType::Bool ? 0 : kMasked};
    mask = g.pad(mask, Dims(shape.size()), shape, g.from_reals(g.type(mask), {}, fill));
  }
  c.require_broadcast(mask, scores);
  return mask;
}

// Over (batch, key heads, queries for each, tokens, keys). `past` keys come before the first token's.
ValueId mask_scores(Emitter& g, Call& c, ValueId scores, const Dim& past) {
  const Dims shape = g.shape(scores);
  const std::optional<ValueId> mask = read_mask(g, c, {shape[0], shape[1] * shape[2], shape[3], shape[4]});
  const bool is_causal = c.flag("is_causal");
  if (c.has_input(6)) {
    c.require_shape(c.input_of(6, DataType::Int64), {shape[0]});
    check_elements(g, c, "the number of keys", c.input(6), 0, shape[4]);
  }
  return g.compute(g.type(scores), shape, [&](const At& at) {
    Expr score = at(scores), attends = at.number(DataType::Bool, 1);
    if (mask) {
      const Expr entry = at.broadcast(*mask, {at[0], at[1] * shape[2] + at[2], at[3], at[4]});
      if (entry.type() == DataType::Bool)
        attends = entry;
      else
        score = score + entry.to(score.type());
    }
    if (is_causal) attends = attends & at.less(at[4], at[3] + past + 1);
    if (c.has_input(6)) {
      const Expr length = at.load(c.input(6), {at[0]});
      attends = attends & (at.index(at[4]) < length);
    }
    return select(attends, score, kMasked);
  });
}

// A fully masked row attends to nothing.
ValueId weigh(Emitter& g, Call& c, ValueId scores, DataType type) {
  if (!c.has_input(3) && !c.has_input(6))
    return g.each(type, g.softmax(scores, 4, 5), [](Expr x) { return x; });
  const ValueId peak = g.reduce_over(Op::ReduceMax, scores, {4});
  const ValueId terms = g.compute(g.type(scores), g.shape(scores), [&](const At& at) {
    const Expr score = at(scores);
    return apply(Op::Exp, score - at(peak));
  });
  const ValueId total = g.reduce_over(Op::ReduceSum, terms, {4});
  return g.compute(type, g.shape(scores), [&](const At& at) {
    const Expr is_masked = equal(at(peak), kMasked), term = at(terms);
    return select(is_masked, 0.0, term / at(total));
  });
}

// Written out as its steps, which a pass fuses as it does an exporter's.
Outputs attention(Emitter& g, Call& c) {
  const DataType type = g.type(c.float_input(0));
  const ValueId q = split_heads(g, c, c.input(0), "q_num_heads");
  const ValueId fresh_keys = split_heads(g, c, c.input_of(1, type), "kv_num_heads");
  const ValueId k = with_past(g, c, 4, fresh_keys);
  const ValueId v = with_past(g, c, 5, split_heads(g, c, c.float_input(2), "kv_num_heads"));
  const Dims queries = g.shape(q), keys = g.shape(k), values = g.shape(v);
  c.require_shape(k, {queries[0], values[1], values[2], queries[3]});
  c.require_shape(v, {queries[0], keys[1], keys[2], values[3]});
  const double scale =
      c.attribute<float>("scale") ? c.real("scale", 0) : 1 / std::sqrt(queries[3].constant());
  if (c.has_input(4) != c.has_input(5)) invalid("past_key and past_value must be given together");
  const double cap = c.real("softcap", 0);
  const DataType softmax_type = c.integer("softmax_precision", 0) == static_cast<int>(DataType::Float64)
                                    ? DataType::Float64
                                    : compute_type(type);

  // Heads that share keys get an axis of their own, over which the keys broadcast.
  const auto grouped = [&](ValueId x) {
    const Dims shape = g.shape(x);
    return g.reshaped(x, {shape[0], keys[1], g.divide_evenly(shape[1], keys[1]), shape[2], shape[3]});
  };
  const auto ungrouped = [&](ValueId x) {
    return g.reshaped(x, joined(part(queries, 0, 3), {g.shape(x)[4]}));
  };
  const ValueId scaled = grouped(g.each(type, q, [&](Expr x) { return x * scale; }));
  const ValueId products = g.matrix_product(scaled, g.transpose(grouped(k), {0, 1, 2, 4, 3}));
  const ValueId capped =
      g.each(softmax_type, products, [&](Expr x) { return cap > 0 ? apply(Op::Tanh, x / cap) * cap : x; });
  const ValueId masked = mask_scores(g, c, capped, keys[2] - g.shape(fresh_keys)[2]);
  const ValueId weights = weigh(g, c, masked, g.type(v));
  Outputs outputs{join_heads(g, c, g.cast(ungrouped(g.matrix_product(weights, grouped(v))), type)), k, v};

  const std::vector stages{products, capped, masked, weights};
  const std::int64_t stage = c.integer("qk_matmul_output_mode", 0);
  if (stage < 0 || stage >= std::ssize(stages))
    unsupported("qk_matmul_output_mode={} is not supported", stage);
  if (c.wants_output(3)) outputs.push_back(g.cast(ungrouped(stages[stage]), type));
  return outputs;
}

Outputs rotary_embedding(Emitter& g, Call& c) {
  const DataType type = g.type(c.float_input(0));
  const ValueId x = split_heads(g, c, c.input(0), "num_heads");
  const ValueId cosines = c.input_of(1, type), sines = c.input_of(2, type);
  const Dims shape = g.shape(x), tokens{shape[0], shape[2]};
  const Dim rotated =
      c.integer("rotary_embedding_dim", 0) != 0 ? c.positive("rotary_embedding_dim") : shape[3];
  const Dim pairs = g.divide_evenly(rotated, 2);
  const bool interleaves = c.flag("interleaved"), has_ids = c.has_input(3);
  if (always_less(shape[3], rotated)) invalid("rotary_embedding_dim is larger than a head");
  c.require_rank(cosines, has_ids ? 2 : 3, has_ids ? 2 : 3);
  c.require_shape(sines, g.shape(cosines));
  c.require_broadcast(cosines, joined(has_ids ? Dims{max(g.shape(cosines)[0], 1)} : tokens, {pairs}));
  if (has_ids) c.require_broadcast(c.integer_input(3), tokens);

  const ValueId y = g.compute(type, shape, [&](const At& at) {
    const Dim depth = floor_mod(at[3], rotated);
    const Dim pair = interleaves ? floor_div(depth, 2) : floor_mod(depth, pairs);
    const Dim is_second = interleaves ? floor_mod(depth, 2) : floor_div(depth, pairs);
    const Dim partner = interleaves ? pair * 2 + 1 - is_second : floor_mod(depth + pairs, rotated);
    Dims entry{at[0], at[2]};
    if (has_ids)
      entry = {
          checked_index(c, CheckKind::Range, at.broadcast(c.input(3), entry), g.shape(cosines)[0]).place};
    entry.push_back(pair);
    const Expr own = at(x), other = at.load(x, at.with(3, partner));
    const Expr along = own * at.broadcast(cosines, entry), across = other * at.broadcast(sines, entry);
    const Expr first = along - across, second = along + across;
    const Expr turned = select(at.less(0, is_second), second, first);
    return select(at.less(at[3], rotated), turned, own);
  });
  return join_heads(g, c, y);
}

}  // namespace

Operators attention_operators() {
  static constexpr Operator kOperators[] = {
      {"Attention", 23, attention},
      {"RotaryEmbedding", 23, rotary_embedding},
  };
  return kOperators;
}

}  // namespace tare::onnx
