#pragma once

#include "onnx/import/call.h"

namespace tare::onnx {

// A window that slides over spatial axes, as in convolutions and pools. Each member has one entry an axis.
struct Window {
  Integers kernel, strides, dilations;
  Dims pads_before, pads_after;
  Dims output;

  // From its first element to its last.
  Dim reach(std::size_t axis) const { return Dim(kernel[axis] - 1) * dilations[axis] + 1; }
  // Where it reads the input, for one output position and one of its elements.
  Dims source(const Dims& position, const Dims& element) const;
};

// An attribute with `count` entries, each in [least, 2^31); they default to `least`.
Integers read_list(Call& c, std::string_view name, std::size_t count, std::int64_t least);

// Reads strides, dilations and explicit pads. `output` is left empty.
Window read_steps(Call& c, const Integers& kernel);
std::string_view read_auto_pad(Call& c);
// Also reads auto_pad, and works out the output's sizes from the input's spatial ones.
Window read_window(Call& c, const Integers& kernel, const Dims& input, bool rounds_up = false);

// The spatial sizes of a convolution's weights, which kernel_shape must repeat if it is given.
Integers kernel_of(Call& c, const Dims& weights);
// The convolution that the node's attributes describe.
ValueId convolve(Emitter& g, Call& c, ValueId x, ValueId weights);
// Adds input k, if it is given, along the channels.
ValueId add_bias(Emitter& g, Call& c, ValueId y, std::size_t k);

}  // namespace tare::onnx
