#include "format/exprs.h"

#include <algorithm>

#include "base/checked.h"
#include "base/float_sizes.h"
#include "base/size_rule.h"
#include "format/fields.h"
#include "format/validate.h"

namespace tare::format {
namespace {

std::int64_t evaluate(const Expr& expr, std::span<const std::int64_t> earlier,
                      std::span<const std::int64_t> symbols) {
  if (expr.op() == ExprOp::Constant) return expr.value();
  if (expr.op() == ExprOp::Symbol) {
    require(static_cast<std::uint64_t>(expr.value()) < symbols.size(), "there is no symbol {}", expr.value());
    return symbols[expr.value()];
  }
  require(expr.left() < earlier.size() && expr.right() < earlier.size(),
          "expression {} comes before its operands", earlier.size());
  const std::int64_t left = earlier[expr.left()], right = earlier[expr.right()];
  switch (expr.op()) {
    case ExprOp::Add: return checked_add(left, right);
    case ExprOp::Mul: return checked_mul(left, right);
    case ExprOp::Min: return std::min(left, right);
    case ExprOp::Max: return std::max(left, right);
    case ExprOp::Float: return apply(static_cast<FloatOp>(expr.value()), left, right);
    case ExprOp::FloorDiv:
    case ExprOp::Mod:
      require(right > 0, "expression {} divides by {}", earlier.size(), right);
      return expr.op() == ExprOp::Mod ? floor_mod(left, right) : floor_div(left, right);
    default: fail(ErrorCode::DamagedFile, "expression {} has an unknown operation", earlier.size());
  }
}

}  // namespace

std::vector<std::int64_t> evaluate_exprs(const Profile& profile, std::span<const std::int64_t> symbols) {
  std::vector<std::int64_t> values;
  evaluate_exprs(profile, symbols, values);
  return values;
}

void evaluate_exprs(const Profile& profile, std::span<const std::int64_t> symbols,
                    std::vector<std::int64_t>& values) {
  values.clear();
  values.reserve(items(profile.exprs()).size());
  for (const Expr* expr : items(profile.exprs())) values.push_back(evaluate(*expr, values, symbols));
}

std::vector<std::int64_t> evaluate_exprs(const Profile& profile, std::int64_t (Symbol::*corner)() const) {
  std::vector<std::int64_t> symbols;
  for (const Symbol* symbol : items(profile.symbols())) symbols.push_back((symbol->*corner)());
  return evaluate_exprs(profile, symbols);
}

Shape shape_of(const Tensor& tensor, std::span<const std::int64_t> exprs) {
  Shape shape;
  for (const std::uint32_t expr : items(tensor.shape())) shape.push_back(exprs[expr]);
  return shape;
}

std::int64_t bytes_of(const Tensor& tensor, std::span<const std::int64_t> exprs) {
  auto bytes = static_cast<std::int64_t>(size_of(DataType{tensor.type()}));
  for (const std::uint32_t expr : items(tensor.shape())) bytes = checked_mul(bytes, exprs[expr]);
  return tensor.most_bytes() < 0 ? bytes : std::min(bytes, tensor.most_bytes());
}

std::uint64_t bytes_of(const Buffer& buffer, std::span<const std::int64_t> exprs) {
  if (buffer.size() < 0) return buffer.bytes();
  return std::clamp<std::int64_t>(exprs[buffer.size()], 0, static_cast<std::int64_t>(buffer.bytes()));
}

bool is_left_out(const Step& step, std::span<const std::int64_t> exprs) {
  return step.is_empty() != 0 && exprs[step.is_empty()] != 0;
}

void enforce(const SizeCheck& check, std::span<const std::int64_t> exprs, std::string_view node) {
  enforce(SizeRule{check.rule()}, exprs[check.size()], exprs[check.limit()], node, text(check.reason()));
}

bool passes_size_checks(const Profile& profile, std::span<const std::int64_t> exprs) {
  const auto& checks = items(profile.size_checks());
  return std::all_of(checks.begin(), checks.end(), [&](const SizeCheck* check) {
    return obeys(SizeRule{check->rule()}, exprs[check->size()], exprs[check->limit()]);
  });
}

std::optional<Linear> as_linear(const Profile& profile, std::uint32_t expr) {
  const auto& exprs = *profile.exprs();
  const auto take_constant = [&](ExprOp op, std::int64_t otherwise) {
    const Expr& whole = *exprs[expr];
    if (whole.op() != op || whole.left() >= expr || whole.right() >= expr ||
        exprs[whole.left()]->op() != ExprOp::Constant)
      return otherwise;
    expr = whole.right();
    return exprs[whole.left()]->value();
  };
  const std::int64_t offset = take_constant(ExprOp::Add, 0), scale = take_constant(ExprOp::Mul, 1);
  if (exprs[expr]->op() != ExprOp::Symbol || scale < 1) return std::nullopt;
  return Linear{static_cast<std::size_t>(exprs[expr]->value()), scale, offset};
}

std::uint64_t bytes_of(const State& state) {
  auto bytes = static_cast<std::int64_t>(size_of(DataType{state.stored_type()}));
  for (const std::int64_t size : items(state.capacity())) bytes = checked_mul(bytes, size);
  return bytes;
}

std::size_t count_given(const Profile& profile) {
  return items(profile.inputs()).size() + items(profile.states()).size();
}

const Tensor& given_at(const Profile& profile, std::size_t number) {
  const std::size_t inputs = items(profile.inputs()).size();
  return number < inputs ? *profile.inputs()->Get(number) : *profile.states()->Get(number - inputs)->tensor();
}

std::vector<std::uint64_t> io_capacities(const Profile& profile) {
  const std::size_t inputs = items(profile.inputs()).size();
  std::vector<std::uint64_t> capacities(inputs + items(profile.outputs()).size());
  for (const Buffer* buffer : items(profile.buffers())) {
    if (buffer->space() != Space::Input && buffer->space() != Space::Output) continue;
    std::uint64_t& capacity = capacities[buffer->place() + (buffer->space() == Space::Output ? inputs : 0)];
    capacity = std::max(capacity, buffer->bytes());
  }
  return capacities;
}

}  // namespace tare::format
