#include "targets/cuda/families/attention/softmax.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "ir/core/body_builder.h"
#include "ir/core/indexing.h"
#include "targets/cuda/rewrites/masked_keys.h"

namespace tare::targets::cuda {
namespace {

struct Scaled {
  ir::Ref term = -1;
  double factor = 1;
};

// Finds the value as the product, or a code, times a constant. A code may be shifted too, since that changes
// no softmax.
std::optional<Scaled> as_scaled(const ir::Body& body, ir::Ref ref) {
  const ir::Instr& instr = body.code[ref];
  if (instr.op == ir::Op::Result || instr.quantizes()) return Scaled{ref};
  if (instr.op < ir::Op::Add || instr.op > ir::Op::Div) return std::nullopt;
  ir::Ref scaled = instr.args[0], constant = instr.args[1];
  if (instr.op == ir::Op::Mul && body.code[scaled].op == ir::Op::Constant) std::swap(scaled, constant);
  const auto inner = body.code[constant].op == ir::Op::Constant ? as_scaled(body, scaled) : std::nullopt;
  if (!inner) return std::nullopt;
  const double value = body.code[constant].constant.real;
  if (instr.op == ir::Op::Add || instr.op == ir::Op::Sub)
    return body.code[inner->term].quantizes() && std::fabs(value) <= 0x1p12 * std::fabs(inner->factor)
               ? inner
               : std::nullopt;
  return Scaled{inner->term, instr.op == ir::Op::Mul ? inner->factor * value : inner->factor / value};
}

// A thread takes its keys in pairs, so an odd count has one more, whose score is dropped. A load that takes
// whole pairs stays in bounds with it, and any other repeats the last key.
void add_score(KernelWriter& writer, const ir::Body& score, Dims axes, Matrices scores, bool is_rounded) {
  const int key_axis = static_cast<int>(axes.size()) - 1;
  const Dim keys = axes.back(), pairs = ceil_div(keys, 2);
  scores.columns = axes.back() = pairs * 2;
  const Dims at = ir::axis_variables(axes);
  const auto with_key = [&](const Dim& index, const Dim& key) {
    Dims position = at;
    position.back() = key;
    return ir::at_position(index, position);
  };
  ir::BodyBuilder body(writer.graph());
  body.append_with_stores(score, at, [&](const ir::Instr& instr, ir::Ref) -> std::optional<ir::Ref> {
    if (instr.op != ir::Op::Load || exact_div(keys, 2)) return std::nullopt;
    const Dim in_pairs =
        with_key(instr.index, Dim::variable(key_axis, pairs) * 2 + Dim::variable(key_axis + 1, 2));
    if (is_aligned_vector(in_pairs, {.component = key_axis + 1, .vector_size = 2}) &&
        exact_div(writer.graph()[instr.source].count(), 2))
      return std::nullopt;
    return body.load_flat(instr.source, with_key(instr.index, min(at.back(), max(keys, 1) - 1)));
  });
  add_tile_body(writer, "Score", body.finish(), scores, 2, is_rounded);
}

}  // namespace

AttentionSizes::AttentionSizes(const ir::Node& node, std::size_t shared_axes)
    : result(Matrices::of(node.axes, shared_axes + 1)),
      scores(Matrices::of(node.axes_of(node.as<ir::Attention>()->score), shared_axes + 1)),
      depth(node.as<ir::Attention>()->q.shape.back().constant()),
      value_depth(node.axes.back().constant()),
      keys(max(scores.columns, 1).typical()) {}

Score::Score(const ir::Node& node) : body(node.as<ir::Attention>()->score), spans(find_key_spans(node)) {
  ir::Ref& value = body.stores[0].value;
  if (spans) value = body.code[value].args[1];
  if (const auto scaled = as_scaled(body, value);
      scaled && scaled->factor >= 0x1p-16 && scaled->factor <= 0x1p16)
    value = scaled->term, scale = scaled->factor;
  if (spans) clear_factor = cuda::clear_factor(body, value);
  ir::remove_dead_code(body);
}

void add_softmax_settings(KernelWriter& writer, const ir::Node& node, const AttentionSizes& sizes) {
  const auto& attention = *node.as<ir::Attention>();
  writer.constant("kValueDepth", sizes.value_depth);
  writer.flag("kZeroesNanRows", attention.zeroes_nan_rows);
  writer.flag("kZeroesMaskedRows", attention.zeroes_masked_rows);
  writer.size("queries", sizes.scores.rows);
  writer.member(
      fmt::format("TARE_INLINE float to_power() const {{ return {}; }}",
                  writer.number(static_cast<float>(Score(node).scale) * std::numbers::log2e_v<float>)));
}

void add_softmax(KernelWriter& writer, const ir::Node& node, const AttentionSizes& sizes, int key_block,
                 bool loads_early, int largest_vector) {
  const Score score(node);
  const auto& attention = *node.as<ir::Attention>();
  writer.member(fmt::format("using Stored = {};", stored_name(writer.graph()[attention.q.value].type)));
  writer.add_direction();
  writer.constant("kKeyBlock", key_block);
  writer.constant("kDepth", sizes.depth);
  writer.size("keys", sizes.scores.columns);
  add_softmax_settings(writer, node, sizes);
  writer.flag("kLoadsEarly", loads_early);
  writer.flag("kSkipsKeys", score.spans.has_value());
  writer.flag("kHasClearKeys", score.clear_factor.has_value());
  writer.member(fmt::format("TARE_INLINE float clear_factor() const {{ return {}; }}",
                            writer.number(static_cast<float>(score.clear_factor.value_or(1)))));
  if (const auto& load = score.spans) {
    add_function_of_rows(
        writer, "Int64 key_spans", sizes.scores,
        [&](const Dims& at) { return ir::at_position(load->index, at); }, writer.pointer(load->source));
  }
  add_score(writer, score.body, node.axes_of(attention.score), sizes.scores,
            is_half(writer.graph()[attention.q.value].type));
  writer.flag("kQuantizes", !attention.weight.code.empty());
  add_tile_body(writer, "Weight", attention.weight, Matrices::of({1, 1}), 1);
  add_tile_body(writer, "Epilogue", node.body, sizes.result,
                std::min(largest_vector, epilogue_vector_size(writer.graph(), node, sizes.value_depth)));
}

}  // namespace tare::targets::cuda
