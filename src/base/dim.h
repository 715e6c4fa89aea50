#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/checked.h"
#include "base/float_sizes.h"

namespace tare {

struct Atom;
using AtomPtr = std::shared_ptr<const Atom>;

// coefficient * factors[0] * factors[1] * ...
struct Term {
  std::int64_t coefficient = 1;
  std::vector<AtomPtr> factors;  // sorted
};

// An integer expression: a size over the input dimensions (symbols), or an index that also uses loop
// variables. It is a polynomial over atoms, kept in canonical form and simplified with the atoms' ranges, so
// equal forms mean equal values, though not the reverse. Immutable, and cheap to copy.
class Dim {
 public:
  Dim(std::int64_t value = 0) : constant_(value) {}  // implicit: a fixed size is the simple case

  // Symbol number `id`, with 0 <= min <= opt <= max. Messages call it by its name.
  static Dim symbol(int id, std::int64_t min, std::int64_t opt, std::int64_t max, std::string name = {});
  // Loop variable number `id`, in [0, extent).
  static Dim variable(int id, const Dim& extent);
  static Dim of(Term term);
  static Dim of(Atom atom);

  bool is_constant() const { return !terms_; }
  // Throws Unsupported if the value is known only at run time.
  std::int64_t constant() const;

  // The value is constant_term() plus the sum of terms().
  std::int64_t constant_term() const { return constant_; }
  std::span<const Term> terms() const;
  // The atom, if the expression is nothing else.
  const Atom* as_atom() const;

  // Bounds that always hold; they need not be reached.
  std::int64_t lowest() const;
  std::int64_t highest() const;
  // The value with each symbol at `opt` and each variable at 0.
  std::int64_t typical() const;
  // The value with each symbol, variable and opaque atom at its `lowest`, `opt` or `highest`.
  std::int64_t estimate(std::int64_t Atom::*corner) const;

  // `leaf` gives each symbol's and variable's value.
  std::int64_t evaluate(const std::function<std::int64_t(const Atom&)>& leaf) const;
  // Replaces the symbols and variables for which `leaf` gives a value, all at once.
  Dim substitute(const std::function<std::optional<Dim>(const Atom&)>& leaf) const;
  // Whether `test` holds for any atom, at any depth. Variables' extents are not searched, and of an opaque
  // atom's parts only the symbols.
  bool any_atom(const std::function<bool(const Atom&)>& test) const;
  bool uses_variable(int id) const;
  bool uses_symbol(int id) const;
  bool has_variables() const;

  // The atoms in it, counted at every depth: a measure of the work to evaluate it.
  std::int64_t weight() const;
  std::string text() const;

  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  // An order of forms, for maps and sorting. To compare values, use always_less().
  friend std::strong_ordering compare(const Dim& a, const Dim& b);
  friend bool operator==(const Dim& a, const Dim& b) { return std::is_eq(compare(a, b)); }

  // Sorts and merges `terms`, and does no more.
  static Dim sum(std::vector<Term> terms, std::int64_t constant);

 private:
  std::int64_t constant_;
  std::shared_ptr<const std::vector<Term>> terms_;
};

struct Atom {
  enum class Kind { Symbol, Variable, FloorDiv, Mod, Min, Max, Float };
  Kind kind{};
  int id = 0;       // of a symbol or variable; a Float's FloatOp
  Dim left, right;  // the operands; a variable's extent is `left`
  std::int64_t lowest = 0, highest = 0;
  std::int64_t opt = 0;  // of a symbol or an opaque atom
  Dim quotient;          // of a Mod: floor_div(left, right)
  std::int64_t weight = 1;
  std::string name;  // of a symbol
  // For symbols that share out one tensor's elements: the first one's id, and the most that any of them
  // multiply to.
  int group = -1;
  std::int64_t group_highest = 0;
  // A Float, or a size whose form has grown long, is opaque: the host computes it, and the algebra takes it
  // for one more symbol. So a chain of sizes, each of which holds the last one twice, costs linear time.
  bool is_opaque = false;
  std::uint64_t fingerprint = 0;  // of an opaque atom's form
  std::vector<AtomPtr> symbols;   // in an opaque atom

  bool is_leaf() const { return kind == Kind::Symbol || kind == Kind::Variable; }
  bool divides() const { return kind == Kind::FloorDiv || kind == Kind::Mod; }
  // Its value, from those of `left` and `right`.
  std::int64_t apply(std::int64_t a, std::int64_t b) const;
  // `right`, as code must compute it.
  Dim safe_right() const;
};

std::strong_ordering compare(const Atom& a, const Atom& b);

inline Dim operator-(const Dim& a) { return a * -1; }
inline Dim operator-(const Dim& a, const Dim& b) { return a + -b; }
inline Dim& operator+=(Dim& a, const Dim& b) { return a = a + b; }
inline Dim& operator*=(Dim& a, const Dim& b) { return a = a * b; }

// A divisor below 1 counts as 1.
Dim floor_div(const Dim& a, const Dim& divisor);
Dim floor_mod(const Dim& a, const Dim& divisor);
Dim ceil_div(const Dim& a, const Dim& divisor);
// Whether it is seen never to be negative. A division by any other size does not simplify.
bool can_divide_by(const Dim& divisor);
// The quotient, if the division is seen to leave no remainder.
std::optional<Dim> exact_div(const Dim& a, const Dim& divisor);

Dim min(const Dim& a, const Dim& b);
Dim max(const Dim& a, const Dim& b);
// 1 or 0.
Dim is_less(const Dim& a, const Dim& b);
Dim is_equal(const Dim& a, const Dim& b);

// A bound in terms of the symbols alone. It keeps what intervals lose: that i < s for a variable i of extent
// s.
Dim bound(const Dim& dim, bool upper);

// True only where it can be proved for every value of the symbols and variables.
bool always_less(const Dim& a, const Dim& b);
bool always_at_most(const Dim& a, const Dim& b);

using Dims = std::vector<Dim>;

struct DimOrder {
  bool operator()(const Dim& a, const Dim& b) const { return std::is_lt(compare(a, b)); }
};

// Each once, in order.
std::vector<AtomPtr> symbols_in(const Dim& dim);

Dim product(std::span<const Dim> dims);
// "1x(2*<batch>)x4", or "scalar".
std::string shape_text(std::span<const Dim> dims);

}  // namespace tare
