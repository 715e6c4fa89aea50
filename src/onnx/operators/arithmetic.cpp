// Broadcasting arithmetic, comparisons, logic and casts.
#include "base/float8.h"
#include "ir/core/quantization.h"
#include "onnx/import/checks.h"
#include "onnx/import/operator_table.h"
#include "onnx/import/tensor.h"

namespace tare::onnx {
namespace {

using Binary = std::function<Expr(Expr, Expr)>;

// Integers wrap at their own width, even where fusion never stores them.
Expr wrapped(Expr x, DataType type) { return is_integer(type) ? x.stored_as(type) : x; }

ValueId pairwise(Emitter& g, DataType type, ValueId a, ValueId b, const Binary& formula) {
  return g.compute(type, g.broadcast(g.shape(a), g.shape(b)), [&](const At& at) {
    const Expr left = at(a);
    return formula(left, at(b));
  });
}

// Of `a` and input 1, which share the result's type.
ValueId with_second(Emitter& g, Call& c, ValueId a, Op op) {
  const DataType type = g.type(a);
  return pairwise(g, type, a, c.input_of(1, type), [&](Expr x, Expr y) {
    return wrapped(apply(op, x, op == Op::Div || op == Op::Rem ? checked_divisor(c, y) : y), type);
  });
}

template <Op op>
Outputs arithmetic(Emitter& g, Call& c) {
  return with_second(g, c, c.numeric_input(0), op);
}

template <Op op>
Outputs logical(Emitter& g, Call& c) {
  return with_second(g, c, c.input_of(0, DataType::Bool), op);
}

template <Op op>
Outputs bitwise(Emitter& g, Call& c) {
  return with_second(g, c, c.integer_input(0), op);
}

Outputs bit_shift(Emitter& g, Call& c) {
  c.required<std::string>("direction");
  const Op op = c.choice("direction", {"LEFT", "RIGHT"}) == "LEFT" ? Op::ShiftLeft : Op::ShiftRight;
  return with_second(g, c, c.integer_input(0), op);
}

template <Op op, bool swaps = false>
Outputs comparison(Emitter& g, Call& c) {
  const ValueId a = op == Op::Equal ? c.input(0) : c.numeric_input(0);
  return pairwise(g, DataType::Bool, a, c.input_of(1, g.type(a)), [](Expr x, Expr y) {
    if (x.type() == DataType::Bool) return !apply(Op::Xor, x, y);
    return swaps ? apply(op, y, x) : apply(op, x, y);
  });
}

template <Op op, bool averages = false>
Outputs variadic(Emitter& g, Call& c) {
  const DataType type = g.type(c.numeric_input(0));
  const std::vector<ValueId> inputs = c.all_inputs();
  Dims shape;
  for (std::size_t k = 0; k < inputs.size(); ++k) shape = g.broadcast(shape, g.shape(c.input_of(k, type)));
  // A kernel's compile time grows faster than its operands, so many are taken a few at a time.
  constexpr std::size_t kMostOperands = 15;
  ValueId so_far = inputs.front();
  for (std::size_t first = 1; first == 1 || first < inputs.size(); first += kMostOperands) {
    const std::size_t end = std::min(first + kMostOperands, inputs.size());
    so_far = g.compute(end == inputs.size() ? type : compute_type(type), shape, [&](const At& at) {
      Expr total = at(so_far);
      for (std::size_t k = first; k < end; ++k) total = apply(op, total, at(inputs[k]));
      return averages && end == inputs.size() ? total / inputs.size() : total;
    });
  }
  return so_far;
}

Outputs modulo(Emitter& g, Call& c) {
  const ValueId a = c.numeric_input(0);
  if (c.flag("fmod")) return with_second(g, c, a, Op::Rem);
  // The algebra of sizes has this very operation.
  if (const ValueId b = c.input_of(1, g.type(a)); is_integer(g.type(a)) && !c.is_constant(0) &&
                                                  c.is_known(0) && c.is_known(1) &&
                                                  product(g.shape(b)) == 1 && c.known_dim(1).lowest() > 0) {
    Dims rests = c.known_dims(0);
    for (Dim& rest : rests) rest = floor_mod(rest, c.known_dim(1));
    return g.from_dims(g.type(a), g.broadcast(g.shape(a), g.shape(b)), rests);
  }
  // The result takes the divisor's sign.
  return pairwise(g, g.type(a), a, c.input_of(1, g.type(a)), [&](Expr x, Expr y) {
    const Expr rest = apply(Op::Rem, x, checked_divisor(c, y));
    const Expr is_negative = rest < 0, is_nonzero = !equal(rest, 0.0), shifted = rest + y;
    return select(apply(Op::Xor, is_negative, y < 0) & is_nonzero, shifted, rest);
  });
}

Outputs raise(Emitter& g, Call& c) {
  const ValueId base = c.numeric_input(0), exponent = c.numeric_input(1);
  const DataType type = g.type(base);
  const bool is_mixed = is_integer(type) && is_float(g.type(exponent));
  std::optional<double> fixed;
  if (!is_mixed && product(g.shape(exponent)) == 1 && c.is_constant(1)) fixed = c.known_real(1);
  return pairwise(g, type, base, exponent, [&](Expr x, Expr y) {
    if (fixed) return wrapped(power(x, *fixed), type);
    const Expr widened = is_mixed ? x.to(DataType::Float64) : x;
    return wrapped(apply(Op::Pow, widened, y.to(widened.type())), type);
  });
}

template <Op op, ValueId (Call::*typed_input)(std::size_t) = &Call::numeric_input>
Outputs unary_op(Emitter& g, Call& c) {
  const ValueId x = (c.*typed_input)(0);
  return g.each(g.type(x), x, [&](Expr element) { return wrapped(apply(op, element), g.type(x)); });
}

Outputs logical_not(Emitter& g, Call& c) {
  return g.each(DataType::Bool, c.input_of(0, DataType::Bool), [](Expr x) { return !x; });
}

Outputs sign(Emitter& g, Call& c) {
  const ValueId input = c.numeric_input(0);
  return g.each(g.type(input), input, [](Expr x) {
    const Expr positive = select(x > 0, 1.0, x);
    return x.type() == DataType::UInt64 ? positive : select(x < 0, -1.0, positive);
  });
}

Outputs where(Emitter& g, Call& c) {
  const ValueId condition = c.input_of(0, DataType::Bool), yes = c.input(1), no = c.input_of(2, g.type(yes));
  const Dims shape = g.broadcast(g.shape(condition), g.broadcast(g.shape(yes), g.shape(no)));
  return g.compute(g.type(yes), shape, [&](const At& at) {
    const Expr chooses = at(condition), first = at(yes), second = at(no);
    return select(chooses, first, second);
  });
}

Expr to_power_of_two(Expr x, std::string_view mode, bool saturates) {
  constexpr DataType kType = DataType::Float8E8M0;
  const Expr below = x.stored_as(kType), above = below * 2;
  const Expr rises = mode == "up" ? below < x : below * (mode == "down" ? kInfinity : 1.5) <= x;
  const Expr power = select(rises, above, below);
  if (saturates) return power.stored_as(kType);
  const Expr is_positive = x >= float8_to_float(0, kType);
  return select(is_positive & (power <= largest_float8(kType)), power,
                std::numeric_limits<double>::quiet_NaN())
      .stored_as(kType);
}

Outputs cast_to(Emitter& g, Call& c, DataType type) {
  const bool saturates = c.flag("saturate", true);
  const std::string_view mode = c.choice("round_mode", {"up", "down", "nearest"});
  if (!is_float8(type) || g.type(c.input(0)) == type) return g.cast(c.input(0), type);
  return g.each(type, c.input(0), [&](Expr element) {
    const Expr x = element.to(DataType::Float32);
    if (type == DataType::Float8E8M0) return to_power_of_two(x, mode, saturates);
    return Expr(x.body(), ir::round_to_float8(x.body(), x.ref(), type, saturates));
  });
}

Outputs cast(Emitter& g, Call& c) { return cast_to(g, c, data_type(c.required<std::int64_t>("to"))); }
Outputs cast_like(Emitter& g, Call& c) { return cast_to(g, c, g.type(c.input(1))); }

Outputs bit_cast(Emitter& g, Call& c) {
  const DataType from = g.type(c.input(0)), to = data_type(c.required<std::int64_t>("to"));
  if (traits_of(from).bits != traits_of(to).bits)
    invalid("{} and {} differ in width", name_of(from), name_of(to));
  if (from != to && (is_float(from) || !is_integer(to))) {
    unsupported("reading the bits of {} as {} is not supported", name_of(from), name_of(to));
  }
  return g.cast(c.input(0), to);
}

}  // namespace

Operators arithmetic_operators() {
  static constexpr Operator kOperators[] = {
      {"Abs", 6, unary_op<Op::Abs>},
      {"Add", 7, arithmetic<Op::Add>},
      {"And", 7, logical<Op::And>},
      {"BitCast", 26, bit_cast, "Between integers"},
      {"BitShift", 11, bit_shift},
      {"BitwiseAnd", 18, bitwise<Op::And>},
      {"BitwiseNot", 18, unary_op<Op::Not, &Call::integer_input>},
      {"BitwiseOr", 18, bitwise<Op::Or>},
      {"BitwiseXor", 18, bitwise<Op::Xor>},
      {"Cast", 6, cast},
      {"CastLike", 15, cast_like},
      {"Div", 7, arithmetic<Op::Div>},
      {"Equal", 7, comparison<Op::Equal>},
      {"Greater", 7, comparison<Op::Less, true>},
      {"GreaterOrEqual", 12, comparison<Op::LessEqual, true>},
      {"Less", 7, comparison<Op::Less>},
      {"LessOrEqual", 12, comparison<Op::LessEqual>},
      {"Max", 6, variadic<Op::Max>},
      {"Mean", 6, variadic<Op::Add, true>},
      {"Min", 6, variadic<Op::Min>},
      {"Mod", 10, modulo},
      {"Mul", 7, arithmetic<Op::Mul>},
      {"Neg", 6, unary_op<Op::Neg>},
      {"Not", 1, logical_not},
      {"Or", 7, logical<Op::Or>},
      {"Pow", 7, raise},
      {"Sign", 9, sign},
      {"Sub", 7, arithmetic<Op::Sub>},
      {"Sum", 6, variadic<Op::Add>},
      {"Where", 9, where},
      {"Xor", 7, logical<Op::Xor>},
  };
  return kOperators;
}

}  // namespace tare::onnx
