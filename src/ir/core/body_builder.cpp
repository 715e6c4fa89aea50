#include "ir/core/body_builder.h"

#include "ir/core/gelu.h"
#include "ir/core/indexing.h"

namespace tare::ir {
namespace {

bool is_number(const Instr& instr, int number) {
  if (instr.op != Op::Constant) return false;
  return is_float(instr.type) ? instr.constant.real == number : instr.constant.integer == number;
}

}  // namespace

bool BodyBuilder::InstrOrder::operator()(const Instr& a, const Instr& b) const {
  return std::is_lt(compare(a, b));
}

Ref BodyBuilder::intern(const Instr& instr) {
  const auto [entry, is_new] = known_.try_emplace(instr, static_cast<Ref>(body_.code.size()));
  if (is_new) body_.code.push_back(instr);
  return entry->second;
}

Ref BodyBuilder::constant(DataType type, Scalar value) {
  type = compute_type(type);
  const Scalar exact = is_float(type) ? Scalar{.real = value.real} : Scalar{.integer = value.integer};
  return intern({.op = Op::Constant, .type = type, .constant = ir::narrow(exact, type)});
}

Ref BodyBuilder::number(DataType type, double value) {
  return constant(type, ir::convert({.real = value}, DataType::Float64, compute_type(type)));
}

Ref BodyBuilder::index(const Dim& index) {
  if (index.is_constant()) return integer(index.constant());
  return intern({.op = Op::Index, .type = DataType::Int64, .index = index});
}

Ref BodyBuilder::result(DataType type) { return intern({.op = Op::Result, .type = compute_type(type)}); }

Ref BodyBuilder::load(ValueId source, std::span<const Dim> position) {
  return load_flat(source, flatten(position, graph_[source].shape));
}

Ref BodyBuilder::load_flat(ValueId source, const Dim& offset) {
  const Value& value = graph_[source];
  if (value.data && value.data->empty()) return number(value.type, 0);  // no run gets here
  if (value.data && !value.parameter && offset.is_constant()) {
    const std::size_t size = size_of(value.type);
    return constant(value.type,
                    read_scalar(value.data->slice(offset.constant() * size, size).data(), value.type));
  }
  return intern({.op = Op::Load, .type = compute_type(value.type), .source = source, .index = offset});
}

Ref BodyBuilder::load_broadcast(ValueId source, std::span<const Dim> position) {
  const Dims& shape = graph_[source].shape;
  ensure(shape.size() <= position.size(), "broadcasting never drops an axis");
  Dims own(position.end() - shape.size(), position.end());
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) own[axis] = 0;
    // An open size that is 1 in this run stretches too.
    if (shape[axis].is_constant() || shape[axis].lowest() > 1) continue;
    const Atom* variable = own[axis].as_atom();
    const bool is_own =
        variable != nullptr && variable->kind == Atom::Kind::Variable && variable->left == shape[axis];
    if (!is_own && !always_less(own[axis], shape[axis])) own[axis] *= is_less(1, shape[axis]);
  }
  return load(source, own);
}

Dim BodyBuilder::as_index(Ref value, const Dim& extent) {
  ensure(type_of(value) == DataType::Int64, "an index is an Int64");
  return index_of(
      replay({.op = Op::AsIndex, .type = DataType::Int64, .args = {value, -1, -1}, .index = max(extent, 1)}));
}

Dim BodyBuilder::index_of(Ref as_index) const {
  const Instr& instr = (*this)[as_index];
  if (instr.op == Op::AsIndex) return Dim::variable(kFirstComputed + as_index, instr.index);
  return instr.op == Op::Constant ? Dim(instr.constant.integer) : instr.index;
}

