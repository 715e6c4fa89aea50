// With zero points y and z, the sum of (a - y)(b - z) is that of ab, less y times the sum of b, less z times
// the sum of (a - y). These give the last two sums as Float32, which holds them exactly, over the product's
// axes. Both leave out a window's taps in the padding, where kernels put a code of 0 and the model a zero
// point.
#pragma once

#include "ir/core/graph_builder.h"
#include "ir/core/quantization.h"

namespace tare::passes {

ir::Parameter sum_second_operand(ir::GraphBuilder& builder, const ir::Node& product);

// `zero` gives y, at a position of the product.
using ZeroPoint = std::function<ir::Ref(ir::BodyBuilder& body, const Dims& position)>;
ir::Parameter sum_first_operand(ir::GraphBuilder& builder, const ir::Node& product, const ZeroPoint& zero);

}  // namespace tare::passes
