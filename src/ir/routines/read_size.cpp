#include "ir/routines/read_size.h"

#include <algorithm>

namespace tare::ir {

std::string ReadSize::text() const { return fmt::format("read s{}", symbol); }

std::vector<Bytes> ReadSize::evaluate(const RoutineCall& call) const {
  const std::int64_t size = read_scalar(call.operands[0].data(), DataType::Int64).integer;
  ensure(size >= 0 && size <= call.graph.symbols[symbol].max, "a size lies within its bound");
  call.symbols.at(symbol) = size;
  return {};
}

Dim read_size(GraphBuilder& builder, ValueId count, const Dim& bound, std::int64_t usual) {
  if (bound.highest() <= 0) return 0;
  Dim size = builder.add_symbol({.name = builder.graph()[count].name,
                                 .min = 0,
                                 .opt = std::max<std::int64_t>(1, std::min(usual, bound.typical())),
                                 .max = bound.highest(),
                                 .is_internal = true});
  read_size_again(builder, count, size);
  return size;
}

void read_size_again(GraphBuilder& builder, ValueId count, const Dim& size) {
  ensure(builder.graph()[count].count() == 1, "a size is one number");
  const ValueId operand = builder.map(DataType::Int64, {}, [&](BodyBuilder& body, const Dims&) {
    return body.convert(body.load_flat(count, 0), DataType::Int64);
  });
  builder.invoke(std::make_shared<ReadSize>(size.as_atom()->id), {}, {operand}, {});
}

}  // namespace tare::ir
