// RNN, GRU and LSTM. One product takes the inputs of all steps; one loop then serves both directions.
#include <algorithm>
#include <cctype>

#include "ir/core/region_builder.h"
#include "onnx/import/checks.h"
#include "onnx/import/operator_table.h"

namespace tare::onnx {
namespace {

using Values = std::vector<ValueId>;

struct Activation {
  std::string_view name;
  int parameters;
  double alpha, beta;
  Expr (*apply)(Expr x, double alpha, double beta);
};

constexpr Activation kActivations[] = {
    {"affine", 2, 1, 0, [](Expr x, double a, double b) { return x * a + b; }},
    {"elu", 1, 1, 0, [](Expr x, double a, double) { return select(x < 0, (apply(Op::Exp, x) - 1) * a, x); }},
    {"hardsigmoid", 2, 0.2, 0.5, [](Expr x, double a, double b) { return clamp(x * a + b, 0.0, 1.0); }},
    {"leakyrelu", 1, 0.01, 0, [](Expr x, double a, double) { return select(x < 0, x * a, x); }},
    {"relu", 0, 0, 0, [](Expr x, double, double) { return maximum(x, 0.0); }},
    {"scaledtanh", 2, 1, 1, [](Expr x, double a, double b) { return apply(Op::Tanh, x * b) * a; }},
    {"sigmoid", 0, 0, 0, [](Expr x, double, double) { return apply(Op::Sigmoid, x); }},
    {"softplus", 0, 0, 0,
     [](Expr x, double, double) {
       return maximum(x, 0.0) + apply(Op::Log, apply(Op::Exp, -apply(Op::Abs, x)) + 1);
     }},
    {"softsign", 0, 0, 0, [](Expr x, double, double) { return x / (apply(Op::Abs, x) + 1); }},
    {"tanh", 0, 0, 0, [](Expr x, double, double) { return apply(Op::Tanh, x); }},
    {"thresholdedrelu", 1, 1, 0, [](Expr x, double a, double) { return select(x > a, x, 0.0); }},
};

// Those of the forward direction, then those of the other. Each takes the parameters that it has from the
// lists.
std::vector<Activation> read_activations(Call& c, const std::vector<std::string>& defaults,
                                         std::size_t directions) {
  std::vector<std::string> names = c.attribute<std::vector<std::string>>("activations").value_or(defaults);

  if (names.size() != defaults.size() && names.size() != 2 * defaults.size()) {
    invalid("attribute 'activations' must have {} names", directions * defaults.size());
  }
  const auto alphas = c.attribute<std::vector<float>>("activation_alpha").value_or(std::vector<float>());
  const auto betas = c.attribute<std::vector<float>>("activation_beta").value_or(std::vector<float>());
  auto alpha = alphas.begin(), beta = betas.begin();
  std::vector<Activation> activations;
  for (std::string& name : names) {
    for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    const auto* found = std::ranges::find(kActivations, name, &Activation::name);
    if (found == std::end(kActivations)) unsupported("the activation '{}' is not supported", name);
    Activation& activation = activations.emplace_back(*found);
    if (activation.parameters > 0 && alpha != alphas.end()) activation.alpha = *alpha++;
    if (activation.parameters > 1 && beta != betas.end()) activation.beta = *beta++;
  }
  while (activations.size() < directions * defaults.size())
    activations.push_back(activations[activations.size() - defaults.size()]);
  activations.resize(directions * defaults.size());
  return activations;
}

// What the three operators share. Inside a step, positions are (direction, sample, unit).
class Recurrence {
 public:
  Recurrence(Emitter& g, Call& c, std::int64_t gates, const std::vector<std::string>& activations)
      : g_(g),
        c_(c),
        type_(g.type(c.float_input(0))),
        wide_(compute_type(type_)),
        batch_first_(c.flag("layout")) {
    const std::string_view direction = c.choice("direction", {"forward", "reverse", "bidirectional"});
    directions_ = direction == "bidirectional" ? 2 : 1;
    forward_directions_ = direction == "reverse" ? 0 : 1;
    activations_ = read_activations(c, activations, directions_);
    clip_ = c.attribute<float>("clip");

    c.require_rank(c.input(0), 3, 3);
    c.require_rank(c.input_of(2, type_), 3, 3);
    const ValueId x = batch_first_ ? g.transpose(c.input(0), {1, 0, 2}) : c.input(0);
    const Dims shape = g.shape(x);
    steps_ = shape[0];
    batch_ = shape[1];
    units_ = g.shape(c.input(2))[2];
    if (product(shape) * units_ == 0) unsupported("an empty input is not supported");
    if (const auto stated = c.attribute<std::int64_t>("hidden_size"); stated && units_ != *stated) {
      invalid("hidden_size is {}, but the weights are for {}", *stated, units_.text());
    }
    width_ = units_ * gates;
    c.require_shape(c.input_of(1, type_), {directions_, width_, shape[2]});
    c.require_shape(c.input(2), {directions_, width_, units_});
    if (c.has_input(3)) c.require_shape(c.input_of(3, type_), {directions_, width_ * 2});
    if (c.has_input(4)) {
      c.require_shape(c.integer_input(4), {batch_});
      check_elements(g, c, "a sequence's length", c.input(4), 0, steps_);
    }

    const ValueId weights = g.transpose(g.reshaped(c.input(1), {width_ * directions_, shape[2]}), {1, 0});
    const ValueId products = g.reshaped(g.matrix_product(x, weights), {steps_, batch_, directions_, width_});
    from_inputs_ = g.compute(wide_, g.shape(products),
                             [&](const At& at) { return at(products) + bias(at, at[2], at[3]); });
  }

