// Functions of one float.
#include <limits>

#include "onnx/import/operator_table.h"

namespace tare::onnx {
namespace {

ValueId activate(Emitter& g, Call& c, const std::function<Expr(Expr)>& formula) {
  const ValueId x = c.float_input(0);
  return g.each(g.type(x), x, formula);
}

template <Op op>
Outputs unary(Emitter& g, Call& c) {
  return activate(g, c, [](Expr x) { return apply(op, x); });
}

template <Expr (*formula)(Expr)>
Outputs fixed(Emitter& g, Call& c) {
  return activate(g, c, formula);
}

Expr reciprocal(Expr x) { return 1 / x; }
Expr softsign(Expr x) { return x / (apply(Op::Abs, x) + 1); }
Expr hard_swish(Expr x) { return x * clamp(x * (1.0 / 6) + 0.5, 0.0, 1.0); }

// max(x, 0) + log(1 + small), arranged to neither overflow nor lose a tiny result.
Expr softplus(Expr x) {
  const Expr small = apply(Op::Exp, -apply(Op::Abs, x));
  const Expr logarithm = apply(Op::Log, small + 1);
  const Expr series = small * (1 - small * (0.5 - small * (1.0 / 3)));
  const Expr tail = select(small < (x.type() == DataType::Float64 ? 1e-4 : 1e-2), series, logarithm);
  return maximum(x, 0.0) + tail;
}

Expr mish(Expr x) { return x * apply(Op::Tanh, softplus(x)); }

// x if it is positive, and else alpha * (exp(x / width) - 1).
Expr elu(Expr x, double alpha, double width = 1) {
  const Expr below = (apply(Op::Exp, x / width) - 1) * alpha;
  return select(x > 0, x, below);
}

Expr leaky(Expr x, const Operand& slope) {
  const Expr below = apply(Op::Mul, x, slope);
  return select(x < 0, below, x);
}

Outputs relu(Emitter& g, Call& c) {
  const ValueId x = c.numeric_input(0);
  return g.each(g.type(x), x, [](Expr element) { return maximum(element, 0.0); });
}

Outputs gelu(Emitter& g, Call& c) {
  const Op op = c.choice("approximate", {"none", "tanh"}) == "tanh" ? Op::GeluTanh : Op::Gelu;
  return activate(g, c, [&](Expr x) { return apply(op, x); });
}

Outputs leaky_relu(Emitter& g, Call& c) {
  const double alpha = c.real("alpha", 0.01F);
  return activate(g, c, [&](Expr x) { return leaky(x, alpha); });
}

Outputs parametric_relu(Emitter& g, Call& c) {
  const ValueId x = c.numeric_input(0), slope = c.input_of(1, g.type(x));
  c.require_broadcast(slope, g.shape(x));
  return g.compute(g.type(x), g.shape(x), [&](const At& at) {
    const Expr element = at(x);
    return leaky(element, at(slope));
  });
}

Outputs thresholded_relu(Emitter& g, Call& c) {
  const double alpha = c.real("alpha", 1);
  return activate(g, c, [&](Expr x) { return select(x > alpha, x, 0.0); });
}

Outputs exponential_linear(Emitter& g, Call& c) {
  const double alpha = c.real("alpha", 1);
  return activate(g, c, [&](Expr x) { return elu(x, alpha); });
}

Outputs celu(Emitter& g, Call& c) {
  const double alpha = c.real("alpha", 1);
  return activate(g, c, [&](Expr x) { return elu(x, alpha, alpha); });
}

Outputs selu(Emitter& g, Call& c) {
  const double alpha = c.real("alpha", 1.67326319F), gamma = c.real("gamma", 1.05070102F);
  return activate(g, c, [&](Expr x) { return elu(x, alpha) * gamma; });
}

Outputs hard_sigmoid(Emitter& g, Call& c) {
  const double alpha = c.real("alpha", 0.2F), beta = c.real("beta", 0.5F);
  return activate(g, c, [&](Expr x) { return clamp(x * alpha + beta, 0.0, 1.0); });
}

Outputs swish(Emitter& g, Call& c) {
  const double alpha = c.real("alpha", 1);
  return activate(g, c, [&](Expr x) { return x * apply(Op::Sigmoid, x * alpha); });
}

Outputs shrink(Emitter& g, Call& c) {
  const ValueId input = c.numeric_input(0);
  const double bias = c.real("bias", 0), lambda = c.real("lambd", 0.5F);
  return g.each(g.type(input), input, [&](Expr element) {
    const Expr x = is_float(element.type()) ? element : element.to(DataType::Float64);
    const Expr raised = x + bias, lowered = x - bias;
    const Expr above = select(x > lambda, lowered, 0.0);
    return select(x < -lambda, raised, above);
  });
}

Outputs clip(Emitter& g, Call& c) {
  const ValueId x = c.numeric_input(0);
  if (c.opset() < 11) {
    const double low = c.real("min", std::numeric_limits<float>::lowest());
    const double high = c.real("max", std::numeric_limits<float>::max());
    return activate(g, c, [&](Expr element) { return clamp(element, low, high); });
  }
  std::vector<std::pair<Op, ValueId>> bounds;
  for (const std::size_t k : {1, 2}) {
    if (c.has_input(k))
      bounds.emplace_back(k == 1 ? Op::Max : Op::Min, g.reshaped(c.input_of(k, g.type(x)), {}));
  }
  return g.compute(g.type(x), g.shape(x), [&](const At& at) {
    Expr element = at(x);
    for (const auto& [op, bound] : bounds) element = apply(op, element, at(bound));
    return element;
  });
}

Outputs test_nan(Emitter& g, Call& c) { return g.each(DataType::Bool, c.float_input(0), is_nan); }

Outputs test_infinite(Emitter& g, Call& c) {
  const bool positive = c.flag("detect_positive", true), negative = c.flag("detect_negative", true);
  return g.each(DataType::Bool, c.float_input(0), [&](Expr x) {
    if (positive && negative) return equal(apply(Op::Abs, x), kInfinity);
    return positive || negative ? equal(x, positive ? kInfinity : -kInfinity) : x.like(0);
  });
}

// These three were experimental in ONNX until opset 10, and old converters wrote them.
Outputs parametric_softplus(Emitter& g, Call& c) {
  const double alpha = c.required<float>("alpha"), beta = c.required<float>("beta");
  return activate(g, c, [&](Expr x) { return softplus(x * beta) * alpha; });
}

Outputs scaled_tanh(Emitter& g, Call& c) {
  const double alpha = c.required<float>("alpha"), beta = c.required<float>("beta");
  return activate(g, c, [&](Expr x) { return apply(Op::Tanh, x * beta) * alpha; });
}

Outputs image_scaler(Emitter& g, Call& c) {
  const ValueId x = c.float_input(0);
  c.require_rank(x, 4, 4);
  const double scale = c.real("scale", 1);
  const auto listed = c.required<std::vector<float>>("bias");
  const ValueId bias =
      g.from_reals(g.type(x), {std::ssize(listed), 1, 1}, std::vector<double>(listed.begin(), listed.end()));
  c.require_broadcast(bias, g.shape(x));
  return g.compute(g.type(x), g.shape(x), [&](const At& at) {
    const Expr scaled = at(x) * scale;
    return scaled + at(bias);
  });
}

}  // namespace

Operators activation_operators() {
  static constexpr Operator kOperators[] = {
      {"Acos", 7, unary<Op::Acos>},
      {"Acosh", 9, unary<Op::Acosh>},
      {"Asin", 7, unary<Op::Asin>},
      {"Asinh", 9, unary<Op::Asinh>},
      {"Atan", 7, unary<Op::Atan>},
      {"Atanh", 9, unary<Op::Atanh>},
      {"Ceil", 6, unary<Op::Ceil>},
      {"Celu", 12, celu},
      {"Clip", 6, clip},
      {"Cos", 7, unary<Op::Cos>},
      {"Cosh", 9, unary<Op::Cosh>},
      {"Elu", 6, exponential_linear},
      {"Erf", 9, unary<Op::Erf>},
      {"Exp", 6, unary<Op::Exp>},
      {"Floor", 6, unary<Op::Floor>},
      {"Gelu", 20, gelu},
      {"HardSigmoid", 6, hard_sigmoid},
      {"HardSwish", 14, fixed<hard_swish>},
      {"ImageScaler", 1, image_scaler},
      {"IsInf", 10, test_infinite},
      {"IsNaN", 9, test_nan},
      {"LeakyRelu", 6, leaky_relu},
      {"Log", 6, unary<Op::Log>},
      {"Mish", 18, fixed<mish>},
      {"PRelu", 7, parametric_relu},
      {"ParametricSoftplus", 1, parametric_softplus},
      {"Reciprocal", 6, fixed<reciprocal>},
      {"Relu", 6, relu},
      {"Round", 11, unary<Op::Round>},
      {"ScaledTanh", 1, scaled_tanh},
      {"Selu", 6, selu},
      {"Shrink", 9, shrink},
      {"Sigmoid", 6, unary<Op::Sigmoid>},
      {"Sin", 7, unary<Op::Sin>},
      {"Sinh", 9, unary<Op::Sinh>},
      {"Softplus", 1, fixed<softplus>},
      {"Softsign", 1, fixed<softsign>},
      {"Sqrt", 6, unary<Op::Sqrt>},
      {"Swish", 24, swish},
      {"Tan", 7, unary<Op::Tan>},
      {"Tanh", 6, unary<Op::Tanh>},
      {"ThresholdedRelu", 10, thresholded_relu},
  };
  return kOperators;
}

}  // namespace tare::onnx
