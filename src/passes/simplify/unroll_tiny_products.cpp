#include "ir/core/indexing.h"
#include "passes/editing.h"
#include "passes/passes.h"

namespace tare::passes {
namespace {

using namespace ir;

// With few rows, any kernel takes only its launch.
constexpr std::int64_t kMostTinySide = 8, kLeastTinyRows = 1 << 15;

bool is_tiny_product(const Graph& graph, const Node& node) {
  const auto* matmul = node.as<Matmul>();
  const auto is_tiny = [](const Dim& side) {
    return side.is_constant() && side.constant() > 0 && side.constant() <= kMostTinySide;
  };
  return matmul != nullptr && is_tiny(matmul->a.shape.back()) && is_tiny(node.axes.back()) &&
         is_float(graph[matmul->a.value].type) && !has_narrow_operand(graph, node) &&
         product(node.axes).typical() >= kLeastTinyRows * node.axes.back().constant();
}

// Term `k` of the sum at a position of the result.
Ref term_of(BodyBuilder& body, const Matmul& matmul, const Dims& at, const Dim& k) {
  Dims in_a = at, in_b = at;
  in_a.back() = in_b[in_b.size() - 2] = k;
  const Ref a = body.load_flat(matmul.a.value, matmul.a.offset_at(in_a)),
            b = body.load_flat(matmul.b.value, matmul.b.offset_at(in_b));
  return body.apply(Op::Mul, a, b);
}

Ref unrolled_matmul(BodyBuilder& body, const Matmul& matmul, const Dims& at, DataType type) {
  Ref sum = body.number(type, 0);
  for (std::int64_t k = 0; k < matmul.a.shape.back().constant(); ++k)
    sum = body.apply(Op::Add, sum, term_of(body, matmul, at, k));
  return sum;
}

// Many short matrices, each with a vector of its own, as in a convolution whose filters come from data.
bool is_short_sum(const Graph& graph, const Node& node) {
  constexpr std::int64_t kMostTerms = 32, kLeastMatrices = 1024;
  const auto* matmul = node.as<Matmul>();
  if (matmul == nullptr || !is_float(graph[matmul->a.value].type) || has_narrow_operand(graph, node))
    return false;
  const Dim& depth = matmul->a.shape.back();
  return (node.axes.back() == 1 || node.axes.rbegin()[1] == 1) && depth.is_constant() &&
         depth.constant() <= kMostTerms && !graph[matmul->b.value].data &&
         product(std::span(node.axes).first(node.axes.size() - 2)).typical() >= kLeastMatrices;
}

Node as_reduce(const Graph& graph, const Node& node) {
  const Matmul& matmul = *node.as<Matmul>();
  Dims axes = node.axes;
  axes.push_back(matmul.a.shape.back());
  const Dims at = axis_variables(node.axes);
  BodyBuilder body(graph);
  body.append_with_stores(node.body, at, [&](const Instr& instr, Ref) -> std::optional<Ref> {
    if (instr.op != Op::Result) return std::nullopt;
    return body.apply(Op::ReduceSum, term_of(body, matmul, at, axis_variables(axes).back()));
  });
  return {Reduce{static_cast<int>(node.axes.size())}, axes, body.finish(), node.origins};
}

// A short filter on one channel, as in efficient channel attention; or one tap for each channel.
bool is_tiny_conv(const Graph& graph, const Node& node) {
  const auto* conv = node.as<Conv>();
  if (conv == nullptr || !is_static(conv->weights) || conv->weights.shape.back() != 1 ||
      node.axes.back() != conv->groups || may_be_empty(conv->input.shape) ||
      !is_float(graph[conv->input.value].type) || has_narrow_operand(graph, node))
    return false;
  return product(conv->weights.shape).constant() <= (conv->groups == 1 ? kMostTinySide - 1 : conv->groups);
}

Ref unrolled_conv(BodyBuilder& body, const Conv& conv, const Dims& at, DataType type) {
  Ref sum = body.number(type, 0);
  const auto window = std::span(conv.weights.shape).subspan(1);
  for (std::int64_t number = 0; number < product(window).constant(); ++number) {
    Dims tap = unflatten(number, window), pixel = at;
    Ref is_inside = body.number(DataType::Bool, 1);
    for (std::size_t axis = 0; axis < conv.strides.size(); ++axis) {
      const Dim place =
                    at[axis + 1] * conv.strides[axis] + tap[axis] * conv.dilations[axis] - conv.pads[axis],
                &size = conv.input.shape[axis + 1];
      is_inside = body.apply(Op::And, is_inside,
                             body.apply(Op::And, body.index_less(-1, place), body.index_less(place, size)));
      pixel[axis + 1] = max(min(place, size - 1), 0);
    }
    tap.insert(tap.begin(), at.back());
    const Ref element = body.load_flat(conv.input.value, conv.input.offset_at(pixel)),
              weight = body.load_flat(conv.weights.value, conv.weights.offset_at(tap));
    const Ref padded = body.select(is_inside, element, body.number(type, 0));
    sum = body.apply(Op::Add, sum, body.apply(Op::Mul, padded, weight));
  }
  return sum;
}

bool is_tiny_sum(const Node& node) {
  constexpr std::int64_t kMostTerms = 4;
  const auto is_other_reduction = [](const Instr& instr) {
    return is_reduction(instr.op) && (instr.op != Op::ReduceSum || !is_float(instr.type));
  };
  return node.as<Reduce>() != nullptr && node.axes.size() == node.kept_axes().size() + 1 &&
         node.axes.back().is_constant() && node.axes.back().constant() <= kMostTerms &&
         product(node.kept_axes()).typical() >= kLeastTinyRows &&
         std::ranges::count(node.body.code, Op::ReduceSum, &Instr::op) == 1 &&
         std::ranges::none_of(node.body.code, is_other_reduction) &&
         std::ranges::all_of(node.body.stores, [&](const Store& store) { return node.is_for_row(store); });
}

}  // namespace

void unroll_tiny_products(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (is_short_sum(graph, node) && !is_tiny_product(graph, node)) node = as_reduce(graph, node);
    if (!is_tiny_product(graph, node) && !is_tiny_conv(graph, node)) continue;
    const Dims at = axis_variables(node.axes);
    BodyBuilder body(graph);
    body.append_with_stores(node.body, at, [&](const Instr& instr, Ref) -> std::optional<Ref> {
      if (instr.op != Op::Result) return std::nullopt;
      return node.as<Conv>() != nullptr ? unrolled_conv(body, *node.as<Conv>(), at, instr.type)
                                        : unrolled_matmul(body, *node.as<Matmul>(), at, instr.type);
    });
    node = {Map{}, node.axes, body.finish(), node.origins};
  }
}

void unroll_tiny_sums(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (!is_tiny_sum(node)) continue;
    const Dims kept(node.kept_axes().begin(), node.kept_axes().end());
    Dims at = axis_variables(kept);
    at.emplace_back(0);
    BodyBuilder body(graph);
    Ref sum = -1;
    const auto add_term = [&](const Instr& instr, Ref) -> std::optional<Ref> {
      if (instr.op != Op::ReduceSum) return std::nullopt;
      return sum = sum < 0 ? instr.args[0] : body.apply(Op::Add, sum, instr.args[0]);
    };
    for (; at.back() != node.axes.back() - 1; at.back() += 1) body.append(node.body, at, add_term);
    body.append_with_stores(node.body, at, add_term);
    Body unrolled = body.finish();
    if (is_small_enough(unrolled)) node = {Map{}, kept, std::move(unrolled), node.origins};
  }
}

}  // namespace tare::passes