  const Dim& units() const { return units_; }

  ValueId each_unit(const Formula& formula) const {
    return g_.compute(wide_, {directions_, batch_, units_}, formula);
  }

  // A sample that has ended keeps its state.
  ValueId next_state(ValueId state, const Formula& formula) const {
    return each_unit([&](const At& at) {
      const Expr next = formula(at);
      return c_.has_input(4) ? unless_ended(at, at[1], round_, next, at(state)) : next;
    });
  }

  // The state that input k gives, or zeros.
  ValueId first_state(std::size_t k) const {
    if (!c_.has_input(k)) return each_unit([&](const At& at) { return at.number(wide_, 0); });
    const ValueId given = c_.input_of(k, type_);
    c_.require_shape(given,
                     batch_first_ ? Dims{batch_, directions_, units_} : Dims{directions_, batch_, units_});
    return g_.cast(batch_first_ ? g_.transpose(given, {1, 0, 2}) : given, wide_);
  }

  // The state times the recurrent weights of `count` gates.
  ValueId multiply(ValueId state, int first_gate, int count) const {
    const ValueId weights = g_.slice(c_.input(2), 1, units_ * first_gate, units_ * count);
    const ValueId operand = g_.cast(state, type_);
    return g_.matrix_product(operand, g_.transpose(weights, {0, 2, 1}));
  }

  // A gate's share of the input, with its bias.
  Expr from_input(const At& at, int gate) const {
    return at.load(from_inputs_, {time_of(at, at[0], at[1], round_), at[1], at[0], units_ * gate + at[2]});
  }

  // A gate's share of multiply()'s result, with its bias.
  Expr from_state(const At& at, ValueId products, int gate, int first_gate = 0) const {
    const Expr sum = at.load(products, at.with(2, units_ * (gate - first_gate) + at[2]));
    return sum + bias(at, at[0], width_ + units_ * gate + at[2]);
  }

  Expr clipped(Expr x) const { return clip_ ? clamp(x, -*clip_, *clip_) : x; }

  Expr activate(const At& at, std::size_t number, Expr x) const {
    const Activation &first = activations_[number],
                     &last = activations_[activations_.size() / directions_ * (directions_ - 1) + number];
    const Expr forward = first.apply(x, first.alpha, first.beta);
    return select(at.less(at[0], 1), forward, last.apply(x, last.alpha, last.beta));
  }

  // `step` gives the next states, the hidden one first. Returns the operator's outputs.
  Outputs run(const Values& first_states, const std::function<Values(const Values&)>& step) {
    ir::LoopBuilder loop(g_, steps_, first_states);
    round_ = loop.round();
    const Values next = step(loop.states());
    const Values results = loop.finish({next, c_.wants_output(0) ? Values{next[0]} : Values{}});

    Outputs outputs{c_.wants_output(0) ? in_time_order(results.back()) : ir::kNoValue};
    for (std::size_t k = 0; k < next.size(); ++k) {
      const ValueId last = each_unit(
          [&](const At& at) { return unless_ended(at, at[1], 0, at(results[k]), at.number(wide_, 0)); });
      outputs.push_back(g_.cast(batch_first_ ? g_.transpose(last, {1, 0, 2}) : last, type_));
    }
    return outputs;
  }

 private:
  Expr bias(const At& at, const Dim& direction, const Dim& column) const {
    return c_.has_input(3) ? at.load(c_.input(3), {direction, column}) : at.number(wide_, 0);
  }

  Expr length_of(const At& at, const Dim& sample) const {
    return c_.has_input(4) ? minimum(at.load(c_.input(4), {sample}).to(DataType::Int64), at.index(steps_))
                           : at.index(steps_);
  }

  Expr unless_ended(const At& at, const Dim& sample, const Dim& time, Expr value, Expr otherwise) const {
    return c_.has_input(4) ? select(at.index(time) < length_of(at, sample), value, otherwise) : value;
  }

