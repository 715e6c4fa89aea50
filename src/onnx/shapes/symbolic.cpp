#include "onnx/shapes/symbolic.h"

#include <cmath>

#include "base/dim_table.h"
#include "ir/core/indexing.h"

namespace tare::onnx {
namespace {

using ir::Op;
using ir::Scalar;
using Maybe = std::optional<Symbolic>;
using Load = std::function<Maybe(ir::ValueId, std::int64_t)>;

constexpr std::int64_t kMaxPositions = 64;
// Keeps a hostile chain of products from growing without bound.
constexpr std::size_t kMaxTerms = 64;
// Below this a float holds every numerator exactly, and rounding a quotient never reaches the next integer.
constexpr std::int64_t kExactInFloat = 1 << 24;

bool lies_within(const Dim& value, std::int64_t bound) {
  return value.lowest() > -bound && value.highest() < bound;
}

std::optional<Ratio> to_ratio(const Symbolic& value, DataType type) {
  if (const Ratio* ratio = std::get_if<Ratio>(&value)) return *ratio;
  if (std::holds_alternative<RealSize>(value)) return std::nullopt;
  if (!is_float(type)) return Ratio{to_dim(value)};
  constexpr std::int64_t kFinestFraction = 256;
  for (std::int64_t denominator = 1; denominator <= kFinestFraction; denominator *= 2) {
    const double numerator = std::get<Scalar>(value).real * static_cast<double>(denominator);
    if (numerator == std::floor(numerator) && std::abs(numerator) < kExactInFloat) {
      return Ratio{static_cast<std::int64_t>(numerator), denominator};
    }
  }
  return std::nullopt;
}

Maybe from_ratio(const std::optional<Ratio>& ratio, DataType type) {
  if (!ratio || type == DataType::UInt64 || ratio->numerator.terms().size() > kMaxTerms) return std::nullopt;
  if (is_float(type) && !lies_within(ratio->numerator, kExactInFloat)) return std::nullopt;
  if (!ratio->numerator.is_constant()) return *ratio;
  if (!is_float(type)) return Scalar{.integer = ratio->numerator.constant()};
  const double real =
      static_cast<double>(ratio->numerator.constant()) / static_cast<double>(ratio->denominator);
  return ir::convert({.real = real}, DataType::Float64, type);
}

// Any other fraction was rounded, which only Floor and Ceil forgive.
bool is_exact(const Ratio& ratio) { return (ratio.denominator & (ratio.denominator - 1)) == 0; }

std::optional<RealSize> to_real(const Symbolic& value, DataType type) {
  if (const auto* real = std::get_if<RealSize>(&value)) return *real;
  if (const auto* scalar = std::get_if<Scalar>(&value))
    return rounded_to(DataType::Float64, RealSize::of(scalar->real));
  const auto& [numerator, denominator] = std::get<Ratio>(value);
  return onnx::apply(Op::Div, type, RealSize::of(numerator), RealSize::of(Dim(denominator)));
}

Maybe apply_to_reals(Op op, DataType type, const Symbolic& a, const Symbolic& b) {
  const auto x = to_real(a, type), y = to_real(b, type);
  if (!x || !y) return std::nullopt;
  if (!ir::is_comparison(op)) return onnx::apply(op, type, *x, *y);
  if (op == Op::Less) return from_ratio(Ratio{is_less(*x, *y)}, DataType::Bool);
  const Dim at_most = 1 - is_less(*y, *x);
  return from_ratio(Ratio{op == Op::Equal ? min(at_most, 1 - is_less(*x, *y)) : at_most}, DataType::Bool);
}

Dim truncated_quotient(const Dim& a, const Dim& b) {
  if (always_at_most(0, a)) return floor_div(a, b);
  return floor_div(max(a, 0), b) - floor_div(max(-a, 0), b);
}

std::optional<Ratio> apply_to_integers(Op op, DataType type, const Dim& a, const Dim& b) {
  const bool is_bool = type == DataType::Bool;
  switch (op) {
    case Op::Neg: return Ratio{-a};
    case Op::Abs: return Ratio{max(a, -a)};
    case Op::Add: return Ratio{a + b};
    case Op::Sub: return Ratio{a - b};
    case Op::Mul: return Ratio{a * b};
    case Op::Min: return Ratio{min(a, b)};
    case Op::Max: return Ratio{max(a, b)};
    case Op::Less: return Ratio{is_less(a, b)};
    case Op::LessEqual: return Ratio{1 - is_less(b, a)};
    case Op::Equal: return Ratio{is_equal(a, b)};
    case Op::Div:
    case Op::Rem: {
      if (is_float(type) || b.lowest() <= 0) return std::nullopt;
      if (op == Op::Div) return Ratio{truncated_quotient(a, b)};
      return Ratio{always_at_most(0, a) ? floor_mod(a, b) : a - truncated_quotient(a, b) * b};
    }
    case Op::Not: return Ratio{is_bool ? 1 - a : -1 - a};
    case Op::And: return is_bool ? std::optional(Ratio{min(a, b)}) : std::nullopt;
    case Op::Or: return is_bool ? std::optional(Ratio{max(a, b)}) : std::nullopt;
    case Op::Xor: return is_bool ? std::optional(Ratio{max(a, b) - min(a, b)}) : std::nullopt;
    default: return std::nullopt;
  }
}

std::optional<Ratio> apply_to_ratios(Op op, DataType type, const Ratio& a, const Ratio& b) {
  if (op == Op::Floor) return Ratio{floor_div(a.numerator, a.denominator)};
  if (op == Op::Ceil) return Ratio{ceil_div(a.numerator, a.denominator)};
  if (!is_exact(a) || !is_exact(b)) return std::nullopt;
  if (op == Op::Mul) return Ratio{a.numerator * b.numerator, checked_mul(a.denominator, b.denominator)};
  if (op == Op::Div && is_float(type) && b.numerator.is_constant() && b.numerator.constant() > 0) {
    return Ratio{a.numerator * b.denominator, checked_mul(a.denominator, b.numerator.constant())};
  }
  const std::int64_t common = std::max(a.denominator, b.denominator);
  auto result = apply_to_integers(op, type, a.numerator * (common / a.denominator),
                                  b.numerator * (common / b.denominator));
  if (result && !ir::is_comparison(op)) result->denominator = common;
  return result;
}

Maybe apply(Op op, DataType type, const Symbolic& a, const Symbolic& b) {
  if (a.index() == 0 && b.index() == 0) return ir::apply(op, type, std::get<Scalar>(a), std::get<Scalar>(b));
  const auto left = to_ratio(a, type), right = to_ratio(b, type);
  const DataType result = ir::is_comparison(op) ? DataType::Bool : type;
  Maybe exact = left && right ? from_ratio(apply_to_ratios(op, type, *left, *right), result) : std::nullopt;
  return exact || !is_float(type) ? exact : apply_to_reals(op, type, a, b);
}

Maybe convert(const Symbolic& value, DataType from, DataType to) {
  if (const Scalar* scalar = std::get_if<Scalar>(&value)) return ir::convert(*scalar, from, to);
  if (const Ratio* ratio = std::get_if<Ratio>(&value); is_float(to)) {
    if (Maybe exact = ratio != nullptr && is_exact(*ratio) ? from_ratio(*ratio, to) : std::nullopt)
      return exact;
    const auto real = to_real(value, is_float(from) ? from : DataType::Float64);
    return real ? rounded_to(to, *real) : std::nullopt;
  }
  if (const auto* real = std::get_if<RealSize>(&value)) {
    const std::optional<Dim> whole = to == DataType::Bool ? std::nullopt : truncated(*real);
    return whole ? from_ratio(Ratio{*whole}, to) : std::nullopt;
  }
  const auto& [numerator, denominator] = std::get<Ratio>(value);
  if (to == DataType::Bool) return from_ratio(Ratio{1 - is_equal(numerator, 0)}, to);
  return from_ratio(Ratio{truncated_quotient(numerator, denominator)}, to);
}

// Unset unless storing leaves the value as it is.
Maybe narrow(const Symbolic& value, DataType stored) {
  if (const Scalar* scalar = std::get_if<Scalar>(&value)) return ir::narrow(*scalar, stored);
  if (compute_type(stored) == stored) return value;
  if (!is_integer(stored)) return std::nullopt;
  const Dim& integer = std::get<Ratio>(value).numerator;
  const auto fits = [&](std::int64_t bound) {
    return ir::narrow({.integer = bound}, stored).integer == bound;
  };
  return fits(integer.lowest()) && fits(integer.highest()) ? Maybe(value) : std::nullopt;
}

Maybe select(DataType type, const Maybe& condition, const Maybe& yes, const Maybe& no) {
  if (!condition) return std::nullopt;
  const Dim chosen = to_dim(*condition);
  if (chosen.is_constant()) return chosen.constant() != 0 ? yes : no;
  if (!yes || !no || is_float(type)) return std::nullopt;
  return from_ratio(Ratio{either(chosen, to_dim(*yes), to_dim(*no))}, type);
}

// Runs a body at one position. A reduction passes its operand on, for the caller to combine.
class Interpreter {
 public:
  Interpreter(const ir::Body& body, const Dims& position, const Load& load)
      : body_(body), position_(position), load_(load) {
    for (const ir::Instr& instr : body.code) results_.push_back(run(instr));
  }

