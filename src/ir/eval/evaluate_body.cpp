#include "ir/eval/evaluate_body.h"

#include <algorithm>

#include "ir/eval/evaluate.h"

namespace tare::ir {
namespace {

Scalar reduce_row(const Instr& instr, const std::vector<Scalar>& row) {
  const DataType wide = is_float(instr.type) ? DataType::Float64 : instr.type;
  Scalar total = identity_of(instr.op, wide);
  for (const Scalar element : row) total = apply(combiner_of(instr.op), wide, total, element);
  return convert(total, wide, instr.type);
}

}  // namespace

BodyEvaluator::BodyEvaluator(const Graph& graph, const Body& body, Shape axes,
                             const std::map<ValueId, Bytes>& inputs, std::span<const std::int64_t> symbols)
    : graph_(graph),
      body_(body),
      axes_(std::move(axes)),
      inputs_(inputs),
      symbols_(symbols),
      positions_(axes_.size()),
      values_(body.code.size()) {}

std::vector<std::int64_t> BodyEvaluator::atom_values(const Atom& atom) const {
  std::vector<std::int64_t> values(count_);
  if (atom.kind == Atom::Kind::Symbol || atom.is_opaque) {
    std::ranges::fill(values, evaluate_size(Dim::of(Term{1, {std::make_shared<Atom>(atom)}}), symbols_));
  } else if (atom.kind == Atom::Kind::Variable) {
    if (atom.id < kFirstComputed) return positions_.at(atom.id);
    for (std::size_t i = 0; i < count_; ++i) values[i] = values_[atom.id - kFirstComputed][i].integer;
  } else {
    const auto left = indices(atom.left), right = indices(atom.right);
    for (std::size_t i = 0; i < count_; ++i) values[i] = atom.apply(left[i], right[i]);
  }
  return values;
}

std::vector<std::int64_t> BodyEvaluator::indices(const Dim& index) const {
  std::vector<std::int64_t> total(count_, index.constant_term());
  for (const Term& term : index.terms()) {
    std::vector<std::int64_t> part = atom_values(*term.factors.front());
    for (std::size_t factor = 1; factor < term.factors.size(); ++factor) {
      const auto values = atom_values(*term.factors[factor]);
      for (std::size_t i = 0; i < count_; ++i) part[i] *= values[i];
    }
    for (std::size_t i = 0; i < count_; ++i) total[i] += term.coefficient * part[i];
  }
  return total;
}

void BodyEvaluator::run_instr(const Instr& instr, std::vector<Scalar>& out, std::span<const Scalar> results) {
  const auto each = [&](const auto& element) {
    out.resize(count_);
    for (std::size_t i = 0; i < count_; ++i) out[i] = element(i);
  };
  const auto operand = [&](int number) {
    return values_[instr.args[std::min(number, arity(instr.op) - 1)]].data();
  };
  const auto index = instr.op <= Op::Load ? indices(instr.index) : std::vector<std::int64_t>();
  if (instr.op == Op::Constant) return out.assign(count_, instr.constant);
  if (instr.op == Op::Result)
    return each([&](std::size_t i) { return results[results.size() / count_ * i + instr.index.constant()]; });
  if (instr.op == Op::Index) return each([&](std::size_t i) { return Scalar{.integer = index[i]}; });
  if (instr.op == Op::Load) {
    const DataType stored = graph_[instr.source].type;
    const Bytes& data = inputs_.at(instr.source);
    if (data.empty() && may_be_empty(graph_[instr.source].shape)) return out.assign(count_, {});
    const std::size_t size = size_of(stored), elements = data.size() / size;
    return each([&](std::size_t i) {
      ensure(static_cast<std::size_t>(index[i]) < elements, "a load is in bounds");
      return read_scalar(data.data() + index[i] * size, stored);
    });
  }
  if (is_reduction(instr.op)) return out.assign(count_, reduce_row(instr, values_[instr.args[0]]));
  const Scalar *a = operand(0), *b = operand(1), *c = operand(2);
  const DataType type = body_.code[instr.args[0]].type;
  switch (instr.op) {
    case Op::AsIndex:
      return each([&](std::size_t i) {
        return Scalar{.integer = std::clamp<std::int64_t>(a[i].integer, 0, index[i] - 1)};
      });
    case Op::Check:
      return each([&](std::size_t i) {
        const Fault fault{a[i].integer, b[i].integer, c[i].integer};
        if (fault.value < fault.low || fault.value > fault.high)
          fail(ErrorCode::InvalidArgument, "{}", fault_text(*instr.site, fault));
        return Scalar{.integer = 1};
      });
    case Op::Convert: return each([&](std::size_t i) { return convert(a[i], type, instr.type); });
    case Op::Narrow: return each([&](std::size_t i) { return narrow(a[i], type, instr.narrow); });
    case Op::Select: return each([&](std::size_t i) { return a[i].integer != 0 ? b[i] : c[i]; });
    default: return each([&](std::size_t i) { return apply(instr.op, type, a[i], b[i]); });
  }
}

void BodyEvaluator::run(std::int64_t first, std::int64_t count, std::span<const Scalar> results) {
  count_ = count;
  Shape position(axes_.size());
  for (std::size_t axis = axes_.size(); axis-- > 0; first /= axes_[axis]) {
    position[axis] = first % axes_[axis];
    positions_[axis].resize(count_);
  }
  for (std::size_t i = 0; i < count_; ++i) {
    for (std::size_t axis = 0; axis < axes_.size(); ++axis) positions_[axis][i] = position[axis];
    for (std::size_t axis = axes_.size(); axis-- > 0; position[axis] = 0) {
      if (++position[axis] < axes_[axis]) break;
    }
  }
  for (std::size_t ref = 0; ref < body_.code.size(); ++ref) run_instr(body_.code[ref], values_[ref], results);
}

}  // namespace tare::ir
