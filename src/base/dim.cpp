#include "base/dim.h"

#include <algorithm>
#include <map>

#include "base/text.h"

namespace tare {
namespace {

// Graded order, which polynomial division needs.
std::strong_ordering compare_factors(const Term& a, const Term& b) {
  if (a.factors.size() != b.factors.size()) return a.factors.size() <=> b.factors.size();
  for (std::size_t i = 0; i < a.factors.size(); ++i) {
    if (const auto order = compare(*a.factors[i], *b.factors[i]); std::is_neq(order)) return order;
  }
  return std::strong_ordering::equal;
}

Dim plain_sum(const Dim& a, const Dim& b) {
  std::vector<Term> terms(a.terms().begin(), a.terms().end());
  terms.insert(terms.end(), b.terms().begin(), b.terms().end());
  return Dim::sum(std::move(terms), checked_add(a.constant_term(), b.constant_term()));
}

bool contains_terms(const Dim& whole, const Dim& part) {
  return !part.is_constant() &&
         std::all_of(part.terms().begin(), part.terms().end(), [&](const Term& wanted) {
           return std::any_of(whole.terms().begin(), whole.terms().end(), [&](const Term& term) {
             return term.coefficient == wanted.coefficient && std::is_eq(compare_factors(term, wanted));
           });
         });
}

// Joins scale * (x % m) with the digit above it, which undoes a reshape that was followed by its inverse.
std::optional<Dim> join_digit(const Dim& sum, const Term& term, const Atom& digit, const Dim& scale) {
  const auto replace = [&](const Dim& upper, const Dim& joined) {
    return plain_sum(plain_sum(sum, -Dim::of(term)), -upper) + scale * joined;
  };
  const Dim upper_scale = scale * digit.right;
  if (const Dim upper = upper_scale * digit.quotient; contains_terms(sum, upper)) {
    return replace(upper, digit.left);
  }
  for (const Term& other : sum.terms()) {
    if (&other == &term) continue;
    for (const AtomPtr& next : other.factors) {
      if (next->kind != Atom::Kind::Mod || next->left != digit.quotient) continue;
      if (!can_divide_by(digit.right * next->right)) continue;
      if (const Dim upper = upper_scale * Dim::of(Term{1, {next}}); contains_terms(sum, upper)) {
        return replace(upper, floor_mod(digit.left, digit.right * next->right));
      }
    }
  }
  return std::nullopt;
}

Dim join_digits(const Dim& sum) {
  if (sum.terms().size() < 2) return sum;
  for (const Term& term : sum.terms()) {
    for (std::size_t i = 0; i < term.factors.size(); ++i) {
      if (term.factors[i]->kind != Atom::Kind::Mod) continue;
      Term scale = term;
      scale.factors.erase(scale.factors.begin() + i);
      if (auto joined = join_digit(sum, term, *term.factors[i], Dim::of(std::move(scale)))) return *joined;
    }
  }
  return sum;
}

Dim with_operands(const Atom& atom, const Dim& left, const Dim& right) {
  if (left.is_constant() && right.is_constant()) return atom.apply(left.constant(), right.constant());
  switch (atom.kind) {
    case Atom::Kind::FloorDiv: return floor_div(left, right);
    case Atom::Kind::Mod: return floor_mod(left, right);
    case Atom::Kind::Min: return min(left, right);
    case Atom::Kind::Max: return max(left, right);
    default: return Dim::of(Atom{atom.kind, atom.id, left, right, atom.lowest, atom.highest});
  }
}

std::uint64_t fingerprint_of(const Atom& atom) {
  if (atom.is_opaque) return atom.fingerprint;
  std::uint64_t hash = 0;
  const auto mix = [&](std::uint64_t part) {
    hash = (hash + part + 1) * 0x9e3779b97f4a7c15;
    hash = (hash ^ hash >> 32) * 0xbf58476d1ce4e5b9;
    hash ^= hash >> 29;
  };
  mix(static_cast<std::uint64_t>(atom.kind));
  mix(atom.id);
  for (const Dim* operand : {&atom.left, &atom.right}) {
    mix(operand->constant_term());
    mix(operand->terms().size());
    for (const Term& term : operand->terms()) {
      mix(term.coefficient);
      for (const AtomPtr& factor : term.factors) mix(fingerprint_of(*factor));
    }
  }
  return hash;
}

void collect_symbols(const Dim& dim, std::map<int, AtomPtr>& found) {
  for (const Term& term : dim.terms()) {
    for (const AtomPtr& atom : term.factors) {
      if (atom->kind == Atom::Kind::Symbol) found.emplace(atom->id, atom);
      for (const AtomPtr& symbol : atom->symbols) found.emplace(symbol->id, symbol);
      if (atom->is_leaf() || atom->is_opaque) continue;
      collect_symbols(atom->left, found);
      collect_symbols(atom->right, found);
    }
  }
}

void make_opaque(Atom& atom) {
  atom.symbols = symbols_in(Dim::of(Term{1, {std::make_shared<const Atom>(atom)}}));
  atom.fingerprint = fingerprint_of(atom);
  atom.opt = atom.apply(atom.left.typical(), atom.right.typical());
  atom.weight = 1;
  atom.is_opaque = true;
}

// Visits each opaque atom once. `Number` is an integer, or a Dim.
template <class Number>
class Evaluation {
 public:
  using Leaf = std::function<Number(const AtomPtr&)>;
  Evaluation(const Leaf& leaf, bool opens) : leaf_(leaf), opens_(opens) {}

