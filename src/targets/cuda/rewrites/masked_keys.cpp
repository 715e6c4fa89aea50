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
// No product makes up for a mask this far below its row's highest, as it may for one of -10000.
constexpr double kHopelessGap = 1e30;

// Whether the product is only scaled moderately, added to and chosen, so that the score at a product of 0 is
// the mask.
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
    if (!scales && instr.op != Op::Add && instr.op != Op::Sub && instr.op != Op::Select) return false;
  }
  return true;
}

Dim keys_from_here(const Dims& axes) { return axes.back() - axis_variables(axes).back(); }

// Over the axes along which the mask changes; the others have size 1.
std::optional<Node> count_masked_keys(const Graph& graph, const Node& attention) {
  const Body& score = attention.as<Attention>()->score;
  const DataType type = score.code[score.stores[0].value].type;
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
  const Ref value = mask_at(body, position);
  const Ref floor = body.apply(Op::Sub, body.apply(Op::ReduceMax, value), body.number(type, kHopelessGap));
  const Ref later = body.select(body.apply(Op::Less, value, floor), body.index(axes.back()),
                                body.index(keys_from_here(axes) - 1));
  body.store(kNoValue, dense_offset(std::span(axes).first(kept)), body.apply(Op::ReduceMin, later));
  return Node{Reduce{kept}, axes, body.finish(), attention.origins};
}

}  // namespace

// Gives no value if the mask is a constant that rules out nothing.
ValueId MaskedKeys::add_count(Node count) {
  for (const auto& [known, value] : counts_) {
    if (known.axes == count.axes && known.body == count.body) return value;
  }
  ValueId& value = counts_.emplace_back(count, kNoValue).second;
  value = count.body.stores[0].target =
      graph_.add_value({"masked keys", DataType::Int64, {product(count.kept_axes())}});
  if (is_static(count) && reads_only_constants(graph_, count)) {
    const Bytes data = evaluate_constants(graph_, count)[0];
    if (std::ranges::all_of(data.span(), [](std::byte byte) { return byte == std::byte{0}; }))
      return value = kNoValue;
    graph_.values[value].data = data;
  } else {
    graph_.nodes.push_back(std::move(count));
  }
  return value;
}

void MaskedKeys::skip_in(Node& attention, const Architecture& gpu) {
  constexpr std::int64_t kLeastKeys = 384, kQueriesInTile = 64, kLeastSharing = 4;
  Body& score = attention.as<Attention>()->score;
  const Dims axes = attention.axes_of(score);
  // While every tile has a multiprocessor to itself, the longest sets the time.
  const std::int64_t keys = axes.back().typical(), scores = product(axes).typical();
  if (keys < kLeastKeys || scores <= keys * kQueriesInTile * gpu.multiprocessors ||
      !is_product_and_mask(score) || uses_internal_symbol(graph_, product(axes)) || may_be_empty(axes))
    return;
  const auto count = count_masked_keys(graph_, attention);
  if (!count || product(count->axes).typical() * kLeastSharing > scores) return;
  const ValueId skipped = add_count(*count);
  if (skipped == kNoValue) return;

  BodyBuilder body(graph_);
  const Ref usual = body.append(score, axis_variables(axes))[score.stores[0].value];
  const Ref counts = body.apply(Op::Less, body.load_flat(skipped, count->body.stores[0].offset),
                                body.index(keys_from_here(axes)));
  body.store(kNoValue, 0, body.select(counts, usual, body.number(body.type_of(usual), kMinusInfinity)));
  score = body.finish();
}

std::optional<Instr> find_skipped_keys(const Node& attention) {
  const Body& score = attention.as<Attention>()->score;
  const Dims axes = attention.axes_of(score);
  const Instr& choice = score.code[score.stores[0].value];
  if (choice.op != Op::Select) return std::nullopt;
  const Instr &test = score.code[choice.args[0]], &otherwise = score.code[choice.args[2]];
  if (test.op != Op::Less || otherwise.op != Op::Constant || otherwise.constant.real != kMinusInfinity)
    return std::nullopt;
  const Instr &count = score.code[test.args[0]], &keys = score.code[test.args[1]];
  const bool matches = count.op == Op::Load && count.dependencies().empty() &&
                       !count.index.uses_variable(static_cast<int>(axes.size()) - 1) &&
                       keys.op == Op::Index && keys.index == keys_from_here(axes);
  return matches ? std::optional(count) : std::nullopt;
}

}  // namespace tare::targets::cuda
