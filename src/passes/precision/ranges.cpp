#include "passes/precision/ranges.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>

#include "base/float16.h"
#include "passes/editing.h"

namespace tare::passes {
namespace {

using namespace ir;

// What a number is made from: constants and sizes alone, also sums, or also single elements of data.
enum class Source { Fixed, Sums, Elements };

// Small and Large may leave the range: reciprocals; squares, exponentials and integers. Huge is known to.
enum class Size { Fits, Small, Large, Huge };

struct Estimate {
  Source source = Source::Elements;
  Size size = Size::Fits;
  bool is_bilinear = false;  // a product of two computed matrices, which nothing has normalised

  bool is_fixed() const { return source == Source::Fixed; }
};

// Of a sum, or of a choice between the two.
Size either(Estimate a, Estimate b) {
  const auto is_ordinary = [](Estimate x) { return x.size == Size::Fits && !x.is_fixed(); };
  const Size larger = std::max(a.size, b.size);
  return larger == Size::Small && (is_ordinary(a) || is_ordinary(b)) ? Size::Fits : larger;
}

Size root_of(Size size) { return size == Size::Large ? Size::Fits : size; }

class Estimator {
 public:
  Estimator(const Graph& graph, DataType half)
      : graph_(graph),
        largest_(half == DataType::Float16 ? kFloat16Max : bfloat_to_float(0x7F7F)),
        smallest_(half == DataType::Float16 ? 0x1p-14 : 0x1p-126) {
    values.reserve(graph.values.size());
    for (const Value& value : graph.values) {
      values.push_back(value.data ? Estimate{Source::Fixed, size_of_constant(value)} : Estimate{});
    }
    for (const Node& node : graph.nodes) {
      instrs_.clear();
      for (const Instr& instr : node.body.code) {
        const Estimate estimate{source_of(node, instr),
                                is_float(instr.type) ? size_of(node, instr) : Size::Fits,
                                is_bilinear(node, instr)};
        instrs_.push_back(estimate);
      }
      for (const Store& store : node.body.stores) {
        values[store.target] = instrs_[store.value];
        const Instr& stored = node.body.code[store.value];
        if (stored.op == Op::Load && graph[stored.source].count() == graph[store.target].count()) {
          originals_[store.target] = original_of(stored.source);
        }
      }
    }
  }

  std::vector<Estimate> values;

 private:
  ValueId original_of(ValueId id) const { return originals_.contains(id) ? originals_.at(id) : id; }

  bool overflows(double number) const { return std::fabs(number) > largest_ && std::isfinite(number); }

  Size size_of_constant(const Value& constant) const {
    if (constant.type != DataType::Float32 || constant.parameter) return Size::Fits;
    const bool is_huge = has_finite_beyond(constant.data->span(), largest_);
    constant.data->release_pages();
    return is_huge ? Size::Huge : Size::Fits;
  }

  Size size_of_factor(double factor) const {
    if (overflows(factor)) return Size::Huge;
    return factor != 0 && std::fabs(factor) < smallest_ ? Size::Small : Size::Fits;
  }

  bool sums_squares(const Node& node) const {
    const auto* matmul = node.as<Matmul>();
    return matmul != nullptr && original_of(matmul->a.value) == original_of(matmul->b.value) &&
           matmul->a.offset == matmul->b.offset;
  }

  bool multiplies_data(const Node& node) const {
    const auto* matmul = node.as<Matmul>();
    return matmul != nullptr && !values[matmul->a.value].is_fixed() && !values[matmul->b.value].is_fixed();
  }

  bool is_bilinear(const Node& node, const Instr& instr) const {
    if (instr.op == Op::Result) return multiplies_data(node);
    if (instr.op == Op::Load) return values[instr.source].is_bilinear;
    return (instr.op == Op::Narrow || instr.op == Op::Mul || instr.op == Op::Select) &&
           std::ranges::any_of(instr.operands(), [&](Ref used) { return instrs_[used].is_bilinear; });
  }

  Source source_of(const Node& node, const Instr& instr) const {
    if (instr.op == Op::Result) return sums_squares(node) ? Source::Sums : Source::Elements;
    if (instr.op == Op::ReduceSum || instr.op == Op::ReduceProd) return Source::Sums;
    Source source = instr.op == Op::Load ? values[instr.source].source : Source::Fixed;
    for (const Ref used : instr.dependencies()) source = std::max(source, instrs_[used].source);
    return source;
  }

