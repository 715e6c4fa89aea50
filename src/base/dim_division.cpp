// Division and remainder, simplified far enough that reshapes and transposes compose into plain strides.
#include <algorithm>
#include <numeric>

#include "base/dim.h"

namespace tare {
namespace {

// dividend = quotient * divisor + rest
struct Split {
  Dim quotient, rest;
};

std::optional<Term> divide_term(Term term, const Term& divisor) {
  if (term.coefficient % divisor.coefficient != 0) return std::nullopt;
  term.coefficient /= divisor.coefficient;
  for (const AtomPtr& wanted : divisor.factors) {
    const auto found = std::find_if(term.factors.begin(), term.factors.end(),
                                    [&](const AtomPtr& atom) { return std::is_eq(compare(*atom, *wanted)); });
    if (found == term.factors.end()) return std::nullopt;
    term.factors.erase(found);
  }
  return term;
}

Split split(const Dim& dividend, const Dim& divisor) {
  std::vector<Term> quotient, rest;
  if (divisor.is_constant()) {
    const std::int64_t size = divisor.constant();
    for (const Term& term : dividend.terms()) {
      const auto part = divide_term(term, Term{size, {}});
      (part ? quotient : rest).push_back(part.value_or(term));
    }
    return {Dim::sum(std::move(quotient), floor_div(dividend.constant_term(), size)),
            Dim::sum(std::move(rest), floor_mod(dividend.constant_term(), size))};
  }
  Dim remaining = dividend;
  while (!remaining.is_constant()) {
    const Term leading = remaining.terms().back();
    const auto part = divide_term(leading, divisor.terms().back());
    (part ? quotient : rest).push_back(part.value_or(leading));
    const Dim taken = part ? -Dim::of(*part) * divisor : -Dim::of(leading);
    std::vector<Term> terms(remaining.terms().begin(), remaining.terms().end());
    terms.insert(terms.end(), taken.terms().begin(), taken.terms().end());
    remaining = Dim::sum(std::move(terms), checked_add(remaining.constant_term(), taken.constant_term()));
  }
  return {Dim::sum(std::move(quotient), 0), Dim::sum(std::move(rest), remaining.constant_term())};
}

std::optional<std::int64_t> known_quotient(const Dim& rest, const Dim& divisor) {
  if (divisor.is_constant()) {
    const std::int64_t low = floor_div(rest.lowest(), divisor.constant());
    if (low == floor_div(rest.highest(), divisor.constant())) return low;
  }
  if (always_at_most(0, rest) && always_less(rest, divisor)) return 0;
  if (rest.highest() < 0 && always_at_most(-divisor, rest)) return -1;
  return std::nullopt;
}

std::int64_t content(const Dim& dim) {
  std::int64_t common = dim.constant_term();
  for (const Term& term : dim.terms()) common = std::gcd(common, term.coefficient);
  return common;
}

// For each product of variables in `index`, the size that multiplies it.
Dims strides_in(const Dim& index) {
  Dims moving, strides;
  for (const Term& term : index.terms()) {
    Term variables{1, {}}, stride{term.coefficient, {}};
    for (const AtomPtr& atom : term.factors) {
      (Dim::of(Term{1, {atom}}).has_variables() ? variables : stride).factors.push_back(atom);
    }
    const Dim key = Dim::of(std::move(variables));
    const std::size_t slot = std::find(moving.begin(), moving.end(), key) - moving.begin();
    if (slot == moving.size()) moving.push_back(key), strides.emplace_back(0);
    strides[slot] += Dim::of(std::move(stride));
  }
  return strides;
}

// index = high * unit + low, with 0 <= low < unit, and divisor = unit * radix.
struct Digits {
  Dim high, low, unit, radix;
};

std::optional<Digits> split_digits(const Dim& index, const Dim& divisor) {
  std::optional<Digits> best;
  for (const Dim& stride : strides_in(index)) {
    for (const Dim& unit : {stride, Dim(std::gcd(content(stride), content(divisor)))}) {
      if (unit.lowest() < 1 || unit == 1 || (best && unit.highest() <= best->unit.highest())) continue;
      const auto radix = exact_div(divisor, unit);
      if (!radix || radix->lowest() < 1) continue;
      const auto [high, low] = split(index, unit);
      if (const auto carry = known_quotient(low, unit)) {
        best = Digits{high + *carry, low - *carry * unit, unit, *radix};
      }
    }
  }
  return best;
}

std::int64_t least_of(const Dim& divisor) { return std::max<std::int64_t>(1, divisor.lowest()); }

// Intervals alone would divide the largest index by the smallest size, and a kernel would then count in 64
// bits.
std::int64_t highest_quotient(const Dim& index, const Dim& divisor) {
  const std::int64_t high = index.highest();
  const std::int64_t loose = floor_div(high, high < 0 ? divisor.highest() : least_of(divisor));
  if (divisor.is_constant() || divisor.has_variables() || divisor.lowest() < 1 || !index.has_variables())
    return loose;
  const auto rises = [](const AtomPtr& atom) {
    return atom->lowest >= 0 && (atom->is_leaf() || !Dim::of(Term{1, {atom}}).has_variables());
  };
  for (const Term& term : index.terms()) {
    if (term.coefficient < 0 || !std::ranges::all_of(term.factors, rises)) return loose;
  }
  const Dim last = index.substitute([](const Atom& leaf) {
    return leaf.kind == Atom::Kind::Variable ? std::optional(leaf.left - 1) : std::nullopt;
  });
  return last.has_variables() ? loose : std::min(loose, floor_div(last, divisor).highest());
}

}  // namespace

bool can_divide_by(const Dim& divisor) { return divisor.highest() > 0 && always_at_most(0, divisor); }

std::optional<Dim> exact_div(const Dim& a, const Dim& divisor) {
  if (divisor.is_constant() && divisor.constant() <= 0) return std::nullopt;
  const auto [quotient, rest] = split(a, divisor);
  return rest == 0 ? std::optional(quotient) : std::nullopt;
}

Dim floor_div(const Dim& a, const Dim& divisor) {
  if (!can_divide_by(divisor)) return floor_div(a, max(divisor, 1));
  if (divisor == 1) return a;
  const auto [quotient, rest] = split(a, divisor);
  if (const auto known = known_quotient(rest, divisor)) return quotient + *known;
  if (const auto digits = split_digits(rest, divisor))
    return quotient + floor_div(digits->high, digits->radix);
  if (const Atom* inner = rest.as_atom(); inner != nullptr && !inner->is_opaque) {
    if (inner->kind == Atom::Kind::FloorDiv && can_divide_by(inner->right * divisor))
      return quotient + floor_div(inner->left, inner->right * divisor);
    if (const auto radix = inner->kind == Atom::Kind::Mod ? exact_div(inner->right, divisor) : std::nullopt;
        radix && can_divide_by(*radix)) {
      return quotient + floor_mod(floor_div(inner->left, divisor), *radix);
    }
  }
  const std::int64_t low = rest.lowest();
  return quotient + Dim::of(Atom{.kind = Atom::Kind::FloorDiv,
                                 .left = rest,
                                 .right = divisor,
                                 .lowest = floor_div(low, low < 0 ? least_of(divisor) : divisor.highest()),
                                 .highest = highest_quotient(rest, divisor)});
}

Dim floor_mod(const Dim& a, const Dim& divisor) {
  if (!can_divide_by(divisor)) return floor_mod(a, max(divisor, 1));
  const Dim rest = split(a, divisor).rest;
  if (const auto known = known_quotient(rest, divisor)) return rest - *known * divisor;
  if (const auto digits = split_digits(rest, divisor)) {
    return floor_mod(digits->high, digits->radix) * digits->unit + digits->low;
  }
  const Atom* inner = rest.as_atom();
  if (inner != nullptr && inner->kind == Atom::Kind::Mod && exact_div(inner->right, divisor)) {
    return floor_mod(inner->left, divisor);
  }
  return Dim::of(Atom{.kind = Atom::Kind::Mod,
                      .left = rest,
                      .right = divisor,
                      .highest = divisor.highest() - 1,
                      .quotient = floor_div(rest, divisor)});
}

Dim ceil_div(const Dim& a, const Dim& divisor) { return floor_div(a + divisor - 1, divisor); }

}  // namespace tare
