#include "ir/core/regions.h"

#include <algorithm>

#include "ir/core/print.h"
#include "ir/eval/evaluate.h"

namespace tare::ir {

std::string Loop::text() const {
  return fmt::format("loop while s{} < {}, with {} states {{\n{}}}", counter, count.text(), states,
                     to_text(body));
}

std::vector<Bytes> Loop::evaluate(const RoutineCall& call) const {
  std::vector<Bytes> inputs = call.operands;
  std::vector<std::vector<std::byte>> piles(stacks.size());
  for (std::int64_t round = 0; round < evaluate_size(count, call.symbols); ++round) {
    call.symbols.at(counter) = round;
    const std::vector<Bytes> outputs = evaluate_setting_symbols(body, inputs, call.symbols);
    std::copy_n(outputs.begin(), states, inputs.begin());
    for (std::size_t k = 0; k < stacks.size(); ++k) {
      const auto part = outputs[stacks[k].output].span();
      piles[k].insert(piles[k].end(), part.begin(), part.end());
    }
    for (const auto& update : updates) update->evaluate(call);
  }
  inputs.resize(states);
  for (std::vector<std::byte>& stack : piles) {
    stack.resize(evaluate_size(call.graph[call.invoke.results[inputs.size()]].bytes(), call.symbols));
    inputs.emplace_back(std::move(stack));
  }
  return inputs;
}

std::string Branch::text() const {
  return fmt::format("if {} {{\n{}}} else {{\n{}}}", condition.text(), to_text(if_true), to_text(if_false));
}

std::vector<Bytes> Branch::evaluate(const RoutineCall& call) const {
  return evaluate_setting_symbols(evaluate_size(condition, call.symbols) != 0 ? if_true : if_false,
                                  call.operands, call.symbols);
}

std::string RegionStart::text() const {
  return counter ? fmt::format("repeat while s{} < {}", *counter, count.text()) : "if " + count.text();
}

std::vector<Bytes> RegionStart::evaluate(const RoutineCall& /*call*/) const {
  fail(ErrorCode::Internal, "a region is evaluated only as a part of its graph");
}

void renumber_values(Node& node, const std::function<ValueId(ValueId)>& renumber) {
  if (auto* invoke = node.as<Invoke>()) {
    for (ValueId& operand : invoke->operands) operand = renumber(operand);
    for (ValueId& result : invoke->results) result = renumber(result);
  }
  for (View* view : node.views()) view->value = renumber(view->value);
  for (Body* part : node.bodies()) {
    for (Instr& instr : part->code) {
      if (instr.op == Op::Load) instr.source = renumber(instr.source);
    }
  }
  for (Store& store : node.body.stores) store.target = renumber(store.target);
}

}  // namespace tare::ir
