// What the quantised operators share.
#pragma once

#include "onnx/import/call.h"

namespace tare::onnx {

// The scale and the zero point each have one element, or one for each index of `axis`, or one for each
// `block` of those.
struct Quantization {
  ValueId scale = ir::kNoValue, zero = ir::kNoValue;
  std::int64_t axis = 1, block = 0;
};

// From inputs k and k + 1.
Quantization read_quantization(Call& c, std::size_t k, std::int64_t axis = 1);

ValueId quantize(Emitter& g, Call& c, ValueId x, const Quantization& how, DataType type,
                 bool saturates = true);
// To the type of the zero point, input k + 1, or else to `fallback`.
ValueId quantize_by_inputs(Emitter& g, Call& c, ValueId x, std::size_t k, DataType fallback);

ValueId dequantize(Emitter& g, Call& c, ValueId codes, const Quantization& how,
                   DataType type = DataType::Float32);
// Input k, by the two after it.
ValueId dequantize_input(Emitter& g, Call& c, std::size_t k, std::int64_t axis = 1);

// The codes less their zero point, as Int32.
ValueId centered(Emitter& g, Call& c, ValueId codes, std::optional<ValueId> zero, std::int64_t axis);

// An Int32 bias in the units of a product's sums, as Float32. Its last axis runs over the columns.
ValueId dequantize_bias(Emitter& g, Call& c, ValueId bias, ValueId first_scale, ValueId second_scale);

}  // namespace tare::onnx
