#include "onnx/shapes/symbolic.h"

#include <cmath>

#include "ir/core/indexing.h"

namespace tare::onnx {
namespace {

using ir::Op;
using ir::Scalar;
using Maybe = std::optional<Symbolic>;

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

// 1 if a < b, else 0.
Dim less(const Dim& a, const Dim& b) {
  if (always_less(a, b)) return 1;
  return always_at_most(b, a) ? 0 : min(max(b - a, 0), 1);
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
    case Op::Less: return Ratio{less(a, b)};
    case Op::LessEqual: return Ratio{1 - less(b, a)};
    case Op::Equal: return Ratio{1 - less(a, b) - less(b, a)};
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
  // Any other fraction was rounded, which only Floor and Ceil forgive.
  const auto is_exact = [](const Ratio& ratio) { return (ratio.denominator & (ratio.denominator - 1)) == 0; };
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
  if (!left || !right) return std::nullopt;
  return from_ratio(apply_to_ratios(op, type, *left, *right), ir::is_comparison(op) ? DataType::Bool : type);
}

Maybe convert(const Symbolic& value, DataType from, DataType to) {
  if (const Scalar* scalar = std::get_if<Scalar>(&value)) return ir::convert(*scalar, from, to);
  const auto& [numerator, denominator] = std::get<Ratio>(value);
  if (to == DataType::Bool) return from_ratio(Ratio{less(0, numerator) + less(numerator, 0)}, to);
  if (is_float(to)) return from_ratio(Ratio{numerator, denominator}, to);
  return from_ratio(Ratio{truncated_quotient(numerator, denominator)}, to);
}

// Unset unless storing leaves the value as it is.
Maybe narrow(const Symbolic& value, DataType stored) {
  if (const Scalar* scalar = std::get_if<Scalar>(&value)) return ir::narrow(*scalar, stored);
  if (compute_type(stored) == stored) return value;
  const Dim& integer = std::get<Ratio>(value).numerator;
  const auto fits = [&](std::int64_t bound) {
    return ir::narrow({.integer = bound}, stored).integer == bound;
  };
  return is_integer(stored) && fits(integer.lowest()) && fits(integer.highest()) ? Maybe(value)
                                                                                 : std::nullopt;
}

Maybe select(DataType type, const Maybe& condition, const Maybe& yes, const Maybe& no) {
  if (!condition) return std::nullopt;
  const Dim chosen = to_dim(*condition);
  if (chosen.is_constant()) return chosen.constant() != 0 ? yes : no;
  if (!yes || !no || is_float(type)) return std::nullopt;
  return from_ratio(Ratio{to_dim(*no) + chosen * (to_dim(*yes) - to_dim(*no))}, type);
}

// Runs a body at one position. A reduction passes its operand on, for the caller to combine.
class Interpreter {
 public:
  Interpreter(const ir::Body& body, const Dims& position,
              const std::function<Symbolic(ir::ValueId, std::int64_t)>& load)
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
      return index && index->is_constant() ? Maybe(load_(instr.source, index->constant())) : std::nullopt;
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
      case Op::Narrow: return narrow(*a, instr.narrow);
      default: return apply(instr.op, type, *a, *b);
    }
  }

  const ir::Body& body_;
  const Dims& position_;
  const std::function<Symbolic(ir::ValueId, std::int64_t)>& load_;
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

}  // namespace tare::onnx
