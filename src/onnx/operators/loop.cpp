// Loop and Scan.
#include <algorithm>
#include <utility>

#include "ir/routines/read_size.h"
#include "onnx/import/name_uses.h"
#include "onnx/import/operator_table.h"
#include "onnx/operators/common/rounds.h"

namespace tare::onnx {
namespace {

Round split_outputs(Values outputs, std::size_t states) {
  if (outputs.size() < states) invalid("its body gives {} outputs for {} states", outputs.size(), states);
  return {{outputs.begin(), outputs.begin() + states}, {outputs.begin() + states, outputs.end()}};
}

// See Repetition::appended.
std::map<std::size_t, std::int64_t> find_appended(const Graph& body, std::size_t states) {
  std::map<std::string, int> uses;
  std::map<std::string, const Node*> readers;
  for (const Node& node : body.nodes)
    for_each_use(node, [&](const std::string& name) { ++uses[name], readers[name] = &node; });
  for (const ValueInfo& output : body.outputs) ++uses[output.name];
  std::map<std::size_t, std::int64_t> appended;
  for (std::size_t k = 0; k < states && k + 2 < body.inputs.size(); ++k) {
    std::string name = body.inputs[k + 2].name;
    std::set<std::int64_t> axes;
    // The count stops a model whose names go round in a circle.
    for (std::size_t count = 0; count < body.nodes.size() && uses[name] == 1 && readers.contains(name);
         ++count) {
      const Node& node = *readers[name];
      if (node.inputs.empty() || node.inputs[0] != name || node.outputs.size() != 1 || !node.domain.empty())
        break;
      const auto* axis =
          node.attributes.size() == 1 ? std::get_if<std::int64_t>(&node.attributes[0].value) : nullptr;
      if (node.op_type == "Concat" && axis != nullptr && node.inputs.size() > 1) {
        axes.insert(*axis);
      } else if (node.op_type == "SequenceInsert" &&
                 (node.inputs.size() == 2 || node.inputs.back().empty())) {
        axes.insert(0);
      } else if (node.op_type != "Identity") {
        break;
      }
      name = node.outputs[0];
    }
    if (name == body.outputs[k + 1].name && uses[name] == 1 && axes.size() == 1) appended[k] = *axes.begin();
  }
  return appended;
}

Dim trip_count(Emitter& g, Call& c) {
  constexpr std::int64_t kUnbounded = ir::kMostRounds + 1;
  if (!c.has_input(0)) return kUnbounded;
  if (c.is_known(0)) return min(max(c.known_dim(0), 0), kUnbounded);
  const ValueId given = g.reshaped(c.input_of(0, DataType::Int64), {});
  const ValueId count =
      g.each(DataType::Int64, given, [&](Expr x) { return clamp(x, 0.0, 1.0 * kUnbounded); });
  const ValueRange range = c.data_sizes().range_of(count);
  return ir::read_size(g, count, static_cast<std::int64_t>(range.high));
}

Outputs loop(Emitter& g, Call& c) {
  Repetition loop;
  for (std::size_t k = 2; k < c.input_count(); ++k) loop.states.push_back(c.tensor_or_sequence(k));
  const auto body = c.required<std::shared_ptr<const Graph>>("body");
  if (body->outputs.size() <= loop.states.size())
    invalid("its body must give a condition and {} states", loop.states.size());
  loop.has_stacks = body->outputs.size() > loop.states.size() + 1;
  loop.appended = find_appended(*body, loop.states.size());
  const auto as_condition = [&](ValueId value) {
    if (g.type(value) != DataType::Bool)
      invalid("its condition is {}, but must be bool", name_of(g.type(value)));
    return g.reshaped(value, {});
  };
  loop.count = trip_count(g, c);
  if (c.has_input(1)) loop.count *= c.data_sizes().read({as_condition(c.input(1))}, {.high = 1});

  const ValueId holds = g.from_dims(DataType::Bool, {}, {1});
  loop.run = [&](const Dim& number, const Values& current) {
    Values inputs{g.from_dims(DataType::Int64, {}, {number}), holds};
    inputs.insert(inputs.end(), current.begin(), current.end());
    const Values results = c.subgraph("body", inputs);
    Round round = split_outputs({results.begin() + 1, results.end()}, current.size());
    g.require_tensors(round.stacked, "a scan output");
    round.condition = as_condition(results[0]);
    return round;
  };
  return repeat(g, c, loop);
}

// One number for each scan input or output.
Integers settings(Call& c, std::string_view name, std::size_t count) {
  Integers given = c.attribute<Integers>(name).value_or(Integers(count));
  if (given.size() != count) invalid("attribute '{}' must have {} elements", name, count);
  return given;
}

ValueId element_at(Emitter& g, ValueId value, int axis, const Dim& index) {
  return g.rearrange(value, without_axis(g.shape(value), axis),
                     [&](const At& at) { return with_axis(at.position(), axis, index); });
}

Values scan_values(Emitter& g, Call& c, const Values& inputs) {
  const auto count = static_cast<std::size_t>(c.positive("num_scan_inputs"));
  if (count > inputs.size()) invalid("num_scan_inputs is more than its {} inputs", inputs.size());
  const Values states(inputs.begin(), inputs.end() - count), scanned(inputs.end() - count, inputs.end());
  const Integers reverses = settings(c, c.opset() < 9 ? "directions" : "scan_input_directions", count);
  Integers axes = settings(c, "scan_input_axes", count);
  for (std::size_t k = 0; k < count; ++k) axes[k] = resolve_axis(axes[k], g.rank(scanned[k]));
  const Dim length = g.shape(scanned[0])[axes[0]];
  for (std::size_t k = 0; k < count; ++k) {
    if (!g.same_size(g.shape(scanned[k])[axes[k]], length)) invalid("its scan inputs differ in length");
  }

  const RoundFunction run = [&](const Dim& number, Values arguments) {
    for (std::size_t k = 0; k < count; ++k) {
      arguments.push_back(element_at(g, scanned[k], static_cast<int>(axes[k]),
                                     reverses[k] != 0 ? length - 1 - number : number));
    }
    Values outputs = c.subgraph("body", arguments);
    g.require_tensors(outputs, "an output of its body");
    return split_outputs(std::move(outputs), states.size());
  };
  Values results = repeat(g, c, {length, states, run});

  const auto stacks = std::span(results).subspan(states.size());
  const Integers places = settings(c, "scan_output_axes", stacks.size());
  const Integers prepends = settings(c, "scan_output_directions", stacks.size());
  for (std::size_t k = 0; k < stacks.size(); ++k) {
    const int axis = resolve_axis(places[k], g.rank(stacks[k]));
    stacks[k] = g.rearrange(stacks[k], with_axis(without_axis(g.shape(stacks[k]), 0), axis, length),
                            [&](const At& at) {
                              return with_axis(without_axis(at.position(), axis), 0,
                                               prepends[k] != 0 ? length - 1 - at[axis] : at[axis]);
                            });
  }
  return results;
}

Outputs scan(Emitter& g, Call& c) {
  if (c.opset() >= 9) return scan_values(g, c, c.all_inputs());
  // Every input has a batch axis, and each sample is scanned on its own.
  Values inputs{c.input(1)};
  for (std::size_t k = 2; k < c.input_count(); ++k) inputs.push_back(c.input(k));
  for (const ValueId input : inputs) {
    c.require_rank(input, 1);
    if (!g.same_size(g.shape(input)[0], g.shape(inputs[0])[0])) invalid("its inputs must share a batch size");
  }
  const RoundFunction run = [&](const Dim& sample, const Values&) {
    Values parts;
    for (const ValueId input : inputs) parts.push_back(element_at(g, input, 0, sample));
    return Round{.stacked = scan_values(g, c, parts)};
  };
  return repeat(g, c, {g.shape(inputs[0])[0], {}, run});
}

}  // namespace

Operators loop_operators() {
  static constexpr Operator kOperators[] = {
      {"Loop", 1, loop},
      {"Scan", 8, scan, "No sequence_lens"},
  };
  return kOperators;
}

}  // namespace tare::onnx
