// The forms that operators had before opset 7, as that opset's.
#include <algorithm>
#include <cctype>
#include <cmath>

#include "base/data_type.h"
#include "onnx/import/operator_table.h"

namespace tare::onnx {
namespace {
namespace legacy {

Outputs upgrade(Call& c, std::vector<ValueId> inputs, std::vector<Attribute> attributes = {}) {
  c.ignore("consumed_inputs");
  return c.forward_to(c.op_type(), std::move(inputs), std::move(attributes), 7);
}

Outputs unchanged(Emitter& /*g*/, Call& c) { return upgrade(c, c.given_inputs()); }

// So that NumPy's rule lines its first axis up with `axis` of `other`.
ValueId aligned_at(Emitter& g, ValueId value, ValueId other, int axis) {
  Dims shape = g.shape(value);
  if (axis + g.rank(value) > g.rank(other))
    invalid("{} does not fit {} from axis {}", shape_text(shape), shape_text(g.shape(other)), axis);
  shape.resize(g.rank(other) - axis, 1);
  return g.reshaped(value, shape);
}

Outputs broadcasts_at_axis(Emitter& g, Call& c) {
  const ValueId a = c.input(0), b = c.input(1);
  const std::optional<std::int64_t> axis = c.attribute<std::int64_t>("axis");
  return upgrade(c,
                 {a, c.flag("broadcast") && axis ? aligned_at(g, b, a, resolve_axis(*axis, g.rank(a))) : b});
}

Outputs prelu(Emitter& g, Call& c) {
  const ValueId x = c.input(0), slope = c.input(1);
  return upgrade(c, {x, g.rank(slope) == 1 && g.rank(x) > 2 ? aligned_at(g, slope, x, 1) : slope});
}

Outputs gemm(Emitter& g, Call& c) {
  c.ignore("broadcast");
  return unchanged(g, c);
}

Outputs recurrent(Emitter& g, Call& c) {
  c.ignore("output_sequence");
  return unchanged(g, c);
}

// Only training has more outputs than one, and those are refused.
Outputs batch_normalization(Emitter& g, Call& c) {
  c.ignore("is_test");
  return unchanged(g, c);
}

Outputs dropout(Emitter& g, Call& c) {
  if (c.integer("is_test", 0) == 0)
    unsupported("is_test=0 is not supported; export the model in evaluation mode");
  return unchanged(g, c);
}

Outputs selu(Emitter& /*g*/, Call& c) {
  return upgrade(c, c.given_inputs(),
                 {setting("alpha", c.attribute<float>("alpha").value_or(1.6732F)),
                  setting("gamma", c.attribute<float>("gamma").value_or(1.0507F))});
}

Outputs cast(Emitter& g, Call& c) {
  auto name = c.required<std::string>("to");
  std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
  const auto* type = std::ranges::find(kElementTypes,
                                       name == "float"    ? "float32"
                                       : name == "double" ? "float64"
                                                          : name,
                                       &TypeTraits::name);
  if (type == std::end(kElementTypes)) unsupported("the element type {} is not supported", name);
  return g.cast(c.input(0), type->type);
}

Outputs concat(Emitter& /*g*/, Call& c) {
  return upgrade(c, c.given_inputs(), {setting("axis", c.integer("axis", 1))});
}

Outputs lp_pool(Emitter& /*g*/, Call& c) {
  const double p = c.real("p", 2);
  if (!(p >= 1 && p <= INT32_MAX) || p != std::floor(p))
    unsupported("p={} is not supported; it must be a whole number", p);
  return upgrade(c, c.given_inputs(), {setting("p", static_cast<std::int64_t>(p))});
}

Outputs pad(Emitter& /*g*/, Call& c) {
  return upgrade(c, c.given_inputs(), {setting("pads", c.required<Integers>("paddings"))});
}

Outputs reshape(Emitter& g, Call& c) {
  const auto shape = c.required<Integers>("shape");
  return upgrade(
      c, {c.input(0), g.from_dims(DataType::Int64, {std::ssize(shape)}, {shape.begin(), shape.end()})});
}

Outputs split(Emitter& g, Call& c) {
  if (!c.has_input(1)) return unchanged(g, c);
  return c.forward_to("Split", {c.input(0), g.cast(c.input(1), DataType::Int64)}, {}, 13);
}

Outputs tile(Emitter& g, Call& c) {
  const auto whole = [&](std::size_t k) {
    return static_cast<std::int64_t>(std::clamp<double>(c.known_real(k), -1e15, 1e15));
  };
  Dims repeats(g.rank(c.input(0)), 1);
  repeats[resolve_axis(whole(2), g.rank(c.input(0)))] = whole(1);
  return upgrade(c, {c.input(0), g.from_dims(DataType::Int64, {std::ssize(repeats)}, repeats)});
}

Outputs upsample(Emitter& /*g*/, Call& c) {
  const bool is_linear = c.choice("mode", {"nearest", "bilinear", "linear"}) != "nearest";
  const std::vector<float> scales{1, 1, c.required<float>("height_scale"), c.required<float>("width_scale")};
  return upgrade(c, c.given_inputs(),
                 {setting("scales", scales), setting("mode", is_linear ? "linear" : "nearest")});
}

}  // namespace legacy
}  // namespace

Operators legacy_operators() {
  static constexpr Operator kOperators[] = {
      {"Abs", 1, legacy::unchanged},
      {"Add", 1, legacy::broadcasts_at_axis},
      {"And", 1, legacy::broadcasts_at_axis},
      {"AveragePool", 1, legacy::unchanged},
      {"BatchNormalization", 1, legacy::batch_normalization},
      {"Cast", 1, legacy::cast},
      {"Ceil", 1, legacy::unchanged},
      {"Clip", 1, legacy::unchanged},
      {"Concat", 1, legacy::concat},
      {"Div", 1, legacy::broadcasts_at_axis},
      {"Dropout", 1, legacy::dropout},
      {"Elu", 1, legacy::unchanged},
      {"Equal", 1, legacy::broadcasts_at_axis},
      {"Exp", 1, legacy::unchanged},
      {"Floor", 1, legacy::unchanged},
      {"GRU", 1, legacy::recurrent},
      {"Gemm", 1, legacy::gemm},
      {"GlobalLpPool", 1, legacy::lp_pool},
      {"Greater", 1, legacy::broadcasts_at_axis},
      {"HardSigmoid", 1, legacy::unchanged},
      {"InstanceNormalization", 1, legacy::unchanged},
      {"LSTM", 1, legacy::recurrent},
      {"LeakyRelu", 1, legacy::unchanged},
      {"Less", 1, legacy::broadcasts_at_axis},
      {"Log", 1, legacy::unchanged},
      {"LpPool", 1, legacy::lp_pool},
      {"Max", 1, legacy::unchanged},
      {"Mean", 1, legacy::unchanged},
      {"Min", 1, legacy::unchanged},
      {"Mul", 1, legacy::broadcasts_at_axis},
      {"Neg", 1, legacy::unchanged},
      {"Or", 1, legacy::broadcasts_at_axis},
      {"PRelu", 1, legacy::prelu},
      {"Pad", 1, legacy::pad},
      {"Pow", 1, legacy::broadcasts_at_axis},
      {"RNN", 1, legacy::recurrent},
      {"Reciprocal", 1, legacy::unchanged},
      {"Relu", 1, legacy::unchanged},
      {"Reshape", 1, legacy::reshape},
      {"Selu", 1, legacy::selu},
      {"Sigmoid", 1, legacy::unchanged},
      {"Split", 1, legacy::split},
      {"Sqrt", 1, legacy::unchanged},
      {"Sub", 1, legacy::broadcasts_at_axis},
      {"Sum", 1, legacy::unchanged},
      {"Tanh", 1, legacy::unchanged},
      {"Tile", 1, legacy::tile},
      {"Upsample", 1, legacy::upsample},
      {"Xor", 1, legacy::broadcasts_at_axis},
  };
  return kOperators;
}

}  // namespace tare::onnx
