#include "ir/core/quantization.h"

#include <algorithm>
#include <limits>

#include "base/float8.h"
#include "ir/core/indexing.h"

namespace tare::ir {
namespace {

// Reads a Map's body from its stored value down to its load.
class ConversionMatcher {
 public:
  ConversionMatcher(const Graph& graph, const Node& node)
      : graph_(graph), node_(node), current_(&node.body.code[node.body.stores[0].value]) {}

  bool skip(Op op) {
    if (current_->op != op) return false;
    current_ = &node_.body.code[current_->args[0]];
    return true;
  }

  // The builder leaves out an operation with its identity.
  bool take(Op op, Parameter& parameter) {
    if (current_->op != op) return true;
    const Instr* operand = &node_.body.code[current_->args[1]];
    if (operand->op == Op::Convert) operand = &node_.body.code[operand->args[0]];
    if (operand->op == Op::Constant) {
      parameter = {convert(operand->constant, operand->type, DataType::Float64).real};
    } else if (operand->op == Op::Load && operand->dependencies().empty()) {
      parameter = {.source = operand->source, .index = operand->index};
    } else {
      return false;
    }
    return skip(op);
  }

  bool take_load(ValueId& source) const {
    source = current_->source;
    return current_->op == Op::Load && current_->index == dense_offset(node_.axes) &&
           graph_[source].count() == product(node_.axes);
  }

  const Instr& current() const { return *current_; }

