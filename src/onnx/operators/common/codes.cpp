#include "onnx/operators/common/codes.h"

#include "ir/core/quantization.h"
#include "onnx/proto/errors.h"

namespace tare::onnx {
namespace {

// A scale or a zero point at each position of a tensor.
Formula spread(Emitter& g, Call& c, ValueId parameter, const Dims& shape, const Quantization& how) {
  if (parameter == ir::kNoValue) return [](const At& at) { return at.number(DataType::Int64, 0); };
  if (product(g.shape(parameter)) == 1) return [=](const At& at) { return at.load_flat(parameter, 0); };
  const int axis = resolve_axis(how.axis, static_cast<int>(shape.size()));
  if (how.block == 0 && g.rank(parameter) == 1) {
    c.require_shape(parameter, {shape[axis]});
    return [=](const At& at) { return at.load_flat(parameter, at[axis]); };
  }
  Dims blocks = shape;
  blocks[axis] = ceil_div(shape[axis], std::max<std::int64_t>(how.block, 1));
  if (how.block > 0) {
    c.require_shape(parameter, blocks);
  } else {
    c.require_broadcast(parameter, blocks);  // a matrix product's, by row or by column
  }
  return [=, block = std::max<std::int64_t>(how.block, 1)](const At& at) {
    return at.broadcast(parameter, at.with(axis, floor_div(at[axis], block)));
  };
}

ir::Ref real_at(const Formula& parameter, const At& at) { return parameter(at).to(DataType::Float32).ref(); }

void require_zero_type(Emitter& g, ValueId zero, DataType codes) {
  if (zero != ir::kNoValue && g.type(zero) != codes)
    invalid("its zero point is {}, but its codes are {}", name_of(g.type(zero)), name_of(codes));
}

}  // namespace

Quantization read_quantization(Call& c, std::size_t k, std::int64_t axis) {
  return {c.float_input(k), c.optional_input(k + 1).value_or(ir::kNoValue), axis};
}

ValueId quantize(Emitter& g, Call& c, ValueId x, const Quantization& how, DataType type, bool saturates) {
  if (!(is_integer(type) && size_of(type) <= 2) && !(is_float8(type) && type != DataType::Float8E8M0))
    unsupported("quantising to {} is not supported", name_of(type));
  require_zero_type(g, how.zero, type);
  const Formula scale = spread(g, c, how.scale, g.shape(x), how),
                zero = spread(g, c, how.zero, g.shape(x), how);
  return g.compute(type, g.shape(x), [&](const At& at) {
    const Expr element = at(x).to(DataType::Float32);
    const ir::Ref step = real_at(scale, at);
    return Expr(element.body(),
                ir::quantize(element.body(), element.ref(), step, real_at(zero, at), type, saturates));
  });
}

ValueId quantize_by_inputs(Emitter& g, Call& c, ValueId x, std::size_t k, DataType fallback) {
  const Quantization how = read_quantization(c, k);
  return quantize(g, c, x, how, how.zero != ir::kNoValue ? g.type(how.zero) : fallback);
}

ValueId dequantize(Emitter& g, Call& c, ValueId codes, const Quantization& how, DataType type) {
  if (!is_integer(g.type(codes)) && !is_float8(g.type(codes)))
    invalid("its codes are {}; they must be integers or 8-bit floats", name_of(g.type(codes)));
  const Dims shape = g.shape(codes);
  const Formula scale = spread(g, c, how.scale, shape, how), zero = spread(g, c, how.zero, shape, how);
  return g.compute(type, shape, [&](const At& at) {
    const Expr code = at(codes);
    const ir::Ref step = real_at(scale, at);
    return Expr(code.body(), ir::dequantize(code.body(), code.ref(), step, real_at(zero, at)));
  });
}

ValueId dequantize_input(Emitter& g, Call& c, std::size_t k, std::int64_t axis) {
  const Quantization how = read_quantization(c, k + 1, axis);
  require_zero_type(g, how.zero, g.type(c.input(k)));
  return dequantize(g, c, c.input(k), how);
}

ValueId centered(Emitter& g, Call& c, ValueId codes, std::optional<ValueId> zero, std::int64_t axis) {
  require_zero_type(g, zero.value_or(ir::kNoValue), g.type(codes));
  const Formula center = spread(g, c, zero.value_or(ir::kNoValue), g.shape(codes), {.axis = axis});
  return g.compute(DataType::Int32, g.shape(codes), [&](const At& at) {
    const Expr code = at(codes);
    return code - center(at);
  });
}

ValueId dequantize_bias(Emitter& g, Call& c, ValueId bias, ValueId first_scale, ValueId second_scale) {
  const Dims shape = g.broadcast(g.shape(bias), {product(g.shape(second_scale))});
  if (product(g.shape(first_scale)) != 1) invalid("the scale of its first operand must have one element");
  const Formula second = spread(g, c, second_scale, shape, {.axis = -1});
  return g.compute(DataType::Float32, shape, [&](const At& at) {
    const Expr first = at.load_flat(first_scale, 0), step = first * second(at);
    return at(bias).to(DataType::Float32) * step;
  });
}

}  // namespace tare::onnx
