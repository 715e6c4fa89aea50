#include "onnx/import/checks.h"
#include "onnx/import/operator_table.h"

namespace tare::onnx {
namespace {

// Of log-probabilities (N, classes, ...), with labels as input 1 and the classes' weights as input 2.
ValueId negative_log_likelihood(Emitter& g, Call& c, ValueId scores) {
  c.require_rank(scores, 2);
  const DataType type = g.type(scores), working = compute_type(type);
  const Dim classes = g.shape(scores)[1];
  const Dims shape = joined({g.shape(scores)[0]}, part(g.shape(scores), 2));
  const ValueId labels = c.integer_input(1);
  c.require_shape(labels, shape);
  if (classes == 0) invalid("it has no classes");
  if (c.has_input(2)) c.require_shape(c.input_of(2, type), {classes});
  const auto ignored = c.attribute<std::int64_t>("ignore_index");

  // Zero for an ignored label.
  const auto for_label = [&](const std::function<Expr(const At&, const Dim& label)>& formula) {
    return g.compute(working, shape, [&](const At& at) {
      const Expr label = at(labels).to(DataType::Int64);
      const Expr is_ignored = ignored ? equal(label, at.index(*ignored)) : at.number(DataType::Bool, 0);
      const Dim place = checked_index(c, CheckKind::Range, select(is_ignored, 0.0, label), classes).place;
      return select(is_ignored, 0.0, formula(at, place));
    });
  };
  const ValueId weights = for_label([&](const At& at, const Dim& label) {
    return c.has_input(2) ? at.load(c.input(2), {label}) : at.number(type, 1);
  });
  const ValueId losses = for_label([&](const At& at, const Dim& label) {
    const Expr score = at.load(scores, joined({at[0], label}, part(at.position(), 1)));
    return -(score * at(weights));
  });

  const std::string_view reduction = c.choice("reduction", {"mean", "sum", "none"});
  if (reduction == "none") return g.cast(losses, type);
  const auto total = [&](ValueId x) {
    return g.reshaped(g.reduce_over(Op::ReduceSum, x, axis_range(0, g.rank(x))), {});
  };
  const ValueId loss = total(losses), weight = total(weights);
  return g.compute(type, {}, [&](const At& at) {
    const Expr sum = at(loss);
    return reduction == "sum" ? sum : sum / at(weight);
  });
}

Outputs likelihood_loss(Emitter& g, Call& c) { return negative_log_likelihood(g, c, c.float_input(0)); }

Outputs cross_entropy_loss(Emitter& g, Call& c) {
  c.require_rank(c.float_input(0), 2);
  const ValueId scores = g.log_softmax(c.input(0), {1});
  return {negative_log_likelihood(g, c, scores), scores};
}

}  // namespace

Operators loss_operators() {
  static constexpr Operator kOperators[] = {
      {"NegativeLogLikelihoodLoss", 12, likelihood_loss},
      {"SoftmaxCrossEntropyLoss", 12, cross_entropy_loss},
  };
  return kOperators;
}

}  // namespace tare::onnx
