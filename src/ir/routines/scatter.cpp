#include "ir/routines/scatter.h"

#include "ir/routines/sort.h"

namespace tare::ir {

std::string Scatter::text() const {
  return combiner ? fmt::format("scatter {}", name_of(*combiner)) : "scatter";
}

std::vector<Bytes> Scatter::evaluate(const RoutineCall& call) const {
  const DataType type = call.operand_type(0);
  const std::int64_t width = call.axes[1];
  std::vector<std::byte> result(call.operands[0].span().begin(), call.operands[0].span().end());
  for (std::int64_t update = 0; update < call.axes[2]; ++update) {
    const std::int64_t slot = call.element(1, update).integer;
    if (slot < 0 || slot >= call.axes[0]) continue;
    for (std::int64_t column = 0; column < width; ++column) {
      std::byte* element = &result[(slot * width + column) * size_of(type)];
      const Scalar fresh = call.element(2, update * width + column);
      write_scalar(element, type,
                   combiner ? apply(*combiner, type, read_scalar(element, type), fresh) : fresh);
    }
  }
  return {Bytes(std::move(result))};
}

ValueId scatter(GraphBuilder& builder, std::optional<Op> combiner, ValueId data, std::size_t slot_axes,
                ValueId targets, ValueId updates) {
  const DataType type = builder.type(data);
  const Dims shape = builder.shape(data);
  const Dim slots = product(std::span(shape).first(slot_axes));
  const Dim width = product(std::span(shape).subspan(slot_axes)), count = builder.graph()[targets].count();
  ensure(is_routine_type(type) && builder.type(updates) == type && builder.type(targets) == DataType::Int64 &&
             builder.graph()[updates].count() == count * width,
         "a scatter's operands fit each other");
  if (slots == 0 || width == 0 || count == 0) return data;
  require_sortable(count);
  return builder.invoke(std::make_shared<Scatter>(combiner), {slots, width, count}, {data, targets, updates},
                        {{type, shape}})[0];
}

}  // namespace tare::ir