  Number of(const Dim& dim) {
    Number total = dim.constant_term();
    for (const Term& term : dim.terms()) {
      Number value = term.coefficient;
      for (const AtomPtr& atom : term.factors) value = times(value, of(atom));
      total = plus(total, value);
    }
    if constexpr (std::is_same_v<Number, Dim>) return join_digits(total);
    return total;
  }

 private:
  static std::int64_t times(std::int64_t a, std::int64_t b) { return checked_mul(a, b); }
  static std::int64_t plus(std::int64_t a, std::int64_t b) { return checked_add(a, b); }
  static std::int64_t combine(const Atom& atom, std::int64_t a, std::int64_t b) { return atom.apply(a, b); }
  static Dim times(const Dim& a, const Dim& b) { return a * b; }
  static Dim plus(const Dim& a, const Dim& b) { return plain_sum(a, b); }
  static Dim combine(const Atom& atom, const Dim& a, const Dim& b) { return with_operands(atom, a, b); }

  Number of(const AtomPtr& atom) {
    if (atom->is_leaf() || (atom->is_opaque && !opens_)) return leaf_(atom);
    if (const auto known = known_.find(atom.get()); known != known_.end()) return known->second;
    const Number left = of(atom->left);
    Number value = combine(*atom, left, of(atom->right));
    if (atom->is_opaque) known_.emplace(atom.get(), value);
    return value;
  }

