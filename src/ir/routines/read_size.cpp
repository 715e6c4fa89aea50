#include "ir/routines/read_size.h"

#include <algorithm>

namespace tare::ir {

std::string ReadSize::text() const { return "read " + symbol.text(); }

std::vector<Bytes> ReadSize::evaluate(const RoutineCall& call) const {
  const std::int64_t size = read_scalar(call.operands[0].data(), DataType::Int64).integer;
  enforce(SizeRule::AtLeast, size, symbol.lowest() - offset, node);
  enforce(rule, size, symbol.highest() - offset, node);
  call.symbols.at(symbol.as_atom()->id) = size + offset;
  return {};
}

Dim read_element(GraphBuilder& builder, ValueId value, std::int64_t offset, const ReadLimits& limits) {
  const auto read = std::make_shared<ReadSize>();
  read->offset = std::max<std::int64_t>(-limits.low, 0);
  read->rule = limits.rule;
  read->node = builder.origin();
  Atom symbol = *builder
                     .add_symbol({.name = builder.origin(),
                                  .min = limits.low + read->offset,
                                  .opt = std::clamp(limits.usual, limits.low, limits.high) + read->offset,
                                  .max = limits.high + read->offset,
                                  .is_internal = true})
                     .as_atom();
  symbol.group = limits.group;
  symbol.group_highest = limits.high;
  read->symbol = Dim::of(std::move(symbol));
  const ValueId operand = builder.map(DataType::Int64, {}, [&](BodyBuilder& body, const Dims&) {
    return body.convert(body.load_flat(value, offset), DataType::Int64);
  });
  builder.invoke(read, {}, {operand}, {});
  return read->symbol - read->offset;
}

Dim read_size(GraphBuilder& builder, ValueId count, const Dim& bound, std::int64_t usual) {
  ensure(builder.graph()[count].count() == 1, "a size is one number");
  if (bound.highest() <= 0) return 0;
  return read_element(
      builder, count, 0,
      {.high = bound.highest(), .usual = std::max<std::int64_t>(1, std::min(usual, bound.typical()))});
}

}  // namespace tare::ir
