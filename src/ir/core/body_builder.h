#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>

#include "ir/core/graph.h"

namespace tare::ir {

// Writes a Body. It shares equal instructions, folds constants and drops identities such as x * 1, so the Ref
// that it returns may be an earlier one. The graph must outlive it.
class BodyBuilder {
 public:
  explicit BodyBuilder(const Graph& graph) : graph_(graph) {}

  // `type` may be a stored type; the result has its compute type.
  Ref constant(DataType type, Scalar value);
  Ref number(DataType type, double value);
  Ref integer(std::int64_t value) { return constant(DataType::Int64, {.integer = value}); }
  Ref index(const Dim& index);
  Ref result(DataType type);

  // The position must be in bounds everywhere, even where a Select drops the value. Wrap it with floor_mod
  // (which keeps vector loads possible) or clamp it with min and max.
  Ref load(ValueId source, std::span<const Dim> position);
  Ref load_flat(ValueId source, const Dim& offset);
  // As load(), under NumPy's broadcasting: aligned at the last axis, with size 1 stretched.
  Ref load_broadcast(ValueId source, std::span<const Dim> position);

  // Turns an Int64 into an index, clamped to [0, extent).
  Dim as_index(Ref value, const Dim& extent);

  // Any operation from Neg on.
  Ref apply(Op op, Ref a, Ref b = -1, Ref c = -1);
  Ref select(Ref condition, Ref yes, Ref no) { return apply(Op::Select, condition, yes, no); }
  // a < b, as a Bool.
  Ref index_less(const Dim& a, const Dim& b);
  // Of Int64s: whether the value lies in [low, high]. check() also fails the run if not.
  Ref is_within(Ref value, Ref low, Ref high);
  Ref check(Ref value, Ref low, Ref high, std::shared_ptr<const CheckSite> site);
  // To the compute type of `type`.
  Ref convert(Ref value, DataType type);
  Ref narrow(Ref value, DataType stored);

  const Instr& operator[](Ref ref) const { return body_.code.at(ref); }
  DataType type_of(Ref ref) const { return (*this)[ref].type; }

  // Adds an instruction like this one, whose operands are this body's.
  Ref replay(const Instr& instr);

  // Offered each copied instruction, with its operands and index already translated. It may give a
  // replacement.
  using Rewrite = std::function<std::optional<Ref>(const Instr& translated, Ref original)>;
  // Copies another body's code, with its axis k at position[k]. Returns where each instruction went.
  std::vector<Ref> append(const Body& other, std::span<const Dim> position, const Rewrite& rewrite = {});
  // As append(), and also copies the stores.
  std::vector<Ref> append_with_stores(const Body& other, std::span<const Dim> position,
                                      const Rewrite& rewrite = {});

  void store(ValueId target, const Dim& offset, Ref value);
  // Removes dead code, which invalidates every Ref.
  Body finish();

 private:
  struct InstrOrder {
    bool operator()(const Instr& a, const Instr& b) const;
  };

  Ref intern(const Instr& instr);
  std::optional<Ref> simplify(Op op, Ref a, Ref b, Ref c);
  Dim index_of(Ref as_index) const;
  bool is_code(Ref ref) const;

  const Graph& graph_;
  Body body_;
  std::map<Instr, Ref, InstrOrder> known_;
};

}  // namespace tare::ir
