#include "ir/core/body.h"

#include <algorithm>
#include <bit>
#include <tuple>

namespace tare::ir {
namespace {

bool is_computed(const Atom& atom) { return atom.kind == Atom::Kind::Variable && atom.id >= kFirstComputed; }

}  // namespace

std::vector<Ref> Instr::dependencies() const {
  std::vector<Ref> refs(operands().begin(), operands().end());
  index.any_atom([&](const Atom& atom) {
    if (is_computed(atom)) refs.push_back(atom.id - kFirstComputed);
    return false;
  });
  return refs;
}

std::strong_ordering compare(const Instr& a, const Instr& b) {
  const auto key = [](const Instr& instr) {
    return std::tuple(instr.op, instr.type, instr.args[0], instr.args[1], instr.args[2], instr.source,
                      instr.narrow, instr.constant.integer,
                      std::bit_cast<std::uint64_t>(instr.constant.real));
  };
  const auto order = key(a) <=> key(b);
  if (std::is_neq(order)) return order;
  return a.op == Op::Check ? *a.site <=> *b.site : compare(a.index, b.index);
}

bool has_checks(const Body& body) { return std::ranges::count(body.code, Op::Check, &Instr::op) != 0; }

void remove_dead_code(Body& body) {
  std::vector<bool> live(body.code.size());
  for (const Store& store : body.stores) live.at(store.value) = true;
  for (Ref ref = static_cast<Ref>(body.code.size()) - 1; ref >= 0; --ref) {
    if (body.code[ref].op == Op::Check) live[ref] = true;
    if (!live[ref]) continue;
    for (const Ref used : body.code[ref].dependencies()) live[used] = true;
  }
  if (std::find(live.begin(), live.end(), false) == live.end()) return;

  std::vector<Ref> moved(body.code.size(), -1);
  std::vector<Instr> code;
  for (std::size_t ref = 0; ref < body.code.size(); ++ref) {
    if (!live[ref]) continue;
    moved[ref] = static_cast<Ref>(code.size());
    Instr& instr = code.emplace_back(std::move(body.code[ref]));
    for (int i = 0; i < arity(instr.op); ++i) instr.args[i] = moved[instr.args[i]];
    if (!instr.index.any_atom(is_computed)) continue;
    instr.index = instr.index.substitute([&](const Atom& leaf) -> std::optional<Dim> {
      if (!is_computed(leaf)) return std::nullopt;
      return Dim::variable(kFirstComputed + moved[leaf.id - kFirstComputed], leaf.left);
    });
  }
  body.code = std::move(code);
  for (Store& store : body.stores) store.value = moved[store.value];
}

std::vector<bool> varies_along(const Body& body, int first_axis, int end_axis, int first_reduced) {
  const auto on_axes = [&](const Atom& atom) {
    return atom.kind == Atom::Kind::Variable && atom.id >= first_axis && atom.id < end_axis;
  };
  std::vector<bool> varies;
  for (const Instr& instr : body.code) {
    bool changes = instr.op == Op::Result || instr.index.any_atom(on_axes);
    for (const Ref used : instr.dependencies()) changes = changes || varies[used];
    varies.push_back(changes && first_axis < end_axis &&
                     !(is_reduction(instr.op) && first_axis >= first_reduced));
  }
  return varies;
}

std::vector<int> rounds_of(const Body& body) {
  std::vector<int> rounds;
  for (const Instr& instr : body.code) {
    int round = 0;
    for (const Ref used : instr.dependencies()) round = std::max(round, rounds[used]);
    rounds.push_back(round + (is_reduction(instr.op) ? 1 : 0));
  }
  return rounds;
}

}  // namespace tare::ir