std::optional<Ref> BodyBuilder::simplify(Op op, Ref a, Ref b, Ref c) {
  if (is_reduction(op)) return std::nullopt;
  const Instr x = (*this)[a], y = b < 0 ? x : (*this)[b];
  if (op == Op::Select) {
    if (x.op == Op::Constant) return x.constant.integer != 0 ? b : c;
    if (x.op == Op::Not) return select(x.args[0], c, b);
    return b == c ? std::optional(b) : std::nullopt;
  }
  if (x.op == Op::Constant && y.op == Op::Constant) {
    return constant(is_comparison(op) ? DataType::Bool : x.type,
                    ir::apply(op, x.type, x.constant, y.constant));
  }
  if (op == Op::Not && x.op == Op::Not) return x.args[0];
  if (const auto gelu = op == Op::Mul && x.type == DataType::Float32 ? match_gelu(body_, a, b) : std::nullopt)
    return apply(gelu->first, gelu->second);
  // Dropping x + 0 can only change the sign of a zero.
  if ((op == Op::Add || op == Op::Sub) && is_number(y, 0)) return a;
  if ((op == Op::Mul || op == Op::Div || op == Op::Pow) && is_number(y, 1)) return a;
  if ((op == Op::Add && is_number(x, 0)) || (op == Op::Mul && is_number(x, 1))) return b;
  if (x.type == DataType::Bool && (op == Op::And || op == Op::Or)) {
    const int neutral = op == Op::And ? 1 : 0;
    if (x.op == Op::Constant) return is_number(x, neutral) ? b : a;
    if (y.op == Op::Constant) return is_number(y, neutral) ? a : b;
  }
  const auto is_index = [](const Instr& i) { return i.op == Op::Index || i.op == Op::Constant; };
  if ((op == Op::Less || op == Op::LessEqual) && x.type == DataType::Int64 && is_index(x) && is_index(y)) {
    const Dim left = index_of(a), right = index_of(b);
    const bool strict = op == Op::Less;
    if (strict ? always_less(left, right) : always_at_most(left, right)) return number(DataType::Bool, 1);
    if (strict ? always_at_most(right, left) : always_less(right, left)) return number(DataType::Bool, 0);
  }
  return std::nullopt;
}

Ref BodyBuilder::apply(Op op, Ref a, Ref b, Ref c) {
  ensure(op >= Op::Neg && arity(op) == 1 + (b >= 0) + (c >= 0), "an operation has its number of operands");
  const DataType type = type_of(op == Op::Select ? b : a);
  const Ref last = op == Op::Select ? c : b;
  if (last >= 0 && type_of(last) != type) {
    fail(ErrorCode::InvalidModel, "{} is given both {} and {}; its operands must have one type", name_of(op),
         name_of(type), name_of(type_of(last)));
  }
  const bool is_bitwise = op == Op::Not || (op >= Op::And && op <= Op::ShiftRight);
  if ((needs_float(op) && !is_float(type)) || (is_bitwise && is_float(type))) {
    fail(ErrorCode::InvalidModel, "{} is not defined on {}", name_of(op), name_of(type));
  }
  if (op == Op::Select && type_of(a) != DataType::Bool) {
    fail(ErrorCode::InvalidModel, "a condition is {}; it must be bool", name_of(type_of(a)));
  }
  if (const auto simpler = simplify(op, a, b, c)) return *simpler;
  return intern({.op = op, .type = is_comparison(op) ? DataType::Bool : type, .args = {a, b, c}});
}

Ref BodyBuilder::index_less(const Dim& a, const Dim& b) {
  const Ref left = index(a);
  return apply(Op::Less, left, index(b));
}

Ref BodyBuilder::is_within(Ref value, Ref low, Ref high) {
  const Ref is_above = apply(Op::LessEqual, low, value);
  return apply(Op::And, is_above, apply(Op::LessEqual, value, high));
}

Ref BodyBuilder::check(Ref value, Ref low, Ref high, std::shared_ptr<const CheckSite> site) {
  ensure(type_of(value) == DataType::Int64, "a checked value is an Int64");
  if (const Ref holds = is_within(value, low, high); is_number((*this)[holds], 1)) return holds;
  return intern(
      {.op = Op::Check, .type = DataType::Bool, .args = {value, low, high}, .site = std::move(site)});
}