  Size size_of_result(const Node& node) const {
    const auto views = node.views();
    // An Attention's result is a mean of its last operand.
    for (const View* view : std::span(views).last(node.as<Attention>() != nullptr ? 1 : 2)) {
      if (values[view->value].size == Size::Huge) return Size::Huge;
    }
    // Linear attention multiplies three activations before it divides.
    const bool is_cubic = multiplies_data(node) && std::ranges::any_of(views, [&](const View* view) {
                            return values[view->value].is_bilinear;
                          });
    return sums_squares(node) || is_cubic ? Size::Large : Size::Fits;
  }

  // Codes and their sums are in steps. Scaling gives them the size of any other activation, however small a
  // step is.
  bool is_in_steps(const Node& node, Ref ref) const {
    const Instr& instr = node.body.code[ref];
    if (instr.op == Op::Convert || instr.op == Op::Sub || (instr.op == Op::Narrow && !instr.quantizes()))
      return is_in_steps(node, instr.args[0]);
    if (instr.op == Op::Result) return is_narrow(graph_[node.views()[1]->value].type);
    return instr.quantizes() || (instr.op == Op::Load && is_narrow(graph_[instr.source].type));
  }

  Size size_of_product(const Body& body, Ref a, Ref b) const {
    if (body.code[a].op == Op::Constant) std::swap(a, b);
    const Estimate x = instrs_[a], y = instrs_[b];
    if (body.code[b].op == Op::Constant) return std::max(x.size, size_of_factor(body.code[b].constant.real));
    if (a == b) return std::max(x.size, Size::Large);
    // Multiplying by a computed reciprocal normalises.
    if (!x.is_fixed() && !y.is_fixed() && (x.size == Size::Small || y.size == Size::Small)) return Size::Fits;
    return std::max(x.size, y.size);
  }

  Size size_of_quotient(const Body& body, Ref a, Ref b) const {
    const Estimate x = instrs_[a], y = instrs_[b];
    if (body.code[b].op == Op::Constant)
      return std::max(x.size, size_of_factor(1 / body.code[b].constant.real));
    if (y.is_fixed() || (x.size == Size::Huge && y.size != Size::Huge)) return x.size;
    return x.is_fixed() ? Size::Small : Size::Fits;
  }

  Size size_of_power(const Instr& exponent, Size base) const {
    if (exponent.op != Op::Constant || exponent.constant.real > 1) return std::max(base, Size::Large);
    return exponent.constant.real < 0 ? Size::Small : root_of(base);
  }

  // Exporters write an open end of a Clip as the largest float.
  Size size_of_extreme(const Body& body, const Instr& instr) const {
    const auto bounded = [&](Ref ref) {
      const Instr& operand = body.code[ref];
      const bool is_limit =
          operand.op == Op::Constant && (operand.constant.real > 0) == (instr.op == Op::Min);
      return is_limit ? Estimate{Source::Fixed} : instrs_[ref];
    };
    return either(bounded(instr.args[0]), bounded(instr.args[1]));
  }

  Size size_of(const Node& node, const Instr& instr) const {
    const Body& body = node.body;
    const auto [a, b, c] = instr.args;
    switch (instr.op) {
      case Op::Constant: return overflows(instr.constant.real) ? Size::Huge : Size::Fits;
      case Op::Load: return values[instr.source].size;
      case Op::Result: return size_of_result(node);
      case Op::Convert: return is_integer(body.code[a].type) ? Size::Large : instrs_[a].size;
      case Op::ReduceProd: return std::max(instrs_[a].size, Size::Large);
      case Op::Sqrt: return root_of(instrs_[a].size);
      case Op::Pow: return size_of_power(body.code[b], instrs_[a].size);
      case Op::Mul: return is_in_steps(node, a) ? Size::Fits : size_of_product(body, a, b);
      case Op::Div: return size_of_quotient(body, a, b);
      case Op::Select: return either(instrs_[b], instrs_[c]);
      case Op::Add:
      case Op::Sub: return either(instrs_[a], instrs_[b]);
      case Op::Min:
      case Op::Max: return size_of_extreme(body, instr);
      default:
        return has(instr.op, kKeepsSize) ? instrs_[a].size : has(instr.op, kGrows) ? Size::Large : Size::Fits;
    }
  }