  // Unset unless every check is seen to hold, since the result takes the node's place.
  Maybe operator[](ir::Ref ref) const {
    for (std::size_t each = 0; each < results_.size(); ++each) {
      if (body_.code[each].op == Op::Check && !results_[each]) return std::nullopt;
    }
    return results_[ref];
  }

  // The element that an instruction only passes on.
  std::optional<Element> source_of(ir::Ref ref) const {
    const ir::Instr& instr = body_.code[ref];
    if (instr.op == Op::Select && results_[instr.args[0]] && to_dim(*results_[instr.args[0]]).is_constant())
      return source_of(instr.args[to_dim(*results_[instr.args[0]]) != 0 ? 1 : 2]);
    const std::optional<Dim> index = instr.op == Op::Load ? locate(instr.index) : std::nullopt;
    return index && index->is_constant() ? std::optional(Element{instr.source, index->constant()})
                                         : std::nullopt;
  }

 private:
  std::optional<Dim> locate(const Dim& index) const {
    Dim located = index.substitute([&](const Atom& atom) -> std::optional<Dim> {
      if (atom.kind != Atom::Kind::Variable) return std::nullopt;
      if (atom.id < ir::kFirstComputed) return position_[atom.id];
      const Maybe& computed = results_[atom.id - ir::kFirstComputed];
      return computed ? std::optional(to_dim(*computed)) : std::nullopt;
    });
    return located.has_variables() ? std::nullopt : std::optional(located);
  }

