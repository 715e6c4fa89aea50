// Quantised operators, as the floats that they stand for. passes/quantization narrows their products again.
#include "onnx/import/operator_table.h"
#include "onnx/import/tensor.h"
#include "onnx/operators/common/codes.h"
#include "onnx/operators/common/window.h"

namespace tare::onnx {
namespace {

DataType type_attribute(Call& c, std::string_view name, DataType fallback) {
  const std::int64_t stated = c.integer(name, 0);
  return stated == 0 ? fallback : data_type(stated);
}

Quantization read_linear_quantization(Call& c) {
  Quantization how = read_quantization(c, 1, c.integer("axis", 1));
  how.block = c.integer("block_size", 0);
  if (how.block < 0) invalid("block_size is {}; it cannot be negative", how.block);
  return how;
}

Outputs quantize_linear(Emitter& g, Call& c) {
  const Quantization how = read_linear_quantization(c);
  const DataType type =
      type_attribute(c, "output_dtype", c.has_input(2) ? g.type(how.zero) : DataType::UInt8);
  c.ignore("precision");  // the division is always FP32's
  return quantize(g, c, c.numeric_input(0), how, type, c.flag("saturate", true));
}

Outputs dequantize_linear(Emitter& g, Call& c) {
  const Quantization how = read_linear_quantization(c);
  if (c.has_input(2)) c.input_of(2, g.type(c.input(0)));
  const DataType own = g.type(how.scale);
  return dequantize(g, c, c.input(0), how,
                    type_attribute(c, "output_dtype", is_narrow(own) ? DataType::Float32 : own));
}

// Model Optimizer's, which declares its FP8 codes as uint8.
Outputs trt_fp8_quantize(Emitter& g, Call& c) {
  return quantize(g, c, c.float_input(0), {c.float_input(1), ir::kNoValue, c.integer("axis", 0)},
                  DataType::Float8E4M3FN);
}

Outputs trt_fp8_dequantize(Emitter& g, Call& c) {
  const ValueId scale = c.float_input(1);
  return dequantize(g, c, c.input_of(0, DataType::Float8E4M3FN), {scale, ir::kNoValue, c.integer("axis", 0)},
                    g.type(scale));
}

// Its weights may still be floats, which stand for their 4-bit codes.
Outputs trt_dequantize(Emitter& g, Call& c) {
  if (!is_float(g.type(c.input(0))) || is_float8(g.type(c.input(0)))) return dequantize_linear(g, c);
  const Quantization how = read_linear_quantization(c);
  return dequantize(g, c, quantize(g, c, c.input(0), how, DataType::Int4), how, g.type(how.scale));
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
  const ValueId zero =
      quantize(g, c, g.each(DataType::Float32, low, [](Expr end) { return -end; }), {scale}, DataType::UInt8);
  return {quantize(g, c, x, {scale, zero}, DataType::UInt8), scale, zero};
}

Outputs matmul_integer(Emitter& g, Call& c) {
  const ValueId a = centered(g, c, c.integer_input(0), c.optional_input(2), -2);
  return g.numpy_matmul(a, centered(g, c, c.integer_input(1), c.optional_input(3), -1));
}

Outputs conv_integer(Emitter& g, Call& c) {
  const ValueId x = centered(g, c, c.integer_input(0), c.optional_input(2), 1);
  return convolve(g, c, x, centered(g, c, c.integer_input(1), c.optional_input(3), 0));
}

Outputs qlinear_matmul(Emitter& g, Call& c) {
  const ValueId a = dequantize_input(g, c, 0, -2), y = g.numpy_matmul(a, dequantize_input(g, c, 3, -1));
  return quantize(g, c, y, read_quantization(c, 6, -2), g.type(c.input(7)));
}

Outputs qlinear_conv(Emitter& g, Call& c) {
  if (product(g.shape(c.input(1))) != 1) invalid("x_scale must have one element");
  const ValueId x = dequantize_input(g, c, 0), weights = dequantize_input(g, c, 3, 0);
  const ValueId bias = c.has_input(8)
                           ? dequantize_bias(g, c, c.input_of(8, DataType::Int32), c.input(1), c.input(4))
                           : ir::kNoValue;
  const Quantization how = read_quantization(c, 6);
  return quantize(g, c, c.forward_to("Conv", {x, weights, bias})[0], how, g.type(c.input(7)));
}

}  // namespace

Operators quantization_operators() {
  static constexpr Operator kOperators[] = {
      {"ConvInteger", 10, conv_integer},
      {"DequantizeLinear", 10, dequantize_linear},
      {"DynamicQuantizeLinear", 11, dynamic_quantize_linear},
      {"MatMulInteger", 10, matmul_integer},
      {"QLinearConv", 10, qlinear_conv},
      {"QLinearMatMul", 10, qlinear_matmul},
      {"QuantizeLinear", 10, quantize_linear},
      {"com.microsoft.DequantizeLinear", 0, dequantize_linear},
      {"com.microsoft.QuantizeLinear", 0, quantize_linear},
      {"trt.DequantizeLinear", 0, trt_dequantize},
      {"trt.QuantizeLinear", 0, quantize_linear},
      {"trt.TRT_FP8DequantizeLinear", 0, trt_fp8_dequantize},
      {"trt.TRT_FP8QuantizeLinear", 0, trt_fp8_quantize},
  };
  return kOperators;
}

}  // namespace tare::onnx
