// Tensors that are made from attributes and sizes, not from data.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "onnx/import/checks.h"
#include "onnx/import/operator_table.h"
#include "onnx/import/tensor.h"
#include "onnx/proto/model_limits.h"

namespace tare::onnx {
namespace {

Outputs constant(Emitter& g, Call& c) {
  for (const std::string_view name : {"value", "sparse_value"}) {
    if (const auto tensor = c.tensor(name)) return *tensor;
  }
  if (const auto value = c.attribute<std::int64_t>("value_int"))
    return g.from_dims(DataType::Int64, {}, {*value});
  if (const auto list = c.attribute<Integers>("value_ints")) {
    return g.from_dims(DataType::Int64, {std::ssize(*list)}, Dims(list->begin(), list->end()));
  }
  if (const auto value = c.attribute<float>("value_float")) {
    return g.from_reals(DataType::Float32, {}, std::vector<double>{*value});
  }
  if (const auto list = c.attribute<std::vector<float>>("value_floats")) {
    return g.from_reals(DataType::Float32, {std::ssize(*list)},
                        std::vector<double>(list->begin(), list->end()));
  }
  c.check_all_read();
  invalid("it has no value");
}

Outputs constant_of_shape(Emitter& g, Call& c) {
  const std::optional<ValueId> value = c.tensor("value");
  if (value && product(g.shape(*value)) != 1) invalid("attribute 'value' must have one element");
  const DataType type = value ? g.type(*value) : DataType::Float32;
  const ir::Scalar fill = value ? ir::read_scalar(g.graph()[*value].data->data(), type) : ir::Scalar{};
  Dims shape = c.sizes(0);
  for (Dim& size : shape) size = g.at_least(size, 0);
  return g.compute(type, shape, [&](const At& at) { return at.constant(type, fill); });
}

Outputs shape(Emitter& g, Call& c) {
  const Dims sizes = g.shape(c.input(0));
  const std::int64_t rank = std::ssize(sizes);
  const auto bound = [&](std::string_view name, std::int64_t fallback) {
    const std::int64_t axis = c.integer(name, fallback);
    return std::clamp<std::int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const Dims chosen = part(sizes, bound("start", 0), bound("end", rank));
  return g.from_dims(DataType::Int64, {std::ssize(chosen)}, chosen);
}

Outputs size(Emitter& g, Call& c) { return g.from_dims(DataType::Int64, {}, {product(g.shape(c.input(0)))}); }

Outputs range(Emitter& g, Call& c) {
  const DataType type = g.type(c.numeric_input(0));
  const ValueId start = g.reshaped(c.input(0), {}), limit = g.reshaped(c.input_of(1, type), {}),
                step = g.reshaped(c.input_of(2, type), {});
  c.ignore("stash_type");  // halves are always computed as floats
  if (c.is_constant(2) && c.known_real(2) == 0) invalid("its step is 0");
  if (is_integer(type) && c.is_known(0) && c.is_known(1) && c.is_constant(2)) {
    const Dim first = c.known_dim(0), end = c.known_dim(1), stride = c.known_dim(2);
    const Dim count = stride.constant() > 0 ? ceil_div(end - first, stride) : ceil_div(first - end, -stride);
    return g.compute(type, {max(count, 0)}, [&](const At& at) { return at.index(first + at[0] * stride); });
  }
  const ValueId count = g.compute(DataType::Int64, {}, [&](const At& at) {
    const Expr first = at(start).to(DataType::Float64), stride = at(step).to(DataType::Float64);
    check_range({CheckKind::Divisor, c.place()}, !equal(stride, 0.0), 1, 1);
    return maximum(apply(Op::Ceil, (at(limit).to(DataType::Float64) - first) / stride), 0.0);
  });
  return g.compute(type, {c.data_sizes().read({count})}, [&](const At& at) {
    const Expr first = at(start), stride = at(step);
    return at.index(at[0]).to(type) * stride + first;
  });
}

Outputs eye_like(Emitter& g, Call& c) {
  const ValueId x = c.input(0);
  c.require_rank(x, 2, 2);
  const DataType type = data_type(c.integer("dtype", static_cast<int>(g.type(x))));
  const std::int64_t diagonal = c.integer("k", 0);
  return g.compute(type, g.shape(x),
                   [&](const At& at) { return equal(at.index(at[1] - at[0] - diagonal), 0.0); });
}

// a0 - a1 cos(angle) + a2 cos(2 angle).
ValueId cosine_window(Emitter& g, Call& c, double a0, double a1, double a2) {
  const Dim length = g.at_least(c.data_sizes().read({g.reshaped(c.integer_input(0), {})}), 0);
  const Dim period = length - (c.flag("periodic", true) ? 0 : 1);
  return g.compute(data_type(c.integer("output_datatype", 1)), {length}, [&](const At& at) {
    const Expr turn = 2 * std::numbers::pi / at.index(period).to(DataType::Float64);
    const Expr angle = at.index(at[0]).to(DataType::Float64) * turn;
    const Expr first = a0 - apply(Op::Cos, angle) * a1;
    return first + apply(Op::Cos, angle * 2) * a2;
  });
}

Outputs hann_window(Emitter& g, Call& c) { return cosine_window(g, c, 0.5, 0.5, 0); }
Outputs hamming_window(Emitter& g, Call& c) { return cosine_window(g, c, 25.0 / 46, 21.0 / 46, 0); }
Outputs blackman_window(Emitter& g, Call& c) { return cosine_window(g, c, 0.42, 0.5, 0.08); }

}  // namespace

Operators constant_operators() {
  static constexpr Operator kOperators[] = {
      {"BlackmanWindow", 17, blackman_window},
      {"Constant", 1, constant},
      {"ConstantOfShape", 9, constant_of_shape},
      {"EyeLike", 9, eye_like},
      {"HammingWindow", 17, hamming_window},
      {"HannWindow", 17, hann_window},
      {"Range", 11, range},
      {"Shape", 1, shape},
      {"Size", 1, size},
  };
  return kOperators;
}

}  // namespace tare::onnx