  const Graph& graph_;
  double largest_, smallest_;             // of the 16-bit type's normal numbers
  std::vector<Estimate> instrs_;          // of the current node
  std::map<ValueId, ValueId> originals_;  // of the values that only rearrange another
};

// A softmax's scores, in which a mask of any size may hide; the two sides of an ArgMax's comparison; and
// coordinates.
bool needs_every_digit(const Body& body, const Instr& instr) {
  const auto [a, b, c] = instr.args;
  const auto is_constant = [&](Ref ref) { return body.code[ref].op == Op::Constant; };
  switch (instr.op) {
    case Op::Exp: return body.code[a].op == Op::Sub && !is_constant(body.code[a].args[1]);
    case Op::Equal: return a != b && !is_constant(a) && !is_constant(b);
    case Op::Floor:
    case Op::Ceil: return true;
    case Op::Convert: return is_integer(instr.type);
    default: return false;
  }
}

bool passes_digits_on(Op op) {
  constexpr std::array kOps{Op::Neg, Op::Add, Op::Sub,    Op::Mul,       Op::Div,
                            Op::Min, Op::Max, Op::Select, Op::ReduceMin, Op::ReduceMax};
  return std::ranges::count(kOps, op) != 0;
}

// A bias that grows with distance, as ALiBi's does, passes through sizes at which rounding moves a softmax's
// weight by a percent. A table whose only large elements are a mask has none of those.
bool is_steep_bias(const Value& constant, DataType half) {
  if (constant.type != DataType::Float32) return false;
  if (constant.parameter) return true;
  const float least = half == DataType::Float16 ? 16 : 2, most = 64;
  const auto bytes = constant.data->span();
  for (std::size_t at = 0; at < bytes.size(); at += sizeof(float)) {
    const double size = std::fabs(read_scalar(&bytes[at], DataType::Float32).real);
    if (size > least && size < most) return true;
  }
  return false;
}

// Follows those needs back as far as the products, and to no value that `may_round`.
void mark_exact_sources(const Body& body, const std::set<ValueId>& may_round, std::vector<bool>& is_exact) {
  std::vector<bool> needed(body.code.size());
  for (const Store& store : body.stores) {
    if (store.target == kNoValue || is_exact[store.target]) needed[store.value] = true;
  }
  for (Ref ref = static_cast<Ref>(body.code.size()) - 1; ref >= 0; --ref) {
    const Instr& instr = body.code[ref];
    if (needed[ref] && instr.op == Op::Load && !may_round.contains(instr.source))
      is_exact[instr.source] = true;
    if (!needs_every_digit(body, instr) && !(needed[ref] && passes_digits_on(instr.op))) continue;
    for (const Ref operand : instr.operands()) {
      if (is_float(body.code[operand].type)) needed[operand] = true;
    }
  }
}

// A product that an Attention adds to its scores, as for relative positions, hides no mask. Rounding it loses
// no more than rounding Q and K does.
std::set<ValueId> find_plain_products(const Graph& graph) {
  std::set<ValueId> products;
  for (const Node& node : graph.nodes) {
    for (const Store& store : node.body.stores) {
      if (node.as<Matmul>() != nullptr && node.body.code[store.value].op == Op::Result)
        products.insert(store.target);
    }
  }
  return products;
}

}  // namespace

Ranges::Ranges(const Graph& graph, DataType half)
    : is_huge_(graph.values.size()), is_fragile_(graph.values.size()) {
  const std::set<ValueId> products = find_plain_products(graph), none;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    for (const Body* body : node->bodies())
      mark_exact_sources(*body, body != &node->body ? products : none, is_fragile_);
  }
  const Estimator estimator(graph, half);
  for (std::size_t id = 0; id < graph.values.size(); ++id) {
    const Estimate estimate = estimator.values[id];
    if (is_fragile_[id] && graph.values[id].data) is_fragile_[id] = is_steep_bias(graph.values[id], half);
    is_huge_[id] = estimate.size == Size::Huge;
    if (estimate.size != Size::Fits || estimate.source == Source::Sums) is_fragile_[id] = true;
  }
}

}  // namespace tare::passes
