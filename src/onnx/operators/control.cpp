// Operators that pass values on, or choose between them.
#include "onnx/import/branches.h"
#include "onnx/import/operator_table.h"

namespace tare::onnx {
namespace {

Outputs identity(Emitter& /*g*/, Call& c) { return c.tensor_or_sequence(0); }

Outputs dropout(Emitter& g, Call& c) {
  c.ignore("ratio");
  c.ignore("seed");
  const ValueId x = c.input(0);
  const bool has_ratio = c.optional_input(1).has_value();
  if (c.has_input(2) && c.known_dim(2) != 0 && !(has_ratio && c.known_real(1) == 0)) {
    unsupported("training_mode is not supported; export the model in evaluation mode");
  }
  if (!c.wants_output(1)) return x;
  const DataType mask = c.opset() < 10 ? g.type(x) : DataType::Bool;
  return {x, g.compute(mask, g.shape(x), [&](const At& at) { return at.number(mask, 1); })};
}

Outputs branch(Emitter& g, Call& c) {
  c.ignore("then_branch");
  c.ignore("else_branch");
  const ValueId flag = g.reshaped(c.input_of(0, DataType::Bool), {});
  const Dim condition = c.data_sizes().read({flag}, {.high = 1});
  if (const std::optional<bool> outcome = g.facts().holds(condition))
    return c.subgraph(*outcome ? "then_branch" : "else_branch");
  try {
    return choose(
        g, c.known(), condition, [&] { return c.subgraph("then_branch"); },
        [&] { return c.subgraph("else_branch"); }, true);
  } catch (const SidesDiffer&) {
    throw RankSplit{condition, g.origin()};
  }
}

// An optional is its element, or else an input that is left out.
Outputs optional(Emitter& /*g*/, Call& c) {
  c.ignore("type");
  return c.has_input(0) ? c.tensor_or_sequence(0) : ir::kNoValue;
}

Outputs has_element(Emitter& g, Call& c) {
  if (c.has_input(0)) c.tensor_or_sequence(0);
  return g.from_dims(DataType::Bool, {}, {c.has_input(0) ? 1 : 0});
}

}  // namespace

Operators control_operators() {
  static constexpr Operator kOperators[] = {
      {"Dropout", 7, dropout, "Inference only"},
      {"Identity", 1, identity},
      {"If", 1, branch},
      {"Optional", 15, optional},
      {"OptionalGetElement", 15, identity},
      {"OptionalHasElement", 15, has_element},
  };
  return kOperators;
}

}  // namespace tare::onnx
