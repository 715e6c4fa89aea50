#pragma once

#include <limits>
#include <span>
#include <variant>

#include "ir/core/body_builder.h"

// Lets an importer write a scalar formula as a formula.
namespace tare::onnx {

using ir::Op;
using ir::ValueId;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// A scalar in the body that is being written. It has a compute type.
class Expr {
 public:
  Expr(ir::BodyBuilder& body, ir::Ref ref) : body_(&body), ref_(ref) {}

  ir::BodyBuilder& body() const { return *body_; }
  ir::Ref ref() const { return ref_; }
  DataType type() const { return body_->type_of(ref_); }

  // A number of this one's type.
  Expr like(double number) const { return {*body_, body_->number(type(), number)}; }
  // To the compute type of `type`.
  Expr to(DataType type) const { return {*body_, body_->convert(ref_, type)}; }
  // As to(), then rounded or wrapped as `stored` would.
  Expr stored_as(DataType stored) const;
  // Clamped to [0, extent).
  Dim as_index(const Dim& extent) const { return body_->as_index(ref_, extent); }

 private:
  ir::BodyBuilder* body_;
  ir::Ref ref_;
};

// A number takes the type of the other operand, which must be an Expr.
using Operand = std::variant<Expr, double>;

Expr apply(Op op, Expr x);
Expr apply(Op op, const Operand& a, const Operand& b);
Expr select(Expr condition, const Operand& yes, const Operand& no);

// Hidden behind a concept, so that they are never tried on other types.
template <class A, class B>
concept Operands = (std::same_as<A, Expr> && (std::same_as<B, Expr> || std::is_arithmetic_v<B>)) ||
                   (std::is_arithmetic_v<A> && std::same_as<B, Expr>);

#define TARE_EXPR_OPERATOR(symbol, op, first, second)        \
  template <class A, class B>                                \
  requires Operands<A, B> Expr operator symbol(A a, B b) {   \
    return onnx::apply(op, operand(first), operand(second)); \
  }
inline Operand operand(Expr x) { return x; }
inline Operand operand(double number) { return number; }
TARE_EXPR_OPERATOR(+, Op::Add, a, b)
TARE_EXPR_OPERATOR(-, Op::Sub, a, b)
TARE_EXPR_OPERATOR(*, Op::Mul, a, b)
TARE_EXPR_OPERATOR(/, Op::Div, a, b)
TARE_EXPR_OPERATOR(&, Op::And, a, b)
TARE_EXPR_OPERATOR(|, Op::Or, a, b)
TARE_EXPR_OPERATOR(<, Op::Less, a, b)
TARE_EXPR_OPERATOR(<=, Op::LessEqual, a, b)
TARE_EXPR_OPERATOR(>, Op::Less, b, a)
TARE_EXPR_OPERATOR(>=, Op::LessEqual, b, a)
#undef TARE_EXPR_OPERATOR

inline Expr operator-(Expr x) { return apply(Op::Neg, x); }
inline Expr operator!(Expr x) { return apply(Op::Not, x); }
inline Expr equal(const Operand& a, const Operand& b) { return apply(Op::Equal, a, b); }
inline Expr minimum(const Operand& a, const Operand& b) { return apply(Op::Min, a, b); }
inline Expr maximum(const Operand& a, const Operand& b) { return apply(Op::Max, a, b); }
inline Expr clamp(Expr x, const Operand& low, const Operand& high) { return minimum(maximum(x, low), high); }
inline Expr is_nan(Expr x) { return !equal(x, x); }
// Combines one or more operands, from the left.
Expr fold(Op op, std::span<const Expr> operands);
// By multiplication, where the exponent is a small whole number.
Expr power(Expr x, double exponent);

// The position whose element is being defined, and the leaves of its formula.
class At {
 public:
  At(ir::BodyBuilder& body, const Dims& position) : body_(body), position_(position) {}

  const Dims& position() const { return position_; }
  const Dim& operator[](std::size_t axis) const { return position_.at(axis); }
  // The position, with one axis changed.
  Dims with(std::size_t axis, const Dim& index) const;

  // `value` at this position, under broadcasting.
  Expr operator()(ValueId value) const { return broadcast(value, position_); }
  Expr broadcast(ValueId value, const Dims& position) const {
    return {body_, body_.load_broadcast(value, position)};
  }
  // The position must be in bounds, even where a select() drops the value.
  Expr load(ValueId value, const Dims& position) const { return {body_, body_.load(value, position)}; }
  Expr load_flat(ValueId value, const Dim& offset) const { return {body_, body_.load_flat(value, offset)}; }

  Expr number(DataType type, double value) const { return {body_, body_.number(type, value)}; }
  Expr constant(DataType type, ir::Scalar value) const { return {body_, body_.constant(type, value)}; }
  Expr index(const Dim& value) const { return {body_, body_.index(value)}; }
  Expr less(const Dim& a, const Dim& b) const { return {body_, body_.index_less(a, b)}; }
  // Whether each index lies in [0, its extent).
  Expr inside(std::span<const Dim> position, std::span<const Dim> extents) const;

 private:
  ir::BodyBuilder& body_;
  const Dims& position_;
};

}  // namespace tare::onnx
