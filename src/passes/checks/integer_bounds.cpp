#include "passes/checks/integer_bounds.h"

#include <algorithm>

#include "ir/routines/sort.h"

namespace tare::passes {
namespace {

using namespace ir;
using Limit = std::optional<Dim>;

// Within this, sums and products of two bounds cannot wrap. Heavier forms give way to numbers.
constexpr std::int64_t kWidestBound = std::int64_t{1} << 31;
constexpr std::int64_t kHeaviestBound = 16;
constexpr int kDeepestSearch = 64;

Limit manageable(const Limit& limit, bool upper) {
  if (!limit || limit->lowest() < -kWidestBound || limit->highest() > kWidestBound) return std::nullopt;
  return limit->weight() <= kHeaviestBound ? *limit : Dim(upper ? limit->highest() : limit->lowest());
}

IntegerBounds manageable(const IntegerBounds& bounds) {
  return {manageable(bounds.low, false), manageable(bounds.high, true)};
}

IntegerBounds bounds_of_type(DataType type) {
  if (type == DataType::Bool) return {0, 1};
  if (!is_integer(type) || size_of(type) == 8) return {};
  return manageable({lowest_of(type), highest_of(type)});
}

bool is_bounded(const IntegerBounds& bounds) { return bounds.low && bounds.high; }

// What is left of the bounds once the value is stored as `type`, which may wrap it.
IntegerBounds once_stored(const IntegerBounds& bounds, DataType type) {
  if (type == DataType::Int64) return bounds;
  IntegerBounds whole = bounds_of_type(type);
  const bool fits = is_bounded(bounds) && is_bounded(whole) && always_at_most(*whole.low, *bounds.low) &&
                    always_at_most(*bounds.high, *whole.high);
  return fits ? bounds : whole;
}

IntegerBounds bounds_of_constant(const Value& constant) {
  std::int64_t low = INT64_MAX, high = INT64_MIN;
  for (std::size_t at = 0; at < constant.data->size(); at += size_of(constant.type)) {
    const std::int64_t element = read_scalar(constant.data->data() + at, constant.type).integer;
    low = std::min(low, element);
    high = std::max(high, element);
  }
  return manageable({low, high});
}

using Pick = Dim (*)(const Dim&, const Dim&);

Limit of_both(Pick pick, const Limit& a, const Limit& b) {
  return a && b ? Limit(pick(*a, *b)) : std::nullopt;
}
Limit of_either(Pick pick, const Limit& a, const Limit& b) { return a && b ? pick(*a, *b) : a ? a : b; }

IntegerBounds bounds_of_arithmetic(Op op, const IntegerBounds& a, const IntegerBounds& b) {
  if (op == Op::Min) return {of_both(min, a.low, b.low), of_either(min, a.high, b.high)};
  if (op == Op::Max) return {of_either(max, a.low, b.low), of_both(max, a.high, b.high)};
  const bool divides_by_positive = is_bounded(b) && b.low->lowest() > 0;
  const bool is_natural = a.low && a.low->lowest() >= 0;
  if (op == Op::Rem && divides_by_positive) return {is_natural ? 0 : 1 - *b.high, *b.high - 1};
  if (!is_bounded(a) || !is_bounded(b)) return {};
  if (op == Op::Add) return {*a.low + *b.low, *a.high + *b.high};
  if (op == Op::Sub) return {*a.low - *b.high, *a.high - *b.low};
  if (op == Op::Mul && is_natural && b.low->lowest() >= 0) return {*a.low * *b.low, *a.high * *b.high};
  if (op == Op::Div && is_natural && divides_by_positive) return {0, floor_div(*a.high, *b.low)};
  return {};
}

}  // namespace

BoundsFinder::BoundsFinder(const Graph& graph) : graph_(graph), writers_(graph.values.size()) {
  for (const Node& node : graph.nodes) {
    for (const ValueId output : node.outputs()) writers_[output] = &node;
  }
}

IntegerBounds BoundsFinder::of_value(ValueId value, int depth) {
  if (const auto found = known_.find(value); found != known_.end()) return found->second;
  const Node* writer = depth < kDeepestSearch ? writers_[value] : nullptr;
  IntegerBounds bounds;
  if (graph_[value].data) {
    bounds = bounds_of_constant(graph_[value]);
  } else if (writer != nullptr && writer->routine<Sort>() != nullptr) {
    bounds = manageable({0, writer->axes[1] - 1});
  } else if (writer != nullptr && writer->is_map_or_reduce()) {
    const auto store = std::ranges::find(writer->body.stores, value, &Store::target);
    bounds = of_body(writer->body, depth + 1)[store->value];
  }
  return known_[value] = once_stored(bounds, graph_[value].type);
}

IntegerBounds BoundsFinder::of_instr(const Body& body, const Instr& instr,
                                     std::span<const IntegerBounds> earlier, int depth) {
  if (instr.type != DataType::Int64) return bounds_of_type(instr.type);
  const auto [a, b, c] = instr.args;
  switch (instr.op) {
    case Op::Constant: return {instr.constant.integer, instr.constant.integer};
    case Op::Index: return {bound(instr.index, false), bound(instr.index, true)};
    case Op::Load: return of_value(instr.source, depth);
    case Op::AsIndex: return {0, instr.index - 1};
    case Op::Convert: return earlier[a];
    case Op::Narrow: return once_stored(earlier[a], instr.narrow);
    case Op::ReduceMin:
    case Op::ReduceMax: return earlier[a];
    case Op::Select: {
      // As in a modulo, which adds its divisor only to a negative remainder.
      const Instr& test = body.code[a];
      if (test.op == Op::Less && earlier[test.args[0]].low && earlier[test.args[1]].high &&
          always_at_most(*earlier[test.args[1]].high, *earlier[test.args[0]].low))
        return earlier[c];
      return {of_both(min, earlier[b].low, earlier[c].low), of_both(max, earlier[b].high, earlier[c].high)};
    }
    default:
      return arity(instr.op) == 2 ? bounds_of_arithmetic(instr.op, earlier[a], earlier[b]) : IntegerBounds{};
  }
}

std::vector<IntegerBounds> BoundsFinder::of_body(const Body& body, int depth) {
  std::vector<IntegerBounds> bounds;
  bounds.reserve(body.code.size());
  for (const Instr& instr : body.code) bounds.push_back(manageable(of_instr(body, instr, bounds, depth)));
  return bounds;
}

}  // namespace tare::passes
