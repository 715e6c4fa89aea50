// Quantised operators. They are exact, and not yet fast.
#include "onnx/import/operator_table.h"
#include "onnx/import/tensor.h"
#include "onnx/operators/common/window.h"

namespace tare::onnx {
namespace {

// Input k, a scale or a zero point, laid out so that it broadcasts to `shape`. It has one element, one for
// each index of `axis`, or one for each `block` of them.
ValueId spread(Emitter& g, Call& c, std::size_t k, const Dims& shape, std::int64_t given_axis,
               std::int64_t block = 0) {
  const ValueId parameter = c.input(k);
  if (product(g.shape(parameter)) == 1) return g.reshaped(parameter, {});
  const int axis = resolve_axis(given_axis, static_cast<int>(shape.size()));
  if (block > 0) {
    Dims blocks = shape;
    blocks[axis] = ceil_div(shape[axis], block);
    c.require_shape(parameter, blocks);
    return g.rearrange(parameter, shape,
                       [&](const At& at) { return at.with(axis, floor_div(at[axis], block)); });
  }
  c.require_shape(parameter, {shape[axis]});
  return g.reshaped(parameter, joined({shape[axis]}, Dims(shape.size() - axis - 1, 1)));
}

ValueId spread_zero_point(Emitter& g, Call& c, std::size_t k, DataType type, const Dims& shape,
                          std::int64_t axis, std::int64_t block = 0) {
  if (!c.has_input(k)) return g.from_dims(type, {}, {0});
  c.input_of(k, type);
  return spread(g, c, k, shape, axis, block);
}

// Rounds `steps`, moves it by the zero point, and saturates.
Expr quantized(Expr steps, Expr zero_point, DataType type) {
  if (!is_integer(type) || size_of(type) > 2) unsupported("quantising to {} is not supported", name_of(type));
  const double count = size_of(type) == 1 ? 256 : 65536;
  const double lowest = type == DataType::Int8 || type == DataType::Int16 ? -count / 2 : 0;
  const Expr rounded = apply(Op::Round, steps);
  return clamp(rounded + zero_point.to(steps.type()), lowest, lowest + count - 1);
}

DataType type_attribute(Call& c, std::string_view name, DataType fallback) {
  const std::int64_t stated = c.integer(name, 0);
  return stated == 0 ? fallback : data_type(stated);
}

Outputs quantize_linear(Emitter& g, Call& c) {
  const ValueId x = c.numeric_input(0);
  const std::int64_t axis = c.integer("axis", 1), block = c.integer("block_size", 0);
  const DataType type =
      type_attribute(c, "output_dtype", c.has_input(2) ? g.type(c.input(2)) : DataType::UInt8);
  const DataType precision = type_attribute(c, "precision", g.type(c.float_input(1)));
  c.ignore("saturate");  // applies only to 8-bit floats
  const ValueId scale = spread(g, c, 1, g.shape(x), axis, block);
  const ValueId zero_point = spread_zero_point(g, c, 2, type, g.shape(x), axis, block);
  return g.compute(type, g.shape(x), [&](const At& at) {
    const Expr element = at(x).to(precision);
    const Expr steps = (element / at(scale).to(precision)).stored_as(precision);
    return quantized(steps, at(zero_point), type);
  });
}

// x - zero point, as Int32.
ValueId centered(Emitter& g, ValueId x, ValueId zero_point) {
  return g.compute(DataType::Int32, g.shape(x), [&](const At& at) {
    const Expr element = at(x);
    return element - at(zero_point);
  });
}

Outputs dequantize_linear(Emitter& g, Call& c) {
  const ValueId x = c.integer_input(0);
  const std::int64_t axis = c.integer("axis", 1), block = c.integer("block_size", 0);
  const DataType type = type_attribute(c, "output_dtype", g.type(c.float_input(1)));
  const ValueId scale = spread(g, c, 1, g.shape(x), axis, block);
  const ValueId steps = centered(g, x, spread_zero_point(g, c, 2, g.type(x), g.shape(x), axis, block));
  return g.compute(type, g.shape(x), [&](const At& at) {
    const Expr step = at(scale);
    return at(steps).to(step.type()) * step;
  });
}

Outputs dynamic_quantize_linear(Emitter& g, Call& c) {
  const ValueId x = c.input_of(0, DataType::Float32);
  const auto extreme = [&](Op reduction) {
    const ValueId found = g.reshaped(g.reduce_over(reduction, x, axis_range(0, g.rank(x))), {});
    return g.each(DataType::Float32, found,
                  [&](Expr end) { return apply(ir::combiner_of(reduction), end, 0.0); });
  };
  const ValueId low = extreme(Op::ReduceMin), high = extreme(Op::ReduceMax);
  const ValueId scale = g.compute(DataType::Float32, {}, [&](const At& at) {
    const Expr top = at(high);
    const Expr span = top - at(low), step = span / 255;
    return select(equal(span, 0.0), 1.0, step);
  });
  const auto quantize = [&](ValueId value, double sign, ValueId zero_point) {
    return g.compute(DataType::UInt8, g.shape(value), [&](const At& at) {
      const Expr element = at(value) * sign;
      const Expr steps = element / at(scale);
      return quantized(steps, at(zero_point), DataType::UInt8);
    });
  };
  const ValueId zero_point = quantize(low, -1, g.from_dims(DataType::UInt8, {}, {0}));
  return {quantize(x, 1, zero_point), scale, zero_point};
}

// Input k less its zero point, input `zero_k`.
ValueId centered_input(Emitter& g, Call& c, std::size_t k, std::size_t zero_k, std::int64_t axis) {
  const ValueId x = c.integer_input(k);
  return centered(g, x, spread_zero_point(g, c, zero_k, g.type(x), g.shape(x), axis));
}

Outputs matmul_integer(Emitter& g, Call& c) {
  const ValueId a = centered_input(g, c, 0, 2, -2);
  return g.numpy_matmul(a, centered_input(g, c, 1, 3, -1));
}

Outputs conv_integer(Emitter& g, Call& c) {
  const ValueId x = centered_input(g, c, 0, 2, 1);
  return convolve(g, c, x, centered_input(g, c, 1, 3, 0));
}

// Inputs 1 and 4 scale the operands, along these axes of `sums`; 6 and 7 quantise the result.
ValueId requantize(Emitter& g, Call& c, ValueId sums, int first_axis, int second_axis) {
  const Dims shape = g.shape(sums);
  const DataType type = g.type(c.input(7));
  for (const std::size_t k : {1, 4, 6}) c.float_input(k);
  const ValueId first = spread(g, c, 1, shape, first_axis), second = spread(g, c, 4, shape, second_axis);
  const ValueId scale = spread(g, c, 6, shape, first_axis), zero_point = spread(g, c, 7, shape, first_axis);
  return g.compute(type, shape, [&](const At& at) {
    const auto real = [&](ValueId value) { return at(value).to(DataType::Float32); };
    Expr factor = real(first);
    factor = factor * real(second);
    factor = factor / real(scale);
    const Expr steps = real(sums) * factor;
    return quantized(steps, at(zero_point), type);
  });
}

Outputs qlinear_matmul(Emitter& g, Call& c) {
  const ValueId a = centered_input(g, c, 0, 2, -2);
  return requantize(g, c, g.numpy_matmul(a, centered_input(g, c, 3, 5, -1)), -2, -1);
}

Outputs qlinear_conv(Emitter& g, Call& c) {
  if (product(g.shape(c.input(1))) != 1) invalid("x_scale must have one element");
  const ValueId x = centered_input(g, c, 0, 2, 1);
  return requantize(g, c, add_bias(g, c, convolve(g, c, x, centered_input(g, c, 3, 5, 0)), 8), 1, 1);
}

}  // namespace

Operators quantization_operators() {
  static constexpr Operator kOperators[] = {
      {"ConvInteger", 10, conv_integer},
      {"DequantizeLinear", 10, dequantize_linear, "8-, 16- and 32-bit integers"},
      {"DynamicQuantizeLinear", 11, dynamic_quantize_linear},
      {"MatMulInteger", 10, matmul_integer},
      {"QLinearConv", 10, qlinear_conv},
      {"QLinearMatMul", 10, qlinear_matmul},
      {"QuantizeLinear", 10, quantize_linear, "8- and 16-bit integers"},
  };
  return kOperators;
}

}  // namespace tare::onnx
