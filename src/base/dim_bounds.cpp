// Ranges of expressions, and the comparisons that they prove.
#include <algorithm>

#include "base/dim.h"

namespace tare {
namespace {

struct Interval {
  std::int64_t low, high;
};

// Bounds stop at the ends of the type. Values beyond them fail in Dim::evaluate().
std::int64_t saturating_mul(std::int64_t a, std::int64_t b) {
  std::int64_t result = 0;
  return __builtin_mul_overflow(a, b, &result) ? ((a < 0) == (b < 0) ? INT64_MAX : INT64_MIN) : result;
}

std::int64_t saturating_add(std::int64_t a, std::int64_t b) {
  std::int64_t result = 0;
  return __builtin_add_overflow(a, b, &result) ? (a > 0 ? INT64_MAX : INT64_MIN) : result;
}

// The next factor, with the later symbols of its group, which its order puts beside it.
Interval take_factors(const Term& term, std::size_t& next) {
  const Atom& first = *term.factors[next++];
  Interval range{first.lowest, first.highest};
  for (; first.group >= 0 && next < term.factors.size(); ++next) {
    const Atom& other = *term.factors[next];
    if (other.group != first.group || other.id == term.factors[next - 1]->id) break;
    range = {saturating_mul(range.low, other.lowest),
             std::min(saturating_mul(range.high, other.highest), first.group_highest)};
  }
  return range;
}

Interval interval_of(const Dim& dim) {
  Interval total{dim.constant_term(), dim.constant_term()};
  for (const Term& term : dim.terms()) {
    Interval range{term.coefficient, term.coefficient};
    for (std::size_t next = 0; next < term.factors.size();) {
      const Interval factor = take_factors(term, next);
      const auto [low, high] =
          std::minmax({saturating_mul(range.low, factor.low), saturating_mul(range.low, factor.high),
                       saturating_mul(range.high, factor.low), saturating_mul(range.high, factor.high)});
      range = {low, high};
    }
    total = {saturating_add(total.low, range.low), saturating_add(total.high, range.high)};
  }
  return total;
}

Dim atom_bound(const AtomPtr& atom, bool upper) {
  Dim numeric = upper ? atom->highest : atom->lowest;
  if (Dim whole = Dim::of(Term{1, {atom}}); !whole.has_variables()) return whole;
  switch (atom->kind) {
    case Atom::Kind::Variable: return upper ? atom->left - 1 : numeric;
    case Atom::Kind::Mod: return upper && !atom->right.has_variables() ? atom->right - 1 : numeric;
    case Atom::Kind::FloorDiv:
      return atom->right.has_variables() ? numeric : floor_div(bound(atom->left, upper), atom->right);
    case Atom::Kind::Min: return min(bound(atom->left, upper), bound(atom->right, upper));
    default: return max(bound(atom->left, upper), bound(atom->right, upper));
  }
}

bool has_symbols(const Dim& dim) {
  return dim.any_atom([](const Atom& atom) {
    return atom.kind == Atom::Kind::Symbol || (atom.kind == Atom::Kind::Variable && !atom.left.is_constant());
  });
}

// Counts each symbol from its minimum, so that b * s - s is seen as (b - 1) * s.
bool polynomial_is_nonnegative(const Dim& dim) {
  Dim shifted = dim.constant_term();
  for (const Term& term : dim.terms()) {
    Dim value = term.coefficient;
    for (const AtomPtr& atom : term.factors) {
      if (!atom->is_leaf()) {
        value *= Dim::of(Term{1, {atom}});
        continue;
      }
      Atom excess = *atom;
      excess.id = -1 - atom->id;
      excess.group = -1;
      excess.lowest = 0;
      excess.highest = atom->highest - atom->lowest;
      value *= Dim::of(std::move(excess)) + atom->lowest;
    }
    shifted += value;
  }
  return shifted.lowest() >= 0;
}

bool is_negative_at_a_corner(const Dim& dim) {
  return dim.typical() < 0 || dim.estimate(&Atom::lowest) < 0 || dim.estimate(&Atom::highest) < 0;
}

// dim = rest + scale * atom
struct Isolated {
  Dim rest, scale;
};

Isolated isolate(const Dim& dim, const Atom& atom) {
  std::vector<Term> rest, scale;
  for (Term term : dim.terms()) {
    const auto found = std::ranges::find_if(
        term.factors, [&](const AtomPtr& factor) { return std::is_eq(compare(*factor, atom)); });
    const bool has_it = found != term.factors.end();
    if (has_it) term.factors.erase(found);
    (has_it ? scale : rest).push_back(std::move(term));
  }
  return {Dim::sum(std::move(rest), dim.constant_term()), Dim::sum(std::move(scale), 0)};
}

// Proves what needs a look inside an atom, as min(s, t) <= s and 2 * (s / 2) <= s, by putting a bound in the
// atom's place. `budget` counts the forms that it may still try.
bool is_nonnegative_by_cases(const Dim& dim, int& budget) {
  if (--budget < 0 || is_negative_at_a_corner(dim)) return false;
  if (dim.lowest() >= 0 || polynomial_is_nonnegative(dim)) return true;
  const auto holds = [&](const Dim& weaker) { return is_nonnegative_by_cases(weaker, budget); };
  for (const Term& term : dim.terms()) {
    for (const AtomPtr& atom : term.factors) {
      if (atom->is_leaf() || atom->is_opaque || atom->kind == Atom::Kind::Mod) continue;
      const auto [rest, scale] = isolate(dim, *atom);
      const bool rises = scale.lowest() >= 0, falls = scale.highest() <= 0;
      if (atom->kind != Atom::Kind::FloorDiv) {
        const Dim with_left = rest + scale * atom->left, with_right = rest + scale * atom->right;
        const bool either_serves = atom->kind == Atom::Kind::Max ? rises : falls;
        return either_serves ? holds(with_left) || holds(with_right) : holds(with_left) && holds(with_right);
      }
      if (!atom->right.is_constant() || !(rises || falls)) continue;
      // An integer that is above -1 is not negative.
      const Dim& divisor = atom->right;
      return holds(rest * divisor + scale * (rises ? atom->left - divisor + 1 : atom->left) + divisor - 1);
    }
  }
  return false;
}

bool is_nonnegative_by_cases(const Dim& dim) try {
  int budget = 48;
  return is_nonnegative_by_cases(dim, budget);
} catch (const Error& error) {
  if (error.code() != ErrorCode::LimitExceeded) throw;
  return false;
}

Dim extreme(Atom::Kind kind, const Dim& a, const Dim& b) {
  const bool is_min = kind == Atom::Kind::Min;
  if (always_at_most(a, b)) return is_min ? a : b;
  if (always_at_most(b, a)) return is_min ? b : a;
  const auto pick = [&](std::int64_t x, std::int64_t y) { return is_min ? std::min(x, y) : std::max(x, y); };
  const bool in_order = std::is_lt(compare(a, b));
  return Dim::of(Atom{.kind = kind,
                      .left = in_order ? a : b,
                      .right = in_order ? b : a,
                      .lowest = pick(a.lowest(), b.lowest()),
                      .highest = pick(a.highest(), b.highest())});
}

}  // namespace

std::int64_t Dim::lowest() const { return interval_of(*this).low; }
std::int64_t Dim::highest() const { return interval_of(*this).high; }

Dim bound(const Dim& dim, bool upper) {
  Dim total = dim.constant_term();
  for (const Term& term : dim.terms()) {
    const bool factors_upper = upper == (term.coefficient > 0);
    const auto may_be_negative = [](const AtomPtr& atom) { return atom->lowest < 0; };
    Dim value = term.coefficient;
    bool monotonic =
        term.factors.size() == 1 || std::none_of(term.factors.begin(), term.factors.end(), may_be_negative);
    for (const AtomPtr& atom : term.factors) {
      const Dim factor = atom_bound(atom, factors_upper);
      monotonic = monotonic && (term.factors.size() == 1 || factors_upper || factor.lowest() >= 0);
      value *= factor;
    }
    total += monotonic ? value : Dim(upper ? Dim::of(term).highest() : Dim::of(term).lowest());
  }
  return total;
}

bool always_at_most(const Dim& a, const Dim& b) {
  // These two also keep sentinels such as a Slice's INT64_MAX out of the subtraction.
  if (a.highest() <= b.lowest()) return true;
  if (a.lowest() > b.highest()) return false;
  const Dim margin = b - a;
  if (margin.lowest() >= 0) return true;
  if (!has_symbols(margin)) return false;
  const Dim least = bound(margin, false);
  return least.lowest() >= 0 || polynomial_is_nonnegative(least) || is_nonnegative_by_cases(least);
}

bool always_less(const Dim& a, const Dim& b) { return a.lowest() < b.highest() && always_at_most(a + 1, b); }

Dim min(const Dim& a, const Dim& b) { return extreme(Atom::Kind::Min, a, b); }
Dim max(const Dim& a, const Dim& b) { return extreme(Atom::Kind::Max, a, b); }

Dim is_less(const Dim& a, const Dim& b) {
  if (always_less(a, b)) return 1;
  return always_at_most(b, a) ? 0 : min(max(b - a, 0), 1);
}

Dim is_equal(const Dim& a, const Dim& b) {
  const Dim are_apart = is_less(a, b) + is_less(b, a);
  return 1 - min(are_apart, 1);
}

}  // namespace tare