bool BodyBuilder::is_code(Ref ref) const {
  return (*this)[ref].quantizes() && is_integer((*this)[ref].narrow);
}

Ref BodyBuilder::convert(Ref value, DataType type) {
  type = compute_type(type);
  const Instr from = (*this)[value];
  if (from.type == type) return value;
  if (from.op == Op::Constant) return constant(type, ir::convert(from.constant, from.type, type));
  if (from.op == Op::Convert && type_of(from.args[0]) == DataType::Bool) return convert(from.args[0], type);
  if (from.op == Op::Convert && from.type == DataType::Int64 && type == DataType::Float32 &&
      is_code(from.args[0]))
    return from.args[0];
  return intern({.op = Op::Convert, .type = type, .args = {value, -1, -1}});
}

Ref BodyBuilder::narrow(Ref value, DataType stored) {
  const Instr from = (*this)[value];
  ensure(from.type == compute_type(stored) || (from.type == DataType::Float32 && size_of(stored) <= 2),
         "narrowing stays within a compute type, or quantises");
  // A code is exact as a float and as an integer.
  const bool converts = from.op == Op::Convert && is_integer(stored);
  const Instr& source = converts ? (*this)[from.args[0]] : from;
  const bool is_exact = from.type == stored || (source.op == Op::Narrow && source.narrow == stored) ||
                        (source.op == Op::Load && graph_[source.source].type == stored) ||
                        (from.op == Op::Convert && type_of(from.args[0]) == DataType::Bool);
  if (is_exact) return value;
  if (from.op == Op::Constant) return constant(from.type, ir::narrow(from.constant, from.type, stored));
  return intern({.op = Op::Narrow, .type = from.type, .args = {value, -1, -1}, .narrow = stored});
}

Ref BodyBuilder::replay(const Instr& instr) {
  const auto [a, b, c] = instr.args;
  switch (instr.op) {
    case Op::Constant:
    case Op::Result: return intern(instr);
    case Op::Index: return index(instr.index);
    case Op::Load: return load_flat(instr.source, instr.index);
    case Op::AsIndex:
      if ((*this)[a].op != Op::Constant && (*this)[a].op != Op::Index) return intern(instr);
      return index(max(min(index_of(a), instr.index - 1), 0));
    case Op::Check: return check(a, b, c, instr.site);
    case Op::Convert: return convert(a, instr.type);
    case Op::Narrow: return narrow(a, instr.narrow);
    default: return apply(instr.op, a, b, c);
  }
}

std::vector<Ref> BodyBuilder::append(const Body& other, std::span<const Dim> position,
                                     const Rewrite& rewrite) {
  std::vector<Ref> moved;
  for (Instr instr : other.code) {
    for (int i = 0; i < arity(instr.op); ++i) instr.args[i] = moved[instr.args[i]];
    instr.index = instr.index.substitute([&](const Atom& leaf) -> std::optional<Dim> {
      if (leaf.kind != Atom::Kind::Variable) return std::nullopt;
      if (leaf.id >= kFirstComputed) return index_of(moved[leaf.id - kFirstComputed]);
      ensure(leaf.id < position.size(), "every axis is given a position");
      return position[leaf.id];
    });
    const auto replacement = rewrite ? rewrite(instr, static_cast<Ref>(moved.size())) : std::nullopt;
    moved.push_back(replacement ? *replacement : replay(instr));
  }
  return moved;
}

std::vector<Ref> BodyBuilder::append_with_stores(const Body& other, std::span<const Dim> position,
                                                 const Rewrite& rewrite) {
  std::vector<Ref> moved = append(other, position, rewrite);
  for (const Store& old : other.stores)
    body_.stores.push_back({old.target, at_position(old.offset, position), moved[old.value], old.peak});
  return moved;
}

void BodyBuilder::store(ValueId target, const Dim& offset, Ref value) {
  body_.stores.push_back({target, offset, value});
}

Body BodyBuilder::finish() {
  remove_dead_code(body_);
  known_.clear();
  return std::exchange(body_, {});
}

}  // namespace tare::ir
