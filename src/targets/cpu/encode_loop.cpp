#include "targets/cpu/encode_loop.h"

#include <bit>
#include <map>

#include "format/validate_cpu.h"
#include "ir/core/quantization.h"

namespace tare::targets::cpu {
namespace {

using format::CpuInstrT;
using format::CpuOp;

CpuOp file_op(ir::Op op) {
  switch (op) {
#define TARE_CASE(name, ...) \
  case ir::Op::name: return CpuOp::name;
    TARE_SCALAR_OPS(TARE_CASE)
#undef TARE_CASE
    case ir::Op::AsIndex:
    case ir::Op::Result: break;
  }
  fail_invariant("a loop's operation has a number in the file");
}

CpuOp file_op(Atom::Kind kind) {
  if (kind == Atom::Kind::FloorDiv) return CpuOp::FloorDiv;
  if (kind == Atom::Kind::Mod) return CpuOp::FloorMod;
  return kind == Atom::Kind::Min ? CpuOp::Min : CpuOp::Max;
}

std::uint64_t bits_of(ir::Scalar value, DataType type) {
  if (type == DataType::Float32) return std::bit_cast<std::uint32_t>(static_cast<float>(value.real));
  return type == DataType::Float64 ? std::bit_cast<std::uint64_t>(value.real) : value.integer;
}

CpuInstrT make_instr(CpuOp op, DataType type, std::vector<std::uint32_t> operands = {}) {
  CpuInstrT instr;
  instr.op = op;
  instr.type = static_cast<std::uint8_t>(type);
  instr.operands = std::move(operands);
  return instr;
}

Dim dim_of(const AtomPtr& atom) { return Dim::of({.coefficient = 1, .factors = {atom}}); }

bool is_axis(const Atom& atom) { return atom.kind == Atom::Kind::Variable && atom.id < ir::kFirstComputed; }

class Encoder {
 public:
  Encoder(const ir::Node& node, Lowering& lowering) : node_(node), lowering_(lowering) {}

  format::CpuLoopT encode() && {
    loop_.axes = lowering_.program().exprs(node_.axes);
    loop_.kept = node_.as<ir::Reduce>() != nullptr ? node_.as<ir::Reduce>()->kept : node_.axes.size();
    for (const ir::Instr& instr : node_.body.code) places_.push_back(encode_instr(instr));
    for (const ir::Store& store : node_.body.stores) {
      add_access(make_instr(CpuOp::Store, node_.body.code.at(store.value).type, {places_.at(store.value)}),
                 store.target, store.offset);
    }
    return std::move(loop_);
  }

 private:
  std::uint32_t add(CpuInstrT instr) {
    loop_.code.push_back(std::make_unique<CpuInstrT>(std::move(instr)));
    return loop_.code.size() - 1;
  }

  std::uint32_t add_integer(CpuOp op, std::uint32_t a, std::uint32_t b) {
    return add(make_instr(op, DataType::Int64, {a, b}));
  }

  std::uint32_t add_access(CpuInstrT instr, ir::ValueId value, const Dim& offset) {
    instr.index = affine_part(offset, instr.operands);
    instr.buffer = lowering_.buffer(value);
    instr.stored = static_cast<std::uint8_t>(lowering_.graph()[value].type);
    return add(std::move(instr));
  }

  std::uint32_t encode_instr(const ir::Instr& instr) {
    if (instr.op == ir::Op::Index) return integer(instr.index);
    std::vector<std::uint32_t> operands;
    for (const ir::Ref operand : instr.operands()) operands.push_back(places_.at(operand));
    if (instr.op == ir::Op::AsIndex) {
      const std::uint32_t capped = add_integer(CpuOp::Min, operands.front(), integer(instr.index - 1));
      return add_integer(CpuOp::Max, capped, integer(0));
    }
    CpuInstrT encoded = make_instr(file_op(instr.op), instr.type, std::move(operands));
    if (instr.op == ir::Op::Load) return add_access(std::move(encoded), instr.source, instr.index);
    if (instr.op == ir::Op::Check) encoded.buffer = lowering_.program().add_fault(*instr.site);
    if (instr.op == ir::Op::Constant) encoded.bits = bits_of(instr.constant, instr.type);
    if (instr.op == ir::Op::Narrow) encoded.stored = static_cast<std::uint8_t>(instr.narrow);
    return add(std::move(encoded));
  }

  // Appends the other terms to `rest` one by one, so that the device can tell along which axes each changes.
  std::unique_ptr<format::CpuIndexT> affine_part(const Dim& index, std::vector<std::uint32_t>& rest) {
    Dim offset = index.constant_term();
    Dims strides;
    for (const Term& term : index.terms()) {
      Dim scale = term.coefficient;
      std::vector<AtomPtr> varying;
      for (const AtomPtr& factor : term.factors) {
        if (dim_of(factor).has_variables()) {
          varying.push_back(factor);
        } else {
          scale *= dim_of(factor);
        }
      }
      if (varying.empty()) {
        offset += scale;
      } else if (varying.size() == 1 && is_axis(*varying.front())) {
        strides.resize(node_.axes.size());
        strides.at(varying.front()->id) += scale;
      } else {
        rest.push_back(product_of(varying, scale));
      }
    }
    auto affine = std::make_unique<format::CpuIndexT>();
    affine->offset = lowering_.program().expr(offset);
    affine->strides = lowering_.program().exprs(strides);
    return affine;
  }

  std::uint32_t product_of(const std::vector<AtomPtr>& factors, const Dim& scale) {
    std::uint32_t product = integer(dim_of(factors.front()));
    for (std::size_t i = 1; i < factors.size(); ++i) {
      product = add_integer(CpuOp::Mul, product, integer(dim_of(factors[i])));
    }
    return scale == 1 ? product : add_integer(CpuOp::Mul, product, integer(scale));
  }

  std::uint32_t integer(const Dim& index) {
    if (const auto known = integers_.find(index); known != integers_.end()) return known->second;
    return integers_.emplace(index, compute_integer(index)).first->second;
  }

  std::uint32_t compute_integer(const Dim& index) {
    if (const Atom* atom = index.as_atom(); atom != nullptr && index.has_variables() && !is_axis(*atom)) {
      if (atom->kind == Atom::Kind::Variable) return places_.at(atom->id - ir::kFirstComputed);
      const std::uint32_t left = integer(atom->left);
      return add_integer(file_op(atom->kind), left, integer(atom->safe_right()));
    }
    std::vector<std::uint32_t> rest;
    CpuInstrT affine = make_instr(CpuOp::Index, DataType::Int64);
    affine.index = affine_part(index, rest);
    std::uint32_t sum = add(std::move(affine));
    for (const std::uint32_t term : rest) sum = add_integer(CpuOp::Add, sum, term);
    return sum;
  }

  const ir::Node& node_;
  Lowering& lowering_;
  format::CpuLoopT loop_;
  std::vector<std::uint32_t> places_;  // of the body's instructions in the loop's code
  std::map<Dim, std::uint32_t, DimOrder> integers_;
};

}  // namespace

format::CpuLoopT encode_loop(const ir::Node& node, Lowering& lowering) {
  if (node.axes.size() > format::kMaxCpuAxes) {
    fail(ErrorCode::LimitExceeded, "a loop has {} axes, and the CPU target takes at most {}",
         node.axes.size(), format::kMaxCpuAxes);
  }
  ir::Node direct = node;
  direct.body = ir::with_float_accesses(lowering.graph(), node.body);
  return Encoder(direct, lowering).encode();
}

}  // namespace tare::targets::cpu
