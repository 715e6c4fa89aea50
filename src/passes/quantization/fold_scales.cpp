// Around a narrow product, a sum is scaled, shifted, added to other scaled codes, and scaled again. This
// gathers those steps into one multiply-add for each term. That moves a code by at most one step, at a tie.
#include <algorithm>
#include <set>

#include "ir/core/quantization.h"
#include "passes/fusion/columns.h"
#include "passes/passes.h"

namespace tare::passes {
namespace {

using namespace ir;

// A number for each column, the node's last axis, or one for all.
struct Column : std::vector<double> {
  using vector::vector;
  double of(std::size_t column) const { return (*this)[size() == 1 ? 0 : column]; }
  bool is_uniform() const { return std::ranges::count(*this, front()) == std::ssize(*this); }
  bool is(double number) const { return front() == number && is_uniform(); }
};

Column combine(Op op, const Column& a, const Column& b) {
  Column result(std::max(a.size(), b.size()));
  for (std::size_t n = 0; n < result.size(); ++n)
    result[n] = apply(op, DataType::Float64, {a.of(n)}, {b.of(n)}).real;
  return result;
}

// The sum of each term times its factor, and a shift.
struct Linear {
  std::vector<std::pair<Ref, Column>> terms;
  Column shift{0.0};

  Linear scaled(Op op, const Column& by) const {
    Linear result{terms, combine(op, shift, by)};
    for (auto& [term, factor] : result.terms) factor = combine(op, factor, by);
    return result;
  }

  Linear plus(const Linear& other) const {
    Linear result{terms, combine(Op::Add, shift, other.shift)};
    result.terms.insert(result.terms.end(), other.terms.begin(), other.terms.end());
    return result;
  }
};

class ScaleFolder {
 public:
  ScaleFolder(Graph& graph, const Node& node) : graph_(graph), node_(node), uses_(node.body.code.size()) {
    for (const Store& store : node.body.stores) ++uses_[store.value];
    for (const Instr& instr : node.body.code) {
      for (const Ref operand : instr.operands()) ++uses_[operand];
    }
  }

  Body run() {
    body_.append_with_stores(node_.body, axis_variables(node_.axes),
                             [&](const Instr& instr, Ref original) { return rewrite(instr, original); });
    return body_.finish();
  }

 private:
  std::optional<Ref> rewrite(const Instr& instr, Ref original) {
    for (int i = 0; i < arity(instr.op); ++i) {
      if (uses_[node_.body.code[original].args[i]] > 1) shared_.insert(instr.args[i]);
    }
    if (instr.quantizes()) {
      const Linear steps =
          is_integer(instr.narrow) ? without_rounding(linear(instr.args[0])) : linear(instr.args[0]);
      if (keeps_codes(steps, instr.narrow)) return steps.terms[0].first;
      if (instr.narrow != DataType::Int8 || !stays_in_registers(original))
        return body_.narrow(emit_steps(steps, instr.narrow), instr.narrow);
      // A GPU makes floats of unsigned codes in half the instructions, and the shifts join others.
      const Linear raised = steps.plus({{}, {128.0}});
      const Ref code = keeps_codes(raised, DataType::UInt8)
                           ? raised.terms[0].first
                           : body_.narrow(emit_steps(raised, DataType::UInt8), DataType::UInt8);
      return body_.apply(Op::Sub, code, body_.number(DataType::Float32, 128));
    }
    if (instr.type != DataType::Float32) return std::nullopt;
    const bool is_narrow_product = has_narrow_operand(graph_, node_);
    if (instr.op == Op::Convert) return is_narrow_product ? convert_terms(instr.args[0]) : std::nullopt;
    const auto sum = expand(instr);
    const auto is_sum = [&](const auto& term) {
      return body_[term.first].quantizes() || (is_narrow_product && derives_from_result(term.first));
    };
    return sum && std::ranges::any_of(sum->terms, is_sum) ? std::optional(emit(*sum)) : std::nullopt;
  }

  bool stays_in_registers(Ref code) const {
    return std::ranges::none_of(
        node_.body.code, [&](const Instr& user) { return user.op == Op::Convert && user.args[0] == code; });
  }

  // Quantising rounds anyway, and only a tie tells whether it did so before the zero point was added.
  Linear without_rounding(const Linear& steps) const {
    if (steps.terms.size() != 1 || !steps.shift.is(std::round(steps.shift.front()))) return steps;
    const auto& [term, factor] = steps.terms[0];
    return body_[term].op == Op::Round && factor.is(1) ? linear(body_[term].args[0]).plus({{}, steps.shift})
                                                       : steps;
  }

  // As when a tensor is multiplied by a constant, and its scale with it.
  bool keeps_codes(const Linear& steps, DataType type) const {
    if (steps.terms.size() != 1 || !is_integer(type) || !steps.shift.is_uniform()) return false;
    const auto& [term, factor] = steps.terms[0];
    return body_[term].quantizes() && body_[term].narrow == type && factor.is_uniform() &&
           std::fabs(factor.front() - 1) * static_cast<double>(highest_of(type) + 1) +
                   std::fabs(steps.shift.front()) <
               0.25;
  }

  bool derives_from_result(Ref ref) const {
    const Instr& instr = body_[ref];
    const bool goes_on = instr.op == Op::Convert || instr.op == Op::Sub;
    return instr.op == Op::Result || (goes_on && derives_from_result(instr.args[0]));
  }

  // An integer sum less its zero points' terms, where only a float of it is wanted.
  std::optional<Ref> convert_terms(Ref sum) {
    if (body_[sum].op == Op::Narrow && body_[sum].narrow == DataType::Int32) sum = body_[sum].args[0];
    if (!derives_from_result(sum)) return std::nullopt;
    const Instr instr = body_[sum];
    if (instr.op == Op::Result) return body_.convert(sum, DataType::Float32);
    if (instr.op != Op::Sub) return std::nullopt;
    const Ref rest = convert_terms(instr.args[0]).value_or(body_.convert(instr.args[0], DataType::Float32));
    return body_.apply(Op::Sub, rest, as_float(instr.args[1]));
  }

