#include "onnx/operators/common/window.h"

#include "base/text.h"

namespace tare::onnx {

Dims Window::source(const Dims& position, const Dims& element) const {
  Dims source;
  for (std::size_t axis = 0; axis < kernel.size(); ++axis) {
    source.push_back(position[axis] * strides[axis] + element[axis] * dilations[axis] - pads_before[axis]);
  }
  return source;
}

Integers read_list(Call& c, std::string_view name, std::size_t count, std::int64_t least) {
  Integers list = c.attribute<Integers>(name).value_or(Integers());
  if (list.empty()) list.assign(count, least);
  if (list.size() != count) invalid("attribute '{}' has {} entries, but needs {}", name, list.size(), count);
  for (const std::int64_t entry : list) {
    if (entry < least || entry > std::numeric_limits<std::int32_t>::max()) {
      invalid("attribute '{}' holds {}, which is out of range", name, entry);
    }
  }
  return list;
}

Window read_steps(Call& c, const Integers& kernel) {
  const std::size_t rank = kernel.size();
  Window window{kernel, read_list(c, "strides", rank, 1), read_list(c, "dilations", rank, 1)};
  const Integers pads = read_list(c, "pads", 2 * rank, 0);
  window.pads_before.assign(pads.begin(), pads.begin() + rank);
  window.pads_after.assign(pads.begin() + rank, pads.end());
  return window;
}

std::string_view read_auto_pad(Call& c) {
  return c.choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"});
}

Window read_window(Call& c, const Integers& kernel, const Dims& input, bool rounds_up) {
  Window window = read_steps(c, kernel);
  const std::string_view padding = read_auto_pad(c);
  for (std::size_t axis = 0; axis < kernel.size(); ++axis) {
    const std::int64_t stride = window.strides[axis];
    Dim& before = window.pads_before[axis];
    Dim& after = window.pads_after[axis];
    if (padding != "NOTSET") {
      const Dim covered = (ceil_div(input[axis], stride) - 1) * stride + window.reach(axis);
      const Dim total = padding == "VALID" ? 0 : max(covered - input[axis], 0);
      before = padding == "SAME_LOWER" ? ceil_div(total, 2) : floor_div(total, 2);
      after = total - before;
    }
    const Dim slack = input[axis] + before + after - window.reach(axis);
    // Rounding up never adds a window that starts in the padding at the end.
    window.output.push_back(rounds_up
                                ? min(ceil_div(slack, stride) + 1, ceil_div(input[axis] + before, stride))
                                : floor_div(slack, stride) + 1);
    if (window.output.back().highest() < 1) {
      invalid("a window of {} does not fit in an input of {}", shape_text(kernel), shape_text(input));
    }
  }
  return window;
}

Integers kernel_of(Call& c, const Dims& weights) {
  Integers kernel;
  for (const Dim& size : part(weights, 2)) {
    if (size.lowest() < 1) invalid("its window, {}, is empty", shape_text(part(weights, 2)));
    kernel.push_back(size.constant());
  }
  const Integers stated = c.attribute<Integers>("kernel_shape").value_or(kernel);
  if (stated != kernel)
    invalid("kernel_shape is {}, but the weights have {}", shape_text(stated), shape_text(kernel));
  return kernel;
}

ValueId convolve(Emitter& g, Call& c, ValueId x, ValueId weights) {
  c.require_rank(x, 3);
  c.require_rank(weights, g.rank(x), g.rank(x));
  const Window window = read_window(c, kernel_of(c, g.shape(weights)), part(g.shape(x), 2));
  return g.conv(
      x, weights,
      {c.positive("group", 1), window.strides, window.dilations, window.pads_before, window.pads_after});
}

ValueId add_bias(Emitter& g, Call& c, ValueId y, std::size_t k) {
  if (!c.has_input(k)) return y;
  const ValueId bias = c.input_of(k, g.type(y));
  c.require_shape(bias, {g.shape(y)[1]});
  return g.compute(g.type(y), g.shape(y), [&](const At& at) {
    const Expr sum = at(y);
    return sum + at.load(bias, {at[1]});
  });
}

}  // namespace tare::onnx
