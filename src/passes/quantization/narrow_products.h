#pragma once

#include "ir/core/graph_builder.h"
#include "passes/passes.h"
#include "passes/quantization/lazy_constants.h"

namespace tare::passes {

// An operand of a product that is known to be dequantised codes. The parameters are over the view's axes.
struct CodedView {
  ir::View codes;
  ir::Parameter scale, zero;
};

// Has a Matmul or a Conv with no epilogue multiply the codes themselves, as far as it can. The scales and
// zero points become its epilogue, and the nodes that this needs are added to the builder's graph.
void narrow_product(ir::GraphBuilder& builder, LazyConstants& constants, const NarrowProducts& target,
                    ir::Node& node, const std::optional<CodedView>& a, const std::optional<CodedView>& b);

// The same codes, 128 higher or lower: Int8 for UInt8, and the other way round.
ir::ValueId with_other_sign(ir::GraphBuilder& builder, ir::ValueId codes);
inline DataType other_sign(DataType type) {
  return type == DataType::Int8 ? DataType::UInt8 : DataType::Int8;
}
inline int shift_to_other_sign(DataType type) { return type == DataType::Int8 ? 128 : -128; }

}  // namespace tare::passes
