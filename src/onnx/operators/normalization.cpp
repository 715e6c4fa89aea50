// Norms and softmaxes. Their intermediates have the compute type, so that 16-bit floats cannot overflow.
#include "onnx/import/operator_table.h"
#include "onnx/import/tensor.h"

namespace tare::onnx {
namespace {

ValueId square(Emitter& g, ValueId x) {
  return g.each(compute_type(g.type(x)), x, [](Expr element) { return element * element; });
}

ValueId inverse_root(Emitter& g, ValueId variance, double epsilon) {
  return g.each(compute_type(g.type(variance)), variance,
                [&](Expr v) { return 1 / apply(Op::Sqrt, v + epsilon); });
}

// In the compute type of `a`; `b` broadcasts to it.
ValueId pointwise(Emitter& g, Op op, ValueId a, ValueId b) {
  return g.compute(compute_type(g.type(a)), g.shape(a), [&](const At& at) {
    const Expr left = at(a);
    return apply(op, left, at(b).to(left.type()));
  });
}

struct Moments {
  ValueId mean, centered, variance;
};

Moments moments(Emitter& g, ValueId x, const std::vector<int>& axes) {
  const ValueId mean = g.mean(x, axes), centered = pointwise(g, Op::Sub, x, mean);
  return {mean, centered, g.mean(square(g, centered), axes)};
}

// x * factors... + shift, all broadcast to x.
ValueId affine(Emitter& g, DataType type, ValueId x, const std::vector<ValueId>& factors,
               std::optional<ValueId> shift) {
  return g.compute(type, g.shape(x), [&](const At& at) {
    Expr y = at(x);
    for (const ValueId factor : factors) y = y * at(factor).to(y.type());
    return shift ? y + at(*shift).to(y.type()) : y;
  });
}

// Input k, which has shape `stated`, as `leading` followed by enough ones to line up with axis 1 of `x`.
ValueId along_channels(Emitter& g, Call& c, std::size_t k, const Dims& stated, Dims leading, ValueId x) {
  c.require_shape(c.float_input(k), stated);
  leading.resize(g.rank(x) - 1, 1);
  return g.reshaped(c.input(k), leading);
}

Outputs batch_normalization(Emitter& g, Call& c) {
  const ValueId x = c.float_input(0);
  c.require_rank(x, 2);
  const DataType working = compute_type(g.type(x));
  const Dims channels = part(g.shape(x), 1, c.flag("spatial", true) ? 2 : g.rank(x));
  const double epsilon = c.real("epsilon", 1e-5F), momentum = c.real("momentum", 0.9F);
  for (std::size_t k = 1; k <= 4; ++k) c.require_shape(c.float_input(k), channels);
  ValueId mean = c.input(3), variance = c.input(4);
  Outputs outputs{x};
  if (c.flag("training_mode")) {
    std::vector<int> axes = axis_range(1, g.rank(x));
    axes.front() = 0;
    const Moments batch = moments(g, x, axes);
    const auto update = [&](ValueId& statistic, ValueId measured) {
      const ValueId running = std::exchange(statistic, g.reshaped(measured, channels));
      outputs.push_back(g.compute(g.type(running), channels, [&](const At& at) {
        const Expr kept = at(running).to(working) * momentum;
        return kept + at(statistic) * (1 - momentum);
      }));
    };
    update(mean, batch.mean);
    update(variance, batch.variance);
  }
  const ValueId scale = g.compute(working, channels, [&](const At& at) {
    const Expr gain = at(c.input(1)).to(working);
    return gain / apply(Op::Sqrt, at(variance).to(working) + epsilon);
  });
  const ValueId shift = g.compute(working, channels, [&](const At& at) {
    const Expr bias = at(c.input(2)).to(working), center = at(mean).to(working);
    return bias - center * at(scale);
  });
  outputs.front() = g.compute(g.type(x), g.shape(x), [&](const At& at) {
    const Dims channel = part(at.position(), 1, 1 + channels.size());
    const Expr element = at(x);
    const Expr scaled = element * at.load(scale, channel);
    return scaled + at.load(shift, channel);
  });
  return outputs;
}

Outputs layer_normalization(Emitter& g, Call& c) {
  const ValueId x = c.float_input(0), scale = c.float_input(1);
  const std::optional<ValueId> bias = c.optional_input(2);
  c.require_broadcast(scale, g.shape(x));
  if (bias) c.require_broadcast(c.float_input(2), g.shape(x));
  const DataType stash = data_type(c.integer("stash_type", 1));
  const Moments row = moments(g, x, axis_range(c.axis(g.rank(x), -1), g.rank(x)));
  const ValueId inverse = inverse_root(g, row.variance, c.real("epsilon", 1e-5F));
  const ValueId y = affine(g, g.type(x), row.centered, {inverse, scale}, bias);
  return {y, g.cast(row.mean, stash), g.cast(inverse, stash)};
}

Outputs rms_normalization(Emitter& g, Call& c) {
  const ValueId x = c.float_input(0), scale = c.float_input(1);
  c.require_broadcast(scale, g.shape(x));
  c.ignore("stash_type");
  const ValueId mean_square = g.mean(square(g, x), axis_range(c.axis(g.rank(x), -1), g.rank(x)));
  return affine(g, g.type(scale), x, {inverse_root(g, mean_square, c.real("epsilon", 1e-5F)), scale},
                std::nullopt);
}

// Normalises over the axes from 2 on, then applies a scale and a shift that line up with axis 1.
ValueId normalize_groups(Emitter& g, Call& c, ValueId x, const Dims& stated, const Dims& leading) {
  const Moments group = moments(g, x, axis_range(2, g.rank(x)));
  const ValueId inverse = inverse_root(g, group.variance, c.real("epsilon", 1e-5F));
  const ValueId scale = along_channels(g, c, 1, stated, leading, x);
  const ValueId shift = along_channels(g, c, 2, stated, leading, x);
  return affine(g, g.type(x), group.centered, {inverse, scale}, shift);
}

Outputs instance_normalization(Emitter& g, Call& c) {
  const ValueId x = c.float_input(0);
  c.require_rank(x, 3);
  const Dims channels{g.shape(x)[1]};
  return normalize_groups(g, c, x, channels, channels);
}

Outputs group_normalization(Emitter& g, Call& c) {
  const ValueId x = c.float_input(0);
  c.require_rank(x, 2);
  c.ignore("stash_type");
  const Dims shape = g.shape(x);
  const std::int64_t groups = c.positive("num_groups");
  const Dim size = g.divide_evenly(shape[1], groups);
  const ValueId grouped = g.reshaped(x, {shape[0], groups, size, product(part(shape, 2))});
  // Before opset 21 the parameters were for each group, not for each channel.
  const ValueId y = c.opset() < 21 ? normalize_groups(g, c, grouped, {groups}, {groups})
                                   : normalize_groups(g, c, grouped, {shape[1]}, {groups, size});
  return g.reshaped(y, shape);
}

Outputs mean_variance_normalization(Emitter& g, Call& c) {
  const ValueId x = c.float_input(0);
  const Integers axes = c.attribute<Integers>("axes").value_or(Integers{0, 2, 3});
  const Moments all = moments(g, x, resolve_axes({axes.begin(), axes.end()}, g.rank(x)));
  const ValueId inverse =
      g.each(g.type(all.variance), all.variance, [](Expr v) { return 1 / (apply(Op::Sqrt, v) + 1e-9); });
  return affine(g, g.type(x), all.centered, {inverse}, std::nullopt);
}

Outputs lp_normalization(Emitter& g, Call& c) {
  const ValueId x = c.float_input(0);
  const std::int64_t p = c.integer("p", 2);
  if (p != 1 && p != 2) invalid("p is {}, but must be 1 or 2", p);
  const ValueId terms =
      p == 2 ? square(g, x) : g.each(g.type(x), x, [](Expr e) { return apply(Op::Abs, e); });
  const ValueId sum = g.reduce_over(Op::ReduceSum, terms, {c.axis(g.rank(x), -1)});
  return g.compute(g.type(x), g.shape(x), [&](const At& at) {
    const Expr norm = p == 2 ? apply(Op::Sqrt, at(sum)) : at(sum);
    const Expr scaled = at(x) / norm;
    return select(equal(norm, 0.0), 0.0, scaled);
  });
}

Outputs local_response_normalization(Emitter& g, Call& c) {
  const ValueId x = c.float_input(0);
  c.require_rank(x, 2);
  const Dims shape = g.shape(x);
  const std::int64_t size = c.positive("size");
  const double alpha = c.real("alpha", 1e-4F), beta = c.real("beta", 0.75F), bias = c.real("bias", 1);
  const ValueId sum = g.combine(Op::ReduceSum, compute_type(g.type(x)), shape, {size}, [&](const At& at) {
    const Dims source = part(at.with(1, at[1] + at.position().back() - (size - 1) / 2), 0, shape.size());
    const Expr element = at.load(x, clamped(source, shape));
    const Expr is_inside = at.inside(source, shape);
    return select(is_inside, element * element, 0.0);
  });
  return g.compute(g.type(x), shape, [&](const At& at) {
    const Expr divisor = power(at(sum) * (alpha / static_cast<double>(size)) + bias, beta);
    return at(x) / divisor;
  });
}

// Before opset 13 a softmax ran over every axis from `axis` on.
std::vector<int> softmax_axes(Emitter& g, Call& c) {
  const int rank = g.rank(c.float_input(0));
  const int axis = c.axis(rank, c.opset() < 13 ? 1 : -1);
  return axis_range(axis, c.opset() < 13 ? rank : axis + 1);
}

Outputs softmax(Emitter& g, Call& c) {
  const std::vector<int> axes = softmax_axes(g, c);
  return g.softmax(c.input(0), axes.front(), axes.back() + 1);
}

Outputs log_softmax(Emitter& g, Call& c) { return g.log_softmax(c.input(0), softmax_axes(g, c)); }

Outputs hardmax(Emitter& g, Call& c) {
  const std::vector<int> axes = softmax_axes(g, c);
  const Dims shape = g.shape(c.input(0));
  const Dims rows{product(part(shape, 0, axes.front())), product(part(shape, axes.front(), axes.back() + 1)),
                  product(part(shape, axes.back() + 1))};
  const ValueId winners = g.arg_extreme(Op::ReduceMax, g.reshaped(c.input(0), rows), 1, false);
  const ValueId y = g.compute(g.type(c.input(0)), rows, [&](const At& at) {
    const Expr winner = at(winners);
    return equal(winner, at.index(at[1]));
  });
  return g.reshaped(y, shape);
}

}  // namespace

Operators normalization_operators() {
  static constexpr Operator kOperators[] = {
      {"BatchNormalization", 7, batch_normalization},
      {"GroupNormalization", 18, group_normalization},
      {"Hardmax", 1, hardmax},
      {"InstanceNormalization", 6, instance_normalization},
      {"LRN", 1, local_response_normalization},
      {"LayerNormalization", 17, layer_normalization},
      {"LogSoftmax", 1, log_softmax},
      {"LpNormalization", 1, lp_normalization},
      {"MeanVarianceNormalization", 9, mean_variance_normalization},
      {"RMSNormalization", 23, rms_normalization},
      {"Softmax", 1, softmax},
  };
  return kOperators;
}

}  // namespace tare::onnx