  const Leaf& leaf_;
  bool opens_;  // whether it looks inside opaque atoms
  std::map<const Atom*, Number> known_;
};

std::string atom_text(const Atom& atom) {
  const auto operand = [](const Dim& dim) {
    return dim.is_constant() || dim.as_atom() ? dim.text() : "(" + dim.text() + ")";
  };
  if (atom.is_opaque) {
    std::vector<std::string> names;
    names.reserve(atom.symbols.size());
    for (const AtomPtr& symbol : atom.symbols) names.push_back(atom_text(*symbol));
    return fmt::format("f{:04x}({})", atom.fingerprint & 0xffff, join(names, ", "));
  }
  switch (atom.kind) {
    case Atom::Kind::Symbol: return atom.name.empty() ? fmt::format("s{}", atom.id) : "<" + atom.name + ">";
    case Atom::Kind::Variable: return fmt::format("i{}", atom.id);
    case Atom::Kind::FloorDiv: return fmt::format("({}/{})", operand(atom.left), operand(atom.right));
    case Atom::Kind::Mod: return fmt::format("({}%{})", operand(atom.left), operand(atom.right));
    case Atom::Kind::Min: return fmt::format("min({}, {})", atom.left.text(), atom.right.text());
    default: return fmt::format("max({}, {})", atom.left.text(), atom.right.text());
  }
}

}  // namespace

Dim Dim::symbol(int id, std::int64_t min, std::int64_t opt, std::int64_t max, std::string name) {
  ensure(0 <= min && min <= opt && opt <= max, "a symbol has 0 <= min <= opt <= max");
  return of(Atom{.kind = Atom::Kind::Symbol,
                 .id = id,
                 .lowest = min,
                 .highest = max,
                 .opt = opt,
                 .name = std::move(name)});
}

Dim Dim::variable(int id, const Dim& extent) {
  if (extent.highest() <= 1) return 0;
  return of(Atom{.kind = Atom::Kind::Variable, .id = id, .left = extent, .highest = extent.highest() - 1});
}

Dim Dim::of(Term term) { return sum({std::move(term)}, 0); }

Dim Dim::of(Atom atom) {
  if (!atom.is_leaf()) {
    if (atom.lowest == atom.highest) return atom.lowest;
    atom.weight = 1 + atom.left.weight() + atom.right.weight();
    constexpr std::int64_t kHeaviestOpenSize = 40;
    if (atom.kind == Atom::Kind::Float ||
        (atom.weight > kHeaviestOpenSize && !atom.left.has_variables() && !atom.right.has_variables()))
      make_opaque(atom);
  }
  return of(Term{1, {std::make_shared<const Atom>(std::move(atom))}});
}

Dim Dim::sum(std::vector<Term> terms, std::int64_t constant) {
  std::sort(terms.begin(), terms.end(), [](auto& a, auto& b) { return std::is_lt(compare_factors(a, b)); });
  std::vector<Term> merged;
  for (Term& term : terms) {
    if (term.factors.empty()) {
      constant = checked_add(constant, term.coefficient);
    } else if (!merged.empty() && std::is_eq(compare_factors(merged.back(), term))) {
      merged.back().coefficient = checked_add(merged.back().coefficient, term.coefficient);
    } else {
      merged.push_back(std::move(term));
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  Dim result(constant);
  if (!merged.empty()) result.terms_ = std::make_shared<const std::vector<Term>>(std::move(merged));
  return result;
}

std::int64_t Dim::constant() const {
  if (terms_) {
    fail(ErrorCode::Unsupported,
         "this needs a fixed size, but has {}; give the dimensions in it one value each, with --dim or "
         "--shape",
         text());
  }
  return constant_;
}

std::span<const Term> Dim::terms() const { return terms_ ? std::span(*terms_) : std::span<const Term>(); }

const Atom* Dim::as_atom() const {
  if (constant_ != 0 || terms().size() != 1) return nullptr;
  const Term& term = terms().front();
  return term.coefficient == 1 && term.factors.size() == 1 ? term.factors.front().get() : nullptr;
}

std::int64_t Dim::typical() const { return estimate(&Atom::opt); }

std::int64_t Dim::estimate(std::int64_t Atom::*corner) const {
  if (is_constant()) return constant_;
  return Evaluation<std::int64_t>([&](const AtomPtr& atom) { return (*atom).*corner; }, false).of(*this);
}

std::int64_t Dim::evaluate(const std::function<std::int64_t(const Atom&)>& leaf) const {
  if (is_constant()) return constant_;
  return Evaluation<std::int64_t>([&](const AtomPtr& atom) { return leaf(*atom); }, true).of(*this);
}

Dim Dim::substitute(const std::function<std::optional<Dim>(const Atom&)>& leaf) const {
  if (is_constant()) return *this;
  const Evaluation<Dim>::Leaf replace = [&](const AtomPtr& atom) -> Dim {
    if (atom->is_opaque) {
      const auto changes = [&](const AtomPtr& symbol) { return leaf(*symbol).has_value(); };
      const Dim whole = of(Term{1, {atom}});
      return std::ranges::any_of(atom->symbols, changes) ? Evaluation<Dim>(replace, true).of(whole) : whole;
    }
    if (auto value = leaf(*atom)) return *value;
    return atom->left.is_constant() ? of(Term{1, {atom}}) : variable(atom->id, atom->left.substitute(leaf));
  };
  return Evaluation<Dim>(replace, false).of(*this);
}

bool Dim::any_atom(const std::function<bool(const Atom&)>& test) const {
  for (const Term& term : terms()) {
    for (const AtomPtr& atom : term.factors) {
      if (test(*atom) || std::ranges::any_of(atom->symbols, [&](const AtomPtr& one) { return test(*one); }))
        return true;
      if (atom->is_leaf() || atom->is_opaque) continue;
      if (atom->left.any_atom(test) || atom->right.any_atom(test)) return true;
    }
  }
  return false;
}

bool Dim::uses_variable(int id) const {
  return any_atom([id](const Atom& atom) { return atom.kind == Atom::Kind::Variable && atom.id == id; });
}

bool Dim::uses_symbol(int id) const {
  return any_atom([id](const Atom& atom) { return atom.kind == Atom::Kind::Symbol && atom.id == id; });
}

bool Dim::has_variables() const {
  return any_atom([](const Atom& atom) { return atom.kind == Atom::Kind::Variable; });
}

std::int64_t Dim::weight() const {
  std::int64_t total = 0;
  for (const Term& term : terms()) {
    for (const AtomPtr& atom : term.factors) total += atom->weight;
  }
  return total;
}

std::string Dim::text() const {
  std::string text;
  for (const Term& term : terms()) {
    if (!text.empty() && term.coefficient > 0) text += "+";
    if (term.coefficient != 1) text += fmt::format("{}*", term.coefficient);
    for (const AtomPtr& atom : term.factors) text += atom_text(*atom) + "*";
    text.pop_back();
  }
  if (text.empty()) return std::to_string(constant_);
  return constant_ == 0 ? text : fmt::format("{}{:+}", text, constant_);
}

Dim operator+(const Dim& a, const Dim& b) {
  if (!a.is_constant() && !b.is_constant()) return join_digits(plain_sum(a, b));
  Dim result = a.is_constant() ? b : a;
  result.constant_ = checked_add(a.constant_, b.constant_);
  return result;
}

Dim operator*(const Dim& a, const Dim& b) {
  const std::int64_t constant = checked_mul(a.constant_, b.constant_);
  if (a.is_constant() && b.is_constant()) return constant;
  if (b == 1) return a;
  if (a == 1) return b;
  std::vector<Term> terms;
  for (const Term& x : a.terms()) terms.push_back({checked_mul(x.coefficient, b.constant_), x.factors});
  for (const Term& y : b.terms()) {
    terms.push_back({checked_mul(y.coefficient, a.constant_), y.factors});
    for (const Term& x : a.terms()) {
      Term& both = terms.emplace_back(Term{checked_mul(x.coefficient, y.coefficient), {}});
      std::merge(x.factors.begin(), x.factors.end(), y.factors.begin(), y.factors.end(),
                 std::back_inserter(both.factors),
                 [](auto& p, auto& q) { return std::is_lt(compare(*p, *q)); });
    }
  }
  return Dim::sum(std::move(terms), constant);
}

std::int64_t Atom::apply(std::int64_t a, std::int64_t b) const {
  switch (kind) {
    case Kind::FloorDiv: return floor_div(a, std::max<std::int64_t>(b, 1));
    case Kind::Mod: return floor_mod(a, std::max<std::int64_t>(b, 1));
    case Kind::Min: return std::min(a, b);
    case Kind::Max: return std::max(a, b);
    default: return tare::apply(static_cast<FloatOp>(id), a, b);
  }
}

Dim Atom::safe_right() const { return divides() ? max(right, 1) : right; }

std::strong_ordering compare(const Atom& a, const Atom& b) {
  if (&a == &b) return std::strong_ordering::equal;
  if (a.kind != b.kind) return a.kind <=> b.kind;
  if (a.id != b.id) return a.id <=> b.id;
  if (a.is_opaque || b.is_opaque) return a.fingerprint <=> b.fingerprint;
  const auto order = compare(a.left, b.left);
  return std::is_neq(order) ? order : compare(a.right, b.right);
}

std::strong_ordering compare(const Dim& a, const Dim& b) {
  if (a.constant_ != b.constant_ || a.terms_ == b.terms_) return a.constant_ <=> b.constant_;
  if (a.terms().size() != b.terms().size()) return a.terms().size() <=> b.terms().size();
  for (std::size_t i = 0; i < a.terms().size(); ++i) {
    const Term &x = a.terms()[i], &y = b.terms()[i];
    if (x.coefficient != y.coefficient) return x.coefficient <=> y.coefficient;
    if (const auto order = compare_factors(x, y); std::is_neq(order)) return order;
  }
  return std::strong_ordering::equal;
}

std::vector<AtomPtr> symbols_in(const Dim& dim) {
  std::map<int, AtomPtr> found;
  collect_symbols(dim, found);
  std::vector<AtomPtr> symbols;
  symbols.reserve(found.size());
  for (const auto& [id, symbol] : found) symbols.push_back(symbol);
  return symbols;
}

Dim product(std::span<const Dim> dims) {
  Dim total = 1;
  for (const Dim& dim : dims) total *= dim;
  return total;
}

std::string shape_text(std::span<const Dim> dims) {
  std::string text;
  for (const Dim& dim : dims) {
    if (!text.empty()) text += "x";
    text += dim.is_constant() || dim.as_atom() ? dim.text() : "(" + dim.text() + ")";
  }
  return text.empty() ? "scalar" : text;
}

}  // namespace tare
