#include "onnx/operators/common/index_formula.h"

#include <algorithm>

#include "ir/core/indexing.h"

namespace tare::onnx {
namespace {

// Sums and products of two such numbers overflow nothing, and 32 bits hold each.
std::optional<Dim> if_moderate(const Dim& value) {
  constexpr std::int64_t kLargest = 1 << 30, kHeaviest = 32;
  return value.lowest() >= -kLargest && value.highest() <= kLargest && value.weight() <= kHeaviest
             ? std::optional(value)
             : std::nullopt;
}

// Writes element(number), for a number in [0, count), as a start and the strides of a few nested ranges.
std::optional<Dim> fit_ranges(const std::function<std::int64_t(std::int64_t)>& element, std::int64_t count,
                              const Dim& number) {
  constexpr int kMostRanges = 6;
  const std::int64_t start = element(0);
  std::optional<Dim> formula = if_moderate(start);
  for (std::int64_t inner = 1, ranges = 0; formula && inner < count; ++ranges) {
    if (ranges == kMostRanges || !if_moderate(element(inner))) return std::nullopt;
    const std::int64_t stride = element(inner) - start;
    std::int64_t length = 2;
    while (inner * length < count && element(inner * length) == start + stride * length) ++length;
    if (count % (inner * length) != 0) return std::nullopt;
    for (std::int64_t i = inner; i < inner * length; ++i) {
      if (element(i) != element(i % inner) + i / inner * stride) return std::nullopt;
    }
    formula = if_moderate(*formula + floor_mod(floor_div(number, inner), length) * stride);
    inner *= length;
  }
  return formula;
}

// Only the axes along which the offset moves need to fit, as all but the last do in a list of tuples.
std::optional<Dim> fit_table(const ir::Value& table, const Dim& offset) {
  const Dims position = ir::unflatten(offset, table.shape), strides = ir::dense_strides(table.shape);
  std::vector<std::pair<std::int64_t, std::int64_t>> moving;  // extents and strides, innermost first
  std::int64_t first = 0, count = 1;
  Dim number = 0;
  for (std::size_t axis = position.size(); axis-- > 0;) {
    if (position[axis].is_constant()) {
      first += (position[axis] * strides[axis]).constant();
      continue;
    }
    moving.emplace_back(table.shape[axis].constant(), strides[axis].constant());
    number += position[axis] * count;
    count *= moving.back().first;
  }
  const auto element = [&](std::int64_t rest) {
    std::int64_t place = first;
    for (const auto& [extent, stride] : moving) place += rest % extent * stride, rest /= extent;
    return ir::read_scalar(table.data->data() + place * size_of(table.type), table.type).integer;
  };
  return fit_ranges(element, count, number);
}

class Tracer {
 public:
  Tracer(const ir::Graph& graph, KnownValues& known) : graph_(graph), known_(known) {}

  std::optional<Dim> element(ValueId id, const Dim& offset) {
    const ir::Value& value = graph_[id];
    if ((!is_index_type(value.type) && value.type != DataType::Bool) || value.parameter || value.count() == 0)
      return std::nullopt;
    if (value.data) return fit_table(value, offset);
    const ir::Node* writer = known_.writer(id);
    if (writer == nullptr || writer->as<ir::Map>() == nullptr || has_checks(writer->body))
      return std::nullopt;
    return trace(writer->body, writer->body.stores[0].value, ir::unflatten(offset, writer->axes));
  }

 private:
  static bool is_index_type(DataType type) { return type == DataType::Int64 || type == DataType::Int32; }

  static std::optional<Dim> combine(Op op, const Dim& a, const Dim& b) {
    const bool divides = a.lowest() >= 0 && b.is_constant() && b.constant() > 0;
    switch (op) {
      case Op::Add: return a + b;
      case Op::Sub: return a - b;
      case Op::Mul: return a * b;
      case Op::Min: return min(a, b);
      case Op::Max: return max(a, b);
      case Op::Div: return divides ? std::optional(floor_div(a, b)) : std::nullopt;
      case Op::Rem: return divides ? std::optional(floor_mod(a, b)) : std::nullopt;
      case Op::Less:
        if (always_less(a, b)) return 1;
        return always_at_most(b, a) ? std::optional<Dim>(0) : std::nullopt;
      default: return std::nullopt;
    }
  }

  std::optional<Dim> trace(const ir::Body& body, ir::Ref ref, const Dims& position) {
    const ir::Instr& instr = body.code[ref];
    if (--steps_left_ < 0 || is_float(instr.type) || instr.dependencies().size() > instr.operands().size())
      return std::nullopt;
    if (instr.op == Op::Constant) return if_moderate(instr.constant.integer);
    if (instr.op == Op::Index) return if_moderate(ir::at_position(instr.index, position));
    if (instr.op == Op::Load) return element(instr.source, ir::at_position(instr.index, position));
    auto first = trace(body, instr.args[0], position);
    if (!first) return std::nullopt;
    if (instr.op == Op::Select)
      return first->is_constant() ? trace(body, instr.args[*first != 0 ? 1 : 2], position) : std::nullopt;
    if (instr.op == Op::Narrow && is_index_type(instr.narrow)) return first;
    const auto second = arity(instr.op) == 2 ? trace(body, instr.args[1], position) : std::nullopt;
    const auto result = second ? combine(instr.op, *first, *second) : std::nullopt;
    return result ? if_moderate(*result) : std::nullopt;
  }

  const ir::Graph& graph_;
  KnownValues& known_;
  int steps_left_ = 256;
};

}  // namespace

std::optional<Dim> proved_place(const Dim& index, const Dim& extent) {
  if (!always_less(index, extent) || !always_at_most(-extent, index)) return std::nullopt;
  if (index.highest() < 0) return index + extent;
  return always_at_most(0, index) ? std::optional(index) : std::nullopt;
}

std::optional<Dim> place_by_formula(Emitter& g, const Call& c, ValueId indices, const Dims& position,
                                    const Dim& extent) {
  const auto index = Tracer(g.graph(), c.known()).element(indices, ir::flatten(position, g.shape(indices)));
  return index ? proved_place(*index, extent) : std::nullopt;
}

}  // namespace tare::onnx
