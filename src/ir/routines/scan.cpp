#include "ir/routines/scan.h"

namespace tare::ir {

std::string Scan::text() const { return fmt::format("scan {}", name_of(combiner)); }

std::vector<Bytes> Scan::evaluate(const RoutineCall& call) const {
  const DataType type = call.operand_type(0);
  const std::size_t size = size_of(type);
  std::vector<std::byte> result(call.operands[0].size());
  Scalar total;
  for (std::int64_t at = 0; at < call.axes[0] * call.axes[1]; ++at) {
    const Scalar element = call.element(0, at);
    total = at % call.axes[1] == 0 ? element : apply(combiner, type, total, element);
    write_scalar(&result[at * size], type, total);
  }
  return {Bytes(std::move(result))};
}

ValueId scan(GraphBuilder& builder, Op combiner, ValueId value) {
  const DataType type = builder.type(value);
  const Dims shape = builder.shape(value);
  ensure(is_routine_type(type) && !shape.empty(), "a scan is given rows of a compute type");
  const Dim rows = product(std::span(shape).first(shape.size() - 1));
  const Dim& length = shape.back();
  if (rows == 0 || length.highest() <= 1) return value;
  if (length.highest() <= Scan::kLongestRow)
    return builder.invoke(std::make_shared<Scan>(combiner), {rows, length}, {value}, {{type, shape}})[0];

  // Tiles are scanned alone, and then each takes in the total of those before it. Nothing reads what the last
  // one makes of its padding.
  const std::int64_t tile = ceil_div(length.highest(), ceil_div(length.highest(), Scan::kLongestRow));
  const Dim tiles = ceil_div(length, tile);
  const ValueId padded = builder.map(type, {rows, tiles, tile}, [&](BodyBuilder& body, const Dims& at) {
    return body.load_flat(value, at[0] * length + min(at[1] * tile + at[2], max(length - 1, 0)));
  });
  const ValueId within = scan(builder, combiner, padded);
  const ValueId totals = builder.map(type, {rows, tiles}, [&](BodyBuilder& body, const Dims& at) {
    return body.load(within, Dims{at[0], at[1], tile - 1});
  });
  const ValueId across = scan(builder, combiner, totals);
  builder.graph().values[across].is_pinned = true;  // it is part of a sum
  const ValueId whole = builder.map(type, {rows, length}, [&](BodyBuilder& body, const Dims& at) {
    const Ref own = body.load_flat(within, at[0] * tiles * tile + at[1]);
    const Ref before = body.load(across, Dims{at[0], max(floor_div(at[1], tile) - 1, 0)});
    const Ref combined = body.apply(combiner, before, own);
    return body.select(body.index_less(at[1], tile), own, combined);
  });
  return builder.reshape(whole, shape);
}

}  // namespace tare::ir
