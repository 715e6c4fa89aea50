// Loop and Scan. A loop stays a loop unless its rounds differ in shape, or need what only unrolling makes
// known.
#include <algorithm>
#include <utility>

#include "ir/core/region_builder.h"
#include "ir/routines/read_size.h"
#include "onnx/import/operator_table.h"

namespace tare::onnx {
namespace {

using Values = std::vector<ValueId>;

constexpr std::int64_t kMostUnrolled = 1024;

// What one round gives.
struct Round {
  Values states, stacked;
  std::optional<ValueId> condition;
};
using RoundFunction = std::function<Round(const Dim& number, const Values& states)>;

Round split_outputs(Values outputs, std::size_t states) {
  if (outputs.size() < states) invalid("its body gives {} outputs for {} states", outputs.size(), states);
  return {{outputs.begin(), outputs.begin() + states}, {outputs.begin() + states, outputs.end()}};
}

bool can_unroll(const Dim& count, std::optional<ValueId> condition) {
  return !condition && count.is_constant() && count.constant() >= 1 && count.constant() <= kMostUnrolled;
}

void make_steady(Emitter& g, const ir::LoopBuilder& loop, Round& round, bool may_check_sizes) {
  for (std::size_t k = 0; k < round.states.size(); ++k) {
    const ValueId state = loop.states()[k], next = round.states[k];
    if (g.type(next) != g.type(state))
      invalid("state {} changes from {} to {}", k, name_of(g.type(state)), name_of(g.type(next)));
    if (g.shape(next) == g.shape(state) || (may_check_sizes && g.same_shape(g.shape(next), g.shape(state)))) {
      round.states[k] = g.reshaped(next, g.shape(state));
      continue;
    }
    unsupported(
        "state {} changes shape from {} to {}, which is not supported without a known trip count of at most "
        "{}",
        k, shape_text(g.shape(state)), shape_text(g.shape(next)), kMostUnrolled);
  }
  if (!std::ranges::all_of(round.stacked, [&](ValueId part) { return loop.has_steady_shape(part); })) {
    unsupported("a scan output whose shape depends on the round is not supported");
  }
}

// Without a `first_condition`, returns nothing if the body turns out to compute one.
std::optional<Values> roll(Emitter& g, Call& c, const Dim& count, std::optional<ValueId> first_condition,
                           const Values& states, const RoundFunction& run) {
  ir::LoopBuilder loop(g, count, states, first_condition);
  const std::int64_t random_nodes = c.random_nodes();
  Round round = run(loop.round(), loop.states());
  for (const Values* values : {&states, &std::as_const(round.states)})
    g.require_tensors(*values, "the state of a loop without a small, known trip count");
  if (c.random_nodes() != random_nodes)
    unsupported("random numbers are not supported in a loop without a small, known trip count");
  if (round.condition && !first_condition) return std::nullopt;
  make_steady(g, loop, round, !can_unroll(count, first_condition));
  if (first_condition && !round.condition) round.condition = g.from_dims(DataType::Bool, {}, {1});
  return loop.finish(round.states, round.stacked, round.condition);
}

Values unroll(Emitter& g, Call& c, std::int64_t count, Values states, const RoundFunction& run) {
  std::vector<Values> stacks;
  for (std::int64_t number = 0; number < count; ++number) {
    const Round round = run(number, states);
    states = round.states;
    stacks.resize(round.stacked.size());
    for (std::size_t k = 0; k < stacks.size(); ++k) {
      stacks[k].push_back(g.reshaped(round.stacked[k], joined({1}, g.shape(round.stacked[k]))));
    }
    if (!round.condition) continue;
    if (c.known_element(*round.condition) == Dim(0)) break;
    unsupported("rounds that differ in shape are not supported where data decides when the loop ends");
  }
  for (const Values& parts : stacks) states.push_back(g.concat(parts, 0));
  return states;
}

// The last states, then the stacks. `condition` is set if data decides whether there is a first round.
Values repeat(Emitter& g, Call& c, const Dim& count, std::optional<ValueId> condition, const Values& states,
              const RoundFunction& run) {
  const std::size_t first_node = g.graph().nodes.size();
  try {
    if (auto results = roll(g, c, count, condition, states, run)) return *results;
    ir::discard_nodes(g.graph(), first_node);
    return roll(g, c, count, g.from_dims(DataType::Bool, {}, {1}), states, run).value();
  } catch (const Error& error) {
    if (error.code() == ErrorCode::LimitExceeded || !can_unroll(count, condition)) throw;
  }
  ir::discard_nodes(g.graph(), first_node);
  return unroll(g, c, count.constant(), states, run);
}

Dim trip_count(Emitter& g, Call& c, bool has_stacks) {
  Dim unbounded = ir::kMostRounds + 1;
  if (c.has_input(0) && (has_stacks || c.is_known(0))) {
    const Dim count = min(max(c.known_dim(0), 0), unbounded);
    if (count != unbounded || !has_stacks) return count;
  }
  if (has_stacks)
    unsupported("scan outputs are not supported without a trip count, which bounds their memory");
  if (!c.has_input(0)) return unbounded;
  const ValueId given = g.reshaped(c.input_of(0, DataType::Int64), {});
  const auto most = static_cast<double>(unbounded.constant());
  return ir::read_size(g, g.each(DataType::Int64, given, [&](Expr x) { return clamp(x, 0.0, most); }),
                       unbounded);
}

Outputs loop(Emitter& g, Call& c) {
  Values states;
  for (std::size_t k = 2; k < c.input_count(); ++k) states.push_back(c.tensor_or_sequence(k));
  const std::size_t outputs = c.required<std::shared_ptr<const Graph>>("body")->outputs.size();
  if (outputs <= states.size()) invalid("its body must give a condition and {} states", states.size());
  Dim count = trip_count(g, c, outputs > states.size() + 1);
  // Unset for one that is known to hold.
  const auto as_condition = [&](ValueId value) -> std::optional<ValueId> {
    if (g.type(value) != DataType::Bool)
      invalid("its condition is {}, but must be bool", name_of(g.type(value)));
    const ValueId flag = g.reshaped(value, {});
    return c.known_element(flag) == Dim(1) ? std::nullopt : std::optional(flag);
  };
  const std::optional<ValueId> first = c.has_input(1) ? as_condition(c.input(1)) : std::nullopt;
  const ValueId holds = g.from_dims(DataType::Bool, {}, {1});
  return repeat(g, c, count, first, states, [&](const Dim& number, const Values& current) {
    Values inputs{g.from_dims(DataType::Int64, {}, {number}), holds};
    inputs.insert(inputs.end(), current.begin(), current.end());
    const Values results = c.subgraph("body", inputs);
    Round round = split_outputs({results.begin() + 1, results.end()}, current.size());
    g.require_tensors(round.stacked, "a scan output");
    round.condition = as_condition(results[0]);
    return round;
  });
}

// One number for each scan input or output.
Integers settings(Call& c, std::string_view name, std::size_t count) {
  Integers given = c.attribute<Integers>(name).value_or(Integers(count));
  if (given.size() != count) invalid("attribute '{}' must have {} elements", name, count);
  return given;
}

Dims without(Dims dims, int axis) {
  dims.erase(dims.begin() + axis);
  return dims;
}

Dims with(Dims dims, int axis, const Dim& inserted) {
  dims.insert(dims.begin() + axis, inserted);
  return dims;
}

ValueId element_at(Emitter& g, ValueId value, int axis, const Dim& index) {
  return g.rearrange(value, without(g.shape(value), axis),
                     [&](const At& at) { return with(at.position(), axis, index); });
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
    if (g.shape(scanned[k])[axes[k]] != length) invalid("its scan inputs differ in length");
  }
  if (length == 0) unsupported("a scan over no elements is not supported");