  static Maybe check(const Maybe& value, const Maybe& low, const Maybe& high) {
    const bool holds = value && low && high && always_at_most(to_dim(*low), to_dim(*value)) &&
                       always_at_most(to_dim(*value), to_dim(*high));
    return holds ? Maybe(Scalar{.integer = 1}) : std::nullopt;
  }

  Maybe run(const ir::Instr& instr) const {
    if (instr.op == Op::Constant) return instr.constant;
    if (instr.op == Op::Index || instr.op == Op::Load) {
      const std::optional<Dim> index = locate(instr.index);
      if (index && instr.op == Op::Index) return from_ratio(Ratio{*index}, DataType::Int64);
      return index && index->is_constant() ? load_(instr.source, index->constant()) : std::nullopt;
    }
    const auto [first, second, third] = instr.args;
    if (instr.op == Op::Select) return select(instr.type, results_[first], results_[second], results_[third]);
    if (instr.op == Op::Check) return check(results_[first], results_[second], results_[third]);
    const Maybe& a = results_[first];
    const Maybe& b = ir::arity(instr.op) == 2 ? results_[second] : a;
    if (!a || !b) return std::nullopt;
    if (ir::is_reduction(instr.op)) return a;
    const DataType type = body_.code[first].type;
    switch (instr.op) {
      case Op::AsIndex: return from_ratio(Ratio{min(max(to_dim(*a), 0), instr.index - 1)}, DataType::Int64);
      case Op::Convert: return convert(*a, type, instr.type);
      case Op::Narrow: return instr.quantizes() ? std::nullopt : narrow(*a, instr.narrow);
      default: return apply(instr.op, type, *a, *b);
    }
  }