  // The time that a direction takes in a round, and also the round in which it takes a time.
  Dim time_of(const At& at, const Dim& direction, const Dim& sample, const Dim& round) const {
    if (!c_.has_input(4)) {
      const Dim is_reversed = direction + 1 - forward_directions_;
      return round + is_reversed * (steps_ - 1 - round * 2);
    }
    const Expr forward = at.index(round), reversed = length_of(at, sample) - 1 - forward;
    return select(at.less(direction, forward_directions_), forward, reversed).as_index(steps_);
  }

  ValueId in_time_order(ValueId stack) const {
    const ValueId ordered = g_.compute(type_, g_.shape(stack), [&](const At& at) {
      const Expr element = at.load(stack, at.with(0, time_of(at, at[1], at[2], at[0])));
      return unless_ended(at, at[2], at[0], element, element.like(0));
    });
    return batch_first_ ? g_.transpose(ordered, {2, 0, 1, 3}) : ordered;
  }

  Emitter& g_;
  Call& c_;
  DataType type_, wide_;
  bool batch_first_;
  std::int64_t directions_ = 1, forward_directions_ = 1;
  std::vector<Activation> activations_;
  std::optional<float> clip_;
  Dim steps_, batch_, units_, width_, round_;
  ValueId from_inputs_ = ir::kNoValue;  // (time, sample, direction, gates * units)
};

Outputs rnn(Emitter& g, Call& c) {
  Recurrence r(g, c, 1, {"Tanh"});
  return r.run({r.first_state(5)}, [&](const Values& states) {
    const ValueId products = r.multiply(states[0], 0, 1);
    return Values{r.next_state(states[0], [&](const At& at) {
      const Expr input = r.from_input(at, 0);
      return r.activate(at, 0, r.clipped(input + r.from_state(at, products, 0)));
    })};
  });
}

Outputs gru(Emitter& g, Call& c) {
  enum Gate { Update, Reset, Hidden };
  Recurrence r(g, c, 3, {"Sigmoid", "Tanh"});
  const bool resets_late = c.integer("linear_before_reset", 0) != 0;
  return r.run({r.first_state(5)}, [&](const Values& states) {
    const ValueId products = r.multiply(states[0], 0, resets_late ? 3 : 2);
    const auto gate = [&](const At& at, Gate which) {
      const Expr input = r.from_input(at, which);
      return r.activate(at, 0, r.clipped(input + r.from_state(at, products, which)));
    };
    const auto reset = [&](const At& at, Expr x) { return gate(at, Reset) * x; };
    const ValueId after_reset =
        resets_late
            ? ir::kNoValue
            : r.multiply(r.each_unit([&](const At& at) { return reset(at, at(states[0])); }), Hidden, 1);
    return Values{r.next_state(states[0], [&](const At& at) {
      const Expr recurrent = resets_late ? reset(at, r.from_state(at, products, Hidden))
                                         : r.from_state(at, after_reset, Hidden, Hidden);
      const Expr candidate = r.activate(at, 1, r.clipped(r.from_input(at, Hidden) + recurrent));
      const Expr update = gate(at, Update), kept = update * at(states[0]);
      return (1 - update) * candidate + kept;
    })};
  });
}

Outputs lstm(Emitter& g, Call& c) {
  enum Gate { Input, Output, Forget, Cell };
  Recurrence r(g, c, 4, {"Sigmoid", "Tanh", "Tanh"});
  const bool couples_gates = c.flag("input_forget");
  if (c.has_input(7))
    c.require_shape(c.input_of(7, g.type(c.input(0))), {g.shape(c.input(2))[0], r.units() * 3});
  return r.run({r.first_state(5), r.first_state(6)}, [&](const Values& states) {
    const ValueId products = r.multiply(states[0], 0, 4);
    const auto gate = [&](const At& at, Gate which, ValueId peeped) {
      Expr sum = r.from_input(at, which);
      sum = sum + r.from_state(at, products, which);
      if (which != Cell && c.has_input(7)) {
        const Expr weight = at.load(c.input(7), {at[0], r.units() * which + at[2]});
        sum = sum + weight * at(peeped);
      }
      return r.activate(at, which == Cell ? 1 : 0, r.clipped(sum));
    };
    const ValueId cell = r.next_state(states[1], [&](const At& at) {
      const Expr input = gate(at, Input, states[1]), added = input * gate(at, Cell, states[1]);
      const Expr forget = couples_gates ? 1 - input : gate(at, Forget, states[1]);
      return forget * at(states[1]) + added;
    });
    const ValueId hidden = r.next_state(states[0], [&](const At& at) {
      const Expr output = gate(at, Output, cell);
      return output * r.activate(at, 2, at(cell));
    });
    return Values{hidden, cell};
  });
}

}  // namespace

Operators recurrent_operators() {
  static constexpr Operator kOperators[] = {
      {"GRU", 7, gru},
      {"LSTM", 7, lstm},
      {"RNN", 7, rnn},
  };
  return kOperators;
}

}  // namespace tare::onnx
