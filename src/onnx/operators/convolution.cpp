#include "ir/core/indexing.h"
#include "onnx/import/operator_table.h"
#include "onnx/operators/common/window.h"

namespace tare::onnx {
namespace {

Outputs conv(Emitter& g, Call& c) {
  const ValueId x = c.float_input(0);
  return add_bias(g, c, convolve(g, c, x, c.input_of(1, g.type(x))), 2);
}

Window read_transposed_window(Call& c, const Integers& kernel, const Dims& input) {
  Window window = read_steps(c, kernel);
  const Integers extra = read_list(c, "output_padding", kernel.size(), 0);
  const Integers stated = c.attribute<Integers>("output_shape").value_or(Integers());
  if (!stated.empty() && stated.size() != kernel.size() && stated.size() != kernel.size() + 2) {
    invalid("output_shape has {} entries, but needs {}", stated.size(), kernel.size());
  }
  const std::string_view padding = read_auto_pad(c);
  for (std::size_t axis = 0; axis < kernel.size(); ++axis) {
    const Dim whole = (input[axis] - 1) * window.strides[axis] + window.reach(axis) + extra[axis];
    Dim& before = window.pads_before[axis];
    if (stated.empty() && padding == "NOTSET") {
      window.output.push_back(whole - before - window.pads_after[axis]);
      continue;
    }
    const Dim automatic = padding == "VALID" ? whole : input[axis] * window.strides[axis];
    window.output.push_back(stated.empty() ? automatic : stated[stated.size() - kernel.size() + axis]);
    const Dim cropped = max(whole - window.output.back(), 0);
    before = padding == "SAME_UPPER" ? floor_div(cropped, 2) : ceil_div(cropped, 2);
  }
  return window;
}

// Outputs whose index has the same remainder by the stride, a phase, use the same few taps. So one ordinary
// convolution at the input's size computes each phase as channels, with no zeros put between the inputs, and
// a Map interleaves them.
Outputs conv_transpose(Emitter& g, Call& c) {
  const ValueId x = c.float_input(0), weights = c.input_of(1, g.type(x));
  c.require_rank(x, 3);
  c.require_rank(weights, g.rank(x), g.rank(x));
  const Dims image = g.shape(x), filter = g.shape(weights);
  if (!g.same_size(filter[0], image[1]) || product(filter) == 0) {
    invalid("weights of shape {} do not fit an input of shape {}", shape_text(filter), shape_text(image));
  }
  Window window = read_transposed_window(c, kernel_of(c, filter), part(image, 2));
  for (Dim& size : window.output) size = g.at_least(size, 1);
  const std::size_t rank = window.kernel.size();
  const Dims strides(window.strides.begin(), window.strides.end());
  ir::ConvGeometry geometry{c.positive("group", 1), Integers(rank, 1)};
  const Dim inputs = g.divide_evenly(filter[0], geometry.groups);
  const Dim& outputs = filter[1];

  Dims taps, skipped;  // of the convolution: its window, and its leading outputs that the padding crops
  for (std::size_t axis = 0; axis < rank; ++axis) {
    geometry.dilations.push_back(strides[axis] == 1 ? window.dilations[axis] : 1);
    taps.push_back(strides[axis] == 1 ? window.kernel[axis] : ceil_div(window.reach(axis), strides[axis]));
    const Dim overhang = (taps[axis] - 1) * geometry.dilations[axis];
    const Dim needed = ceil_div(window.pads_before[axis] + window.output[axis], strides[axis]);
    skipped.push_back(min(floor_div(window.pads_before[axis], strides[axis]), overhang));
    geometry.pads_before.push_back(overhang - skipped[axis]);
    geometry.pads_after.push_back(max(needed - image[2 + axis], 0));
  }

  const Dims channels{geometry.groups, product(strides), outputs};
  const ValueId phased = g.compute(g.type(x), joined({product(channels), inputs}, taps), [&](const At& at) {
    const Dims channel = ir::unflatten(at[0], channels), phase = ir::unflatten(channel[1], strides);
    Dims source{channel[0] * inputs + at[1], channel[2]}, offsets, limits;
    for (std::size_t axis = 0; axis < rank; ++axis) {
      const Dim reached =
          phase[axis] + (taps[axis] - 1 - at[2 + axis]) * strides[axis] * geometry.dilations[axis];
      source.push_back(floor_div(reached, window.dilations[axis]));
      offsets = joined(offsets, {reached, floor_mod(reached, window.dilations[axis])});
      limits = joined(limits, {window.reach(axis), 1});
    }
    const Expr is_tap = at.inside(offsets, limits);
    return select(is_tap, at.load(weights, clamped(source, filter)), 0.0);
  });
  const ValueId phases = g.conv(x, phased, geometry);
  const ValueId y =
      g.rearrange(phases, joined({image[0], outputs * geometry.groups}, window.output), [&](const At& at) {
        Dims phase, point;
        for (std::size_t axis = 0; axis < rank; ++axis) {
          const Dim uncropped = at[2 + axis] + window.pads_before[axis];
          phase.push_back(floor_mod(uncropped, strides[axis]));
          point.push_back(floor_div(uncropped, strides[axis]) - skipped[axis]);
        }
        const Dims channel{floor_div(at[1], outputs), ir::flatten(phase, strides), floor_mod(at[1], outputs)};
        return joined({at[0], ir::flatten(channel, channels)}, point);
      });
  return add_bias(g, c, y, 2);
}

// Each pixel sums the columns whose windows cover it.
Outputs col2im(Emitter& g, Call& c) {
  const ValueId x = c.numeric_input(0);
  c.require_rank(x, 3, 3);
  const Dims image = c.sizes(1), block = c.known_dims(2);
  if (block.size() != image.size() || image.empty()) invalid("image_shape and block_shape differ in length");
  const Window window = read_window(c, kernel_of(c, joined({1, 1}, block)), image);
  const Dim channels = g.divide_evenly(g.shape(x)[1], product(block));
  c.require_shape(x, {g.shape(x)[0], g.shape(x)[1], product(window.output)});
  return g.combine(
      Op::ReduceSum, g.type(x), joined({g.shape(x)[0], channels}, image), block, [&](const At& at) {
        const Dims tap = part(at.position(), 2 + image.size());
        Dims column, remainders;
        for (std::size_t axis = 0; axis < image.size(); ++axis) {
          const Dim start = at[2 + axis] + window.pads_before[axis] - tap[axis] * window.dilations[axis];
          column.push_back(floor_div(start, window.strides[axis]));
          remainders.push_back(floor_mod(start, window.strides[axis]));
        }
        const Expr covers =
            at.inside(joined(column, remainders), joined(window.output, Dims(image.size(), 1)));
        const Dim row = at[1] * product(block) + ir::flatten(tap, block);
        return select(covers,
                      at.load(x, {at[0], row, ir::flatten(clamped(column, window.output), window.output)}),
                      0.0);
      });
}

Outputs causal_conv_with_state(Emitter& g, Call& c) {
  const DataType type = g.type(c.float_input(0));
  const ValueId x = c.input(0), weights = c.input_of(1, type);
  c.require_rank(x, 3, 3);
  c.require_rank(weights, 3, 3);
  const Dims shape = g.shape(x), remembered{shape[0], shape[1], g.shape(weights)[2] - 1};
  const ValueId past = c.has_input(3)
                           ? c.input_of(3, type)
                           : g.compute(type, remembered, [&](const At& at) { return at.number(type, 0); });
  c.require_shape(past, remembered);
  const ValueId history = g.concat({past, x}, 2);
  ValueId y = add_bias(g, c, g.conv(history, weights, {shape[1].constant(), {1}, {1}, {0}, {0}}), 2);
  if (c.choice("activation", {"none", "silu", "swish"}) != "none") {
    y = g.each(type, y, [](Expr sum) { return sum * apply(Op::Sigmoid, sum); });
  }
  return {y, g.slice(history, 2, shape[2], remembered[2])};
}

}  // namespace

Operators convolution_operators() {
  static constexpr Operator kOperators[] = {
      {"CausalConvWithState", 27, causal_conv_with_state},
      {"Col2Im", 18, col2im, "Known: block_shape"},
      {"Conv", 1, conv},
      {"ConvTranspose", 1, conv_transpose},
  };
  return kOperators;
}

}  // namespace tare::onnx