  Ref as_float(Ref integer) {
    const Instr instr = body_[integer];
    if (instr.op == Op::Convert) return body_.convert(instr.args[0], DataType::Float32);
    if (instr.op != Op::Mul) return body_.convert(integer, DataType::Float32);
    const Ref first = as_float(instr.args[0]);
    return body_.apply(Op::Mul, first, as_float(instr.args[1]));
  }

  std::optional<Column> as_column(Ref ref) const {
    Instr instr = body_[ref];
    if (instr.op == Op::Constant) return Column{instr.constant.real};
    if (instr.op == Op::Convert && body_[instr.args[0]].op == Op::Load &&
        is_narrow(graph_[body_[instr.args[0]].source].type)) {
      instr = body_[instr.args[0]];
      instr.type = DataType::Float32;
    }
    const auto column = instr.op == Op::Load ? column_constants(graph_, node_, instr) : std::nullopt;
    return column ? std::optional(Column(column->begin(), column->end())) : std::nullopt;
  }

  Linear linear(Ref ref) const {
    const auto is_ordinary = [](double x) { return std::fabs(x) < 1e18; };
    if (const auto column = as_column(ref); column && std::ranges::all_of(*column, is_ordinary))
      return {{}, *column};
    const auto sum = shared_.contains(ref) ? std::nullopt : expand(body_[ref]);
    return sum ? *sum : Linear{{{ref, {1.0}}}};
  }

  std::optional<Linear> expand(const Instr& instr) const {
    if (instr.op < Op::Add || instr.op > Op::Div) return std::nullopt;
    const Linear a = linear(instr.args[0]), b = linear(instr.args[1]);
    if (instr.op == Op::Add || instr.op == Op::Sub) {
      // A huge shift rounds the result's digits away, and models use that to round.
      const auto is_huge = [&](Ref ref) {
        return body_[ref].op == Op::Constant && std::fabs(body_[ref].constant.real) >= 0x1p22;
      };
      if (is_huge(instr.args[0]) || is_huge(instr.args[1])) return std::nullopt;
      return a.plus(instr.op == Op::Add ? b : b.scaled(Op::Mul, {-1.0}));
    }
    if (b.terms.empty() && (instr.op == Op::Mul || std::ranges::count(b.shift, 0.0) == 0))
      return a.scaled(instr.op, b.shift);
    return a.terms.empty() && instr.op == Op::Mul ? std::optional(b.scaled(Op::Mul, a.shift)) : std::nullopt;
  }

  Ref emit(const Column& column) {
    if (column.is_uniform()) return body_.number(DataType::Float32, column.front());
    const std::vector<float> floats(column.begin(), column.end());
    const ValueId target = node_.body.stores[0].target;
    const std::string name = target == kNoValue ? "scales" : graph_[target].name + " scales";
    return body_.load_flat(add_exact_floats(graph_, name, {node_.axes.back()}, floats),
                           axis_variables(node_.axes).back());
  }

  Ref emit(const Linear& sum) {
    Ref total = emit(sum.shift);
    for (const auto& [term, factor] : sum.terms)
      total = body_.apply(Op::Add, body_.apply(Op::Mul, term, emit(factor)), total);
    return total;
  }

  // What is about to be quantised. Scaling moves inside a ReLU or a Clip, whose bound may be the type's own.
  Ref emit_steps(const Linear& steps, DataType type) {
    if (steps.terms.size() != 1 || shared_.contains(steps.terms[0].first)) return emit(steps);
    const Instr instr = body_[steps.terms[0].first];
    const Column& factor = steps.terms[0].second;
    if (!factor.is_uniform() || !(factor.front() > 0) || !steps.shift.is_uniform()) return emit(steps);
    const double shift = steps.shift.front();
    if ((instr.op != Op::Max && instr.op != Op::Min) || body_[instr.args[1]].op != Op::Constant)
      return emit(steps);
    const double bound = body_[instr.args[1]].constant.real * factor.front() + shift;
    const bool is_needless = is_integer(type) && (instr.op == Op::Max ? bound < lowest_of(type) + 0.5
                                                                      : bound > highest_of(type) - 0.5);
    const Ref bounded =
        emit_steps(linear(instr.args[0]).scaled(Op::Mul, factor).plus({{}, steps.shift}), type);
    return is_needless ? bounded : body_.apply(instr.op, bounded, body_.number(DataType::Float32, bound));
  }

  Graph& graph_;
  const Node& node_;
  std::vector<int> uses_;
  BodyBuilder body_{graph_};
  std::set<Ref> shared_;  // of the new body: those that are computed anyway, for another use
};

// A Map is bound by memory, so it keeps its exact division.
bool has_scales_to_fold(const Graph& graph, const Node& node) {
  return has_narrow_operand(graph, node) ||
         (node.as<Map>() == nullptr && std::ranges::any_of(node.body.code, &Instr::quantizes));
}

}  // namespace

void fold_scales(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (has_scales_to_fold(graph, node)) node.body = ScaleFolder(graph, node).run();
  }
  remove_dead_code(graph);
}

void fold_score_scales(Graph& graph) {
  for (Node& node : graph.nodes) {
    auto* attention = node.as<Attention>();
    if (attention != nullptr && std::ranges::any_of(attention->score.code, &Instr::quantizes))
      attention->score = ScaleFolder(graph, {Map(), node.axes_of(attention->score), attention->score}).run();
  }
}

}  // namespace tare::passes
