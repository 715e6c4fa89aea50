#pragma once

#include "ir/core/graph_builder.h"

namespace tare::onnx {

// As ir::read_size(), but a count that is computed just as an earlier one was gets that one's size. So
// boxes[mask] and scores[mask] have one length, though each has a NonZero of its own.
Dim read_shared_size(ir::GraphBuilder& builder, ir::ValueId count, const Dim& bound);

}  // namespace tare::onnx
