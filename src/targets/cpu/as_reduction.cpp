#include "targets/cpu/as_reduction.h"

#include "ir/core/body_builder.h"
#include "ir/core/indexing.h"

namespace tare::targets::cpu {
namespace {

using ir::Op;
using ir::Ref;

Ref load(ir::BodyBuilder& body, const ir::View& view, const Dims& position) {
  return body.load_flat(view.value, view.offset_at(position));
}

// These give one term of the sum for the result's element at `position`.

Ref matmul_term(ir::BodyBuilder& body, const ir::Matmul& matmul, const Dims& position, const Dim& k) {
  Dims in_a = position, in_b = position;
  in_a.back() = k;
  in_b[in_b.size() - 2] = k;
  const Ref a = load(body, matmul.a, in_a);
  return body.apply(Op::Mul, a, load(body, matmul.b, in_b));
}

// `tap` is (window..., channel within the group).
Ref conv_term(ir::BodyBuilder& body, const ir::Conv& conv, const Dims& position, const Dims& tap) {
  Dims in_input{position.front()}, in_weights{position.back()};
  in_weights.insert(in_weights.end(), tap.begin(), tap.end());
  Ref inside = body.constant(DataType::Bool, {.integer = 1});
  for (std::size_t axis = 0; axis < conv.strides.size(); ++axis) {
    const Dim at =
        position[axis + 1] * conv.strides[axis] + tap[axis] * conv.dilations[axis] - conv.pads[axis];
    const Dim& size = conv.input.shape[axis + 1];
    inside = body.apply(Op::And, inside, body.index_less(-1, at));
    inside = body.apply(Op::And, inside, body.index_less(at, size));
    in_input.push_back(max(0, min(at, size - 1)));
  }
  const Dim group = floor_div(position.back(), floor_div(conv.weights.shape.front(), conv.groups));
  in_input.push_back(group * conv.weights.shape.back() + tap.back());
  const Ref element = load(body, conv.input, in_input);
  const Ref padded = body.select(inside, element, body.number(body.type_of(element), 0));
  return body.apply(Op::Mul, padded, load(body, conv.weights, in_weights));
}

}  // namespace

ir::Node as_reduction(const ir::Graph& graph, const ir::Node& node) {
  const auto* conv = node.as<ir::Conv>();
  const ir::View& first = *node.views().front();
  const Dims position = ir::axis_variables(node.axes);
  const int kept = static_cast<int>(node.axes.size());
  ir::Node loop{.primitive = ir::Map{}, .axes = node.axes};

  ir::BodyBuilder body(graph);
  Ref sum = body.number(graph[first.value].type, 0);
  if (product(first.shape) != 0) {
    const Dims summed = conv != nullptr ? Dims(conv->weights.shape.begin() + 1, conv->weights.shape.end())
                                        : Dims{first.shape.back()};
    const Dims tap = ir::axis_variables(summed, kept);
    sum = body.apply(Op::ReduceSum, conv != nullptr
                                        ? conv_term(body, *conv, position, tap)
                                        : matmul_term(body, *node.as<ir::Matmul>(), position, tap.front()));
    loop.primitive = ir::Reduce{.kept = kept};
    loop.axes.insert(loop.axes.end(), summed.begin(), summed.end());
  }
  body.append_with_stores(node.body, position, [&](const ir::Instr& instr, Ref /*original*/) {
    return instr.op == Op::Result ? std::optional(sum) : std::nullopt;
  });
  loop.body = body.finish();
  return loop;
}

}  // namespace tare::targets::cpu
