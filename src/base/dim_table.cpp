#include "base/dim_table.h"

#include <algorithm>
#include <map>

namespace tare {
namespace {

using Column = std::vector<std::int64_t>;

constexpr std::int64_t kMostValues = 1 << 20;

// One stretch of the values of sizes. They wrap where Dim::evaluate() would fail.
class Stretch {
 public:
  Stretch(const std::vector<AtomPtr>& symbols, std::int64_t first, std::int64_t count) : count_(count) {
    std::int64_t stride = 1;
    for (const AtomPtr& symbol : symbols) {
      const std::int64_t choices = symbol->highest - symbol->lowest + 1;
      Column& values = symbols_[symbol->id];
      for (std::int64_t k = first; k < first + count; ++k)
        values.push_back(symbol->lowest + k / stride % choices);
      stride *= choices;
    }
  }

  Column of(const Dim& size) {
    Column total(count_, size.constant_term());
    for (const Term& term : size.terms()) {
      std::vector<std::uint64_t> part(count_, term.coefficient);
      for (const AtomPtr& atom : term.factors) {
        const Column& factor = of(*atom);
        for (std::size_t k = 0; k < count_; ++k) part[k] *= factor[k];
      }
      for (std::size_t k = 0; k < count_; ++k) total[k] = static_cast<std::int64_t>(part[k] + total[k]);
    }
    return total;
  }

  std::size_t atoms() const { return known_.size(); }

 private:
  const Column& of(const Atom& atom) {
    if (atom.is_leaf()) return symbols_.at(atom.id);
    if (const auto known = known_.find(&atom); known != known_.end()) return known->second;
    Column values = of(atom.left);
    const Column right = of(atom.right);
    for (std::size_t k = 0; k < count_; ++k) values[k] = atom.apply(values[k], right[k]);
    return known_[&atom] = std::move(values);
  }

  std::size_t count_;
  std::map<int, Column> symbols_;
  std::map<const Atom*, Column> known_;
};

// An opaque atom may be the end of one, whose every link would be computed again.
bool has_long_chain(const Dim& size) {
  return size.any_atom([](const Atom& atom) { return atom.is_opaque && atom.kind != Atom::Kind::Float; });
}

// x + (-x) % m is m * ((x + m - 1) / m), and x - x % m is m * (x / m), whatever x is made of.
Dim without_remainders(const Dim& size) {
  for (const Term& term : size.terms()) {
    const Atom& rest = *term.factors.front();
    if (term.factors.size() > 1 || rest.kind != Atom::Kind::Mod || !rest.right.is_constant()) continue;
    const Dim quotient = rest.left.typical() < 0 ? -ceil_div(-rest.left, rest.right) : rest.quotient;
    Dim other = size - Dim::of(term) + (rest.left - quotient * rest.right) * term.coefficient;
    if (other.terms().size() < size.terms().size()) return other;
  }
  return size;
}

// The form that rises by `slope` at each step, and by some more at steps that are evenly spaced.
std::optional<Dim> staircase(const Dim& symbol, const Column& values, std::int64_t slope) {
  Column stairs;  // the places that are reached by another rise
  for (std::int64_t k = 1; k < std::ssize(values) && stairs.size() < 2; ++k) {
    if (values[k] - values[k - 1] != slope) stairs.push_back(k);
  }
  const Dim place = symbol - symbol.lowest();
  Dim line = place * slope + values[0];
  if (stairs.empty()) return line;
  const std::int64_t first = stairs[0], rise = values[first] - values[first - 1] - slope;
  const std::int64_t period =
      stairs.size() > 1 ? stairs[1] - first : std::max(first, std::ssize(values) - first);
  if (period < first) return std::nullopt;
  return line + floor_div(place + (period - first), period) * rise;
}

}  // namespace

bool for_all_values(const Dim& size, const std::function<bool(std::span<const std::int64_t>)>& visit) {
  constexpr std::int64_t kLongestStretch = 4096, kMostWork = 1 << 26;
  const std::vector<AtomPtr> symbols = symbols_in(size);
  std::int64_t total = 1;
  for (const AtomPtr& symbol : symbols) {
    if (symbol->highest - symbol->lowest >= kMostValues / total) return false;
    total *= symbol->highest - symbol->lowest + 1;
  }
  if (size.has_variables()) return false;
  // Most questions are settled by the first few values.
  for (std::int64_t first = 0, count = 0; first < total; first += count) {
    count = std::min({first + 16, kLongestStretch, total - first});
    Stretch stretch(symbols, first, count);
    if (!visit(stretch.of(size)) || std::cmp_greater(stretch.atoms() * total, kMostWork)) return false;
  }
  return true;
}

bool is_always_zero(const Dim& size) {
  if (size.is_constant()) return size == 0;
  return size.typical() == 0 && for_all_values(size, [](std::span<const std::int64_t> values) {
           return std::ranges::all_of(values, [](std::int64_t value) { return value == 0; });
         });
}

bool is_never_negative(const Dim& size) {
  if (always_at_most(0, size)) return true;
  return size.typical() >= 0 && for_all_values(size, [](std::span<const std::int64_t> values) {
           return std::ranges::min(values) >= 0;
         });
}

bool never_falls(const Dim& size) {
  const auto rises = [](const Term& term) {
    return term.coefficient > 0 && std::ranges::all_of(term.factors, [&](const AtomPtr& atom) {
             if (atom->is_opaque || atom->kind == Atom::Kind::Mod ||
                 (term.factors.size() > 1 && atom->lowest < 0))
               return false;
             return never_falls(atom->left) &&
                    (atom->divides() ? atom->right.is_constant() : never_falls(atom->right));
           });
  };
  if (std::ranges::all_of(size.terms(), rises)) return true;
  std::int64_t last = INT64_MIN;
  return symbols_in(size).size() == 1 && !has_long_chain(size) &&
         for_all_values(size, [&](std::span<const std::int64_t> values) {
           return std::exchange(last, values.back()) <= values.front() && std::ranges::is_sorted(values);
         });
}

Dim simplest(const Dim& given) {
  Dim size = without_remainders(given);
  const std::vector<AtomPtr> symbols = symbols_in(size);
  if (symbols.size() != 1 || size.weight() < 2 || size.highest() > INT32_MAX || size.lowest() < INT32_MIN)
    return size;
  if (has_long_chain(size)) return size;
  Column values, rises;
  const bool has_two_rises = for_all_values(size, [&](std::span<const std::int64_t> stretch) {
    for (const std::int64_t value : stretch) {
      if (!values.empty() && std::ranges::count(rises, value - values.back()) == 0)
        rises.push_back(value - values.back());
      values.push_back(value);
      if (rises.size() > 2) return false;
    }
    return true;
  });
  if (!has_two_rises) return size;
  std::ranges::sort(rises, {}, [](std::int64_t rise) { return std::abs(rise); });
  for (const std::int64_t slope : rises) {
    const std::optional<Dim> form = staircase(Dim::of(Term{1, symbols}), values, slope);
    if (form && form->weight() < size.weight() && is_always_zero(*form - size)) return *form;
  }
  return size;
}

Dim either(const Dim& condition, const Dim& if_true, const Dim& if_false) {
  const Dim sum = simplest(if_false + condition * (if_true - if_false));
  return min(max(sum, std::min(if_true.lowest(), if_false.lowest())),
             std::max(if_true.highest(), if_false.highest()));
}

}  // namespace tare