  Values results = repeat(g, c, length, std::nullopt, states, [&](const Dim& number, Values arguments) {
    for (std::size_t k = 0; k < count; ++k) {
      arguments.push_back(element_at(g, scanned[k], static_cast<int>(axes[k]),
                                     reverses[k] != 0 ? length - 1 - number : number));
    }
    Values outputs = c.subgraph("body", arguments);
    g.require_tensors(outputs, "an output of its body");
    return split_outputs(std::move(outputs), states.size());
  });

  const auto stacks = std::span(results).subspan(states.size());
  const Integers places = settings(c, "scan_output_axes", stacks.size());
  const Integers prepends = settings(c, "scan_output_directions", stacks.size());
  for (std::size_t k = 0; k < stacks.size(); ++k) {
    const int axis = resolve_axis(places[k], g.rank(stacks[k]));
    stacks[k] = g.rearrange(stacks[k], with(without(g.shape(stacks[k]), 0), axis, length), [&](const At& at) {
      return with(without(at.position(), axis), 0, prepends[k] != 0 ? length - 1 - at[axis] : at[axis]);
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
    if (g.shape(input)[0] != g.shape(inputs[0])[0] || g.shape(input)[0] == 0)
      invalid("its inputs must share a batch size");
  }
  return repeat(g, c, g.shape(inputs[0])[0], std::nullopt, {}, [&](const Dim& sample, const Values&) {
    Values parts;
    for (const ValueId input : inputs) parts.push_back(element_at(g, input, 0, sample));
    return Round{.stacked = scan_values(g, c, parts)};
  });
}

}  // namespace

Operators loop_operators() {
  static constexpr Operator kOperators[] = {
      {"Loop", 1, loop, "Known: M, if it has scan outputs or its states change shape"},
      {"Scan", 8, scan, "No sequence_lens"},
  };
  return kOperators;
}

}  // namespace tare::onnx