  const ir::Body& body_;
  const Dims& position_;
  const Load& load_;
  std::vector<Maybe> results_;
};

}  // namespace

Dim to_dim(const Symbolic& value) {
  const Scalar* scalar = std::get_if<Scalar>(&value);
  return scalar != nullptr ? scalar->integer : std::get<Ratio>(value).numerator;
}

std::optional<std::vector<Symbolic>> evaluate_symbolically(
    const ir::Graph& graph, const ir::Node& node,
    const std::function<Symbolic(ir::ValueId, std::int64_t)>& load) try {
  const Dim positions = product(node.axes);
  if (!node.views().empty() || !positions.is_constant() || positions.constant() > kMaxPositions)
    return std::nullopt;
  const ir::Store& store = node.body.stores.front();
  const ir::Instr& stored = node.body.code[store.value];
  for (const ir::Instr& instr : node.body.code) {
    if (ir::is_reduction(instr.op) && &instr != &stored) return std::nullopt;
  }

  std::vector<Maybe> elements(graph[store.target].count().constant());
  for (std::int64_t flat = 0; flat < positions.constant(); ++flat) {
    const Dims position = ir::unflatten(flat, node.axes);
    const Maybe value = Interpreter(node.body, position, load)[store.value];
    Maybe& element = elements.at(ir::at_position(store.offset, position).constant());
    element = element && value ? apply(ir::combiner_of(stored.op), stored.type, *element, *value) : value;
    if (!element) return std::nullopt;
  }
  std::vector<Symbolic> results;
  for (const Maybe& element : elements) {
    const Maybe narrowed = narrow(*element, graph[store.target].type);
    if (!narrowed) return std::nullopt;
    results.push_back(*narrowed);
  }
  return results;
} catch (const Error& error) {
  // Arithmetic that overflows a Dim, on sentinels such as INT64_MAX, is left to the device.
  if (error.code() != ErrorCode::LimitExceeded) throw;
  return std::nullopt;
}

std::variant<std::monostate, Symbolic, Element> trace_element(const ir::Graph& graph, const ir::Node& node,
                                                              std::int64_t offset, const Load& load) try {
  const Dim positions = product(node.axes);
  if (!positions.is_constant() || positions.constant() > kMaxPositions) return {};
  const ir::Store& store = node.body.stores.front();
  const DataType type = graph[store.target].type;
  const Dims position = ir::unflatten(offset, node.axes);
  const Interpreter results(node.body, position, load);
  if (const Maybe value = results[store.value] ? narrow(*results[store.value], type) : std::nullopt)
    return *value;
  const std::optional<Element> source = results.source_of(store.value);
  if (source && (graph[source->value].type == type || compute_type(type) == type)) return *source;
  return {};
} catch (const Error& error) {
  if (error.code() != ErrorCode::LimitExceeded) throw;
  return {};
}

}  // namespace tare::onnx