 private:
  const Graph& graph_;
  const Node& node_;
  const Instr* current_;
};

bool is_dense_map(const Node& node) {
  return node.as<Map>() != nullptr && node.body.stores.size() == 1 &&
         node.body.stores[0].offset == dense_offset(node.axes);
}

bool is_peak(const Body& body, Ref reduction) {
  const Instr& instr = body.code[reduction];
  const auto is_zero = [&](Ref ref) {
    return body.code[ref].op == Op::Constant && body.code[ref].constant.real == 0;
  };
  const auto spares_sign = [&](const Instr& user) {
    return std::ranges::count(user.dependencies(), reduction) == 0 ||
           (user.op == combiner_of(instr.op) && std::ranges::any_of(user.operands(), is_zero));
  };
  return (instr.op == Op::ReduceMax || instr.op == Op::ReduceMin) && instr.type == DataType::Float32 &&
         rounds_of(body)[reduction] == 1 && std::ranges::all_of(body.code, spares_sign) &&
         std::ranges::count(body.stores, reduction, &Store::value) == 0;
}

}  // namespace

Ref round_to_float8(BodyBuilder& body, Ref x, DataType type, bool saturates) {
  const auto number = [&](double value) { return body.number(DataType::Float32, value); };
  const Float8Format format = format_of(type);
  const float largest = largest_float8(type);
  if (saturates && format.has_infinity) {
    x = body.apply(Op::Max, x, number(-largest));
    x = body.apply(Op::Min, x, number(largest));
  } else if (!saturates && !format.has_infinity) {
    const float halfway = largest + (largest - float8_to_float(format.largest - 1, type)) / 2;
    const Ref size = body.apply(Op::Abs, x);
    const Ref fits = body.apply(format.largest % 2 == 0 ? Op::LessEqual : Op::Less, size, number(halfway));
    x = body.select(fits, x, number(std::numeric_limits<double>::quiet_NaN()));
  }
  return body.narrow(x, type);
}

Ref quantize(BodyBuilder& body, Ref x, Ref scale, Ref zero, DataType type, bool saturates) {
  Ref steps = body.apply(Op::Div, x, scale);
  if (is_float(type)) return round_to_float8(body, body.apply(Op::Add, steps, zero), type, saturates);
  // Ties go to even before the zero point is added.
  if (body[zero].op != Op::Constant || body[zero].constant.real != 0)
    steps = body.apply(Op::Add, body.apply(Op::Round, steps), zero);
  return body.convert(body.narrow(steps, type), type);
}

Ref dequantize(BodyBuilder& body, Ref code, Ref scale, Ref zero) {
  return body.apply(Op::Mul, body.apply(Op::Sub, body.convert(code, DataType::Float32), zero), scale);
}

Parameter Parameter::at(std::span<const Dim> position) const {
  return {number, source, at_position(index, position)};
}

Ref Parameter::load(BodyBuilder& body, DataType type) const {
  return source == kNoValue ? body.number(type, number) : body.convert(body.load_flat(source, index), type);
}

std::optional<Conversion> as_quantization(const Graph& graph, const Node& node) {
  if (!is_dense_map(node)) return std::nullopt;
  const DataType type = graph[node.body.stores[0].target].type;
  ConversionMatcher matcher(graph, node);
  Conversion conversion;
  matcher.skip(Op::Convert);
  if (!is_narrow(type) || !matcher.current().quantizes() || matcher.current().narrow != type)
    return std::nullopt;
  matcher.skip(Op::Narrow);
  if (!matcher.take(Op::Add, conversion.zero)) return std::nullopt;
  // Any other order of rounding and adding is not a quantisation's.
  if (matcher.skip(Op::Round) != (is_integer(type) && !conversion.zero.is(0))) return std::nullopt;
  const bool matches = matcher.take(Op::Div, conversion.scale) && matcher.take_load(conversion.source);
  return matches ? std::optional(conversion) : std::nullopt;
}

std::optional<Conversion> as_dequantization(const Graph& graph, const Node& node) {
  if (!is_dense_map(node)) return std::nullopt;
  const DataType type = graph[node.body.stores[0].target].type;
  const bool is_real = compute_type(type) == DataType::Float32 && !is_narrow(type);
  if (!is_real && type != DataType::Int32) return std::nullopt;
  ConversionMatcher matcher(graph, node);
  Conversion conversion;
  if ((is_real && !matcher.take(Op::Mul, conversion.scale)) || !matcher.take(Op::Sub, conversion.zero))
    return std::nullopt;
  if (is_real) matcher.skip(Op::Convert);
  if (!matcher.take_load(conversion.source)) return std::nullopt;
  const DataType codes = graph[conversion.source].type;
  if (!is_narrow(codes) || codes == DataType::Float8E8M0) return std::nullopt;
  // Products rely on a zero point that is a code too. Only weights in blocks can have others.
  const Parameter& zero = conversion.zero;
  const bool zero_is_code = zero.source != kNoValue
                                ? graph[zero.source].type == codes
                                : narrow({zero.number}, DataType::Float32, codes).real == zero.number;
  return zero_is_code || (is_real && graph[conversion.source].data) ? std::optional(conversion)
                                                                    : std::nullopt;
}

Body with_float_accesses(const Graph& graph, Body body) {
  for (Store& store : body.stores) {
    if (store.target == kNoValue) continue;
    const Instr& stored = body.code[store.value];
    const Instr& code = stored.op == Op::Convert ? body.code[stored.args[0]] : stored;
    if (code.quantizes() && code.narrow == graph[store.target].type) store.value = code.args[0];
  }
  for (Instr& instr : body.code) {
    if (instr.op != Op::Convert || instr.type != DataType::Float32) continue;
    const Instr& operand = body.code[instr.args[0]];
    const bool is_code = operand.op == Op::Load && is_narrow(graph[operand.source].type);
    if (!is_code && (operand.op != Op::Result || operand.type != DataType::Int64)) continue;
    instr = operand;
    instr.type = DataType::Float32;
  }
  remove_dead_code(body);
  return body;
}

bool finds_only_peaks(const Node& node) {
  if (node.as<Reduce>() == nullptr || product(node.kept_axes()) != 1 || has_checks(node.body) ||
      may_be_empty(node.axes))
    return false;
  for (Ref ref = 0; ref < node.body.code.size(); ++ref) {
    if (is_reduction(node.body.code[ref].op) && !is_peak(node.body, ref)) return false;
  }
  return true;
}

}  // namespace tare::ir
