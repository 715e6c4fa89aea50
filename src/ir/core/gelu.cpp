#include "ir/core/gelu.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/float16.h"

namespace tare::ir {
namespace {

using Cubic = std::array<double, 4>;  // the coefficients, from the constant up

// A model in 16 bits has the constants rounded, alike for both such types.
bool is_near(double own, double value) {
  return std::fabs(own / value - 1) < 2e-7 ||
         std::fabs(own / half_to_float(float_to_half(static_cast<float>(value))) - 1) < 2e-7;
}

bool is_near(const Instr& instr, double value) {
  return instr.op == Op::Constant && is_near(instr.constant.real, value);
}

// The other operand of `op` with that constant, or -1.
Ref without(const Body& body, Ref ref, Op op, double value) {
  if (body.code[ref].op != op) return -1;
  const auto [a, b, c] = body.code[ref].args;
  return is_near(body.code[b], value) ? a : op != Op::Div && is_near(body.code[a], value) ? b : -1;
}

std::optional<Cubic> as_cubic(const Body& body, Ref ref, Ref x, int depth = 0) {
  constexpr int kDeepest = 6;
  const Instr& instr = body.code[ref];
  if (ref == x) return Cubic{0, 1};
  if (instr.op == Op::Constant) return Cubic{instr.constant.real};
  if (depth == kDeepest || (instr.op != Op::Add && instr.op != Op::Mul)) return std::nullopt;
  const auto a = as_cubic(body, instr.args[0], x, depth + 1), b = as_cubic(body, instr.args[1], x, depth + 1);
  if (!a || !b) return std::nullopt;
  Cubic result{};
  for (std::size_t i = 0; i < result.size(); ++i) {
    if (instr.op == Op::Add) result[i] = (*a)[i] + (*b)[i];
    for (std::size_t k = 0; instr.op == Op::Mul && k < result.size(); ++k) {
      if ((*a)[i] * (*b)[k] == 0) continue;
      if (i + k >= result.size()) return std::nullopt;
      result[i + k] += (*a)[i] * (*b)[k];
    }
  }
  return result;
}

std::optional<Op> match_gate(const Body& body, Ref gate, Ref x) {
  const Ref curve = without(body, gate, Op::Add, 1);
  if (curve < 0) return std::nullopt;
  const Ref inner = body.code[curve].args[0];
  if (body.code[curve].op == Op::Erf && (without(body, inner, Op::Div, std::numbers::sqrt2) == x ||
                                         without(body, inner, Op::Mul, std::numbers::sqrt2 / 2) == x))
    return Op::Gelu;
  const auto cubic = body.code[curve].op == Op::Tanh ? as_cubic(body, inner, x) : std::nullopt;
  if (cubic && (*cubic)[0] == 0 && (*cubic)[2] == 0 &&
      is_near((*cubic)[1], std::sqrt(2 / std::numbers::pi)) && is_near((*cubic)[3] / (*cubic)[1], 0.044715))
    return Op::GeluTanh;
  return std::nullopt;
}

}  // namespace

std::optional<std::pair<Op, Ref>> match_gelu(const Body& body, Ref a, Ref b) {
  for (const auto& [pair, third] : {std::pair(a, b), std::pair(b, a)}) {
    if (body.code[pair].op != Op::Mul) continue;
    std::array factors{body.code[pair].args[0], body.code[pair].args[1], third};
    std::ranges::sort(factors);
    do {
      if (!is_near(body.code[factors[0]], 0.5)) continue;
      if (const auto op = match_gate(body, factors[1], factors[2])) return std::pair(*op, factors[2]);
    } while (std::ranges::next_permutation(factors).found);
  }
  return std::nullopt;
}

}  // namespace tare::ir
