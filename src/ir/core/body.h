#pragma once

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/dim.h"
#include "base/fault.h"
#include "ir/core/op.h"

namespace tare::ir {

// An index into Graph::values.
using ValueId = int;
constexpr ValueId kNoValue = -1;

// An index into Body::code.
using Ref = int;

// In an index, variable k is axis k of the node, and variable kFirstComputed + r is the AsIndex at Ref r.
constexpr int kFirstComputed = 1024;

struct Instr {
  Op op{};
  DataType type{};                        // of the result
  std::array<Ref, 3> args{-1, -1, -1};    // earlier instructions
  ValueId source = kNoValue;              // Load
  Dim index;                              // Index; Load: the flat offset; AsIndex: the extent; Result: which
  Scalar constant;                        // Constant
  DataType narrow{};                      // Narrow
  std::shared_ptr<const CheckSite> site;  // Check

  std::span<const Ref> operands() const { return {args.data(), static_cast<std::size_t>(arity(op))}; }
  // The operands, and the AsIndex instructions that its index uses.
  std::vector<Ref> dependencies() const;
  // Whether it rounds a float to a quantised tensor's code.
  bool quantizes() const { return op == Op::Narrow && is_float(type) && !is_half(narrow); }
};

// An order of instructions' forms.
std::strong_ordering compare(const Instr& a, const Instr& b);
inline bool operator==(const Instr& a, const Instr& b) { return std::is_eq(compare(a, b)); }

// Writes `value` to element `offset` of `target`, rounding or wrapping to the target's type. Offsets use no
// computed variable, and a target's stores reach each of its elements exactly once.
struct Store {
  ValueId target = kNoValue;
  Dim offset;
  Ref value = -1;
  // Max or Min, only after the last passes: every position combines its value with the one element, which an
  // earlier node has set to 0.
  std::optional<Op> peak;

  bool operator==(const Store&) const = default;
};

// A scalar program, evaluated at each position of a node's axes. It has no branches.
struct Body {
  std::vector<Instr> code;
  std::vector<Store> stores;

  bool operator==(const Body&) const = default;
};

bool has_checks(const Body& body);

// Drops the instructions that no store or check needs.
void remove_dead_code(Body& body);

// For each instruction, whether its value changes along any of axes [first_axis, end_axis).
// A Result changes along every axis. A reduction is constant along the axes from `first_reduced` on.
std::vector<bool> varies_along(const Body& body, int first_axis, int end_axis,
                               int first_reduced = kFirstComputed);

// For each instruction, the rounds of dependent reductions that it waits for.
std::vector<int> rounds_of(const Body& body);

}  // namespace tare::ir
