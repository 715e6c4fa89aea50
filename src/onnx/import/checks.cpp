#include "onnx/import/checks.h"

namespace tare::onnx {

Expr check_range(const CheckSite& site, Expr value, const Dim& low, const Dim& high) {
  ir::BodyBuilder& body = value.body();
  const ir::Ref wide = value.to(DataType::Int64).ref(), least = body.index(low), most = body.index(high);
  return {body, body.check(wide, least, most, std::make_shared<CheckSite>(site))};
}

Expr check_range(const Call& c, std::string subject, Expr value, const Dim& low, const Dim& high) {
  return check_range({CheckKind::Range, c.place(), std::move(subject)}, value, low, high);
}

void check_elements(Emitter& g, const Call& c, const std::string& subject, ValueId values, const Dim& low,
                    const Dim& high) {
  g.check(g.shape(values), [&](ir::BodyBuilder& body, const Dims& position) {
    return check_range(c, subject, At(body, position)(values), low, high).ref();
  });
}

Expr checked_divisor(const Call& c, Expr divisor) {
  if (is_integer(divisor.type()))
    check_range({CheckKind::Divisor, c.place()}, divisor.to(DataType::Bool), 1, 1);
  return divisor;
}

CheckedIndex checked_index(const Call& c, CheckKind kind, Expr index, const Dim& extent) {
  const Expr from_start = index.to(DataType::Int64);
  const Expr size(index.body(), index.body().index(extent));
  const Expr from_end = from_start + size;
  const Dim place = select(from_start < 0, from_end, from_start).as_index(extent);
  return {place, check_range({kind, c.place(), "the index"}, from_start, -extent, extent - 1)};
}

}  // namespace tare::onnx
