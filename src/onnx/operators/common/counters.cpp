#include "onnx/operators/common/counters.h"

#include "base/dim_table.h"

namespace tare::onnx {
namespace {

Dim at_round(const Dim& size, const Dim& round, const Dim& number) {
  return size.substitute([&](const Atom& leaf) {
    return leaf.id == round.as_atom()->id ? std::optional(number) : std::nullopt;
  });
}

// `goes_on` is a function of the round and of sizes from outside the loop.
void count_rounds(const Dim& goes_on, const Dim& round, Counters& counters) {
  const auto has_ended = [&](std::int64_t number) { return at_round(goes_on, round, number).highest() == 0; };
  std::int64_t last = 0, goes_past = -1;
  while (last <= round.highest() && !has_ended(last)) goes_past = std::exchange(last, 2 * last + 1);
  if (last > round.highest()) return;
  while (last - goes_past > 1) {
    const std::int64_t middle = goes_past + (last - goes_past) / 2;
    (has_ended(middle) ? last : goes_past) = middle;
  }
  counters.rounds = last + 1;
  // The usual limit is a constant or one of the sizes, give or take a constant.
  Dim exact = last + 1;
  for (const AtomPtr& symbol : symbols_in(goes_on)) {
    if (symbol->id != round.as_atom()->id) exact += Dim::of(Term{1, {symbol}}) - symbol->highest;
  }
  const Dim number = Dim::symbol(round.as_atom()->id, 0, 0, last);
  counters.is_exact = is_always_zero(at_round(goes_on, round, number) - is_less(number + 1, exact));
  if (counters.is_exact) counters.rounds = max(exact, 1);
}

// Returns false if a round has shown that a state does not count as assumed, and corrects that.
bool try_round(Emitter& g, Call& c, const Repetition& loop, bool may_correct_steps, Counters& counters) {
  const ir::LoopBuilder trial(g, loop.count, loop.states);
  Values given = trial.states();
  for (std::size_t k = 0; k < given.size(); ++k)
    given[k] = g.as_sequence(loop.states[k]) != nullptr ? loop.states[k] : given[k];
  counters.fill_in(g, trial.round(), given);
  const Round round = loop.run(trial.round(), given);
  const auto assumed = std::exchange(counters.states, {});
  for (const auto& [k, progression] : assumed) {
    const auto& [first, step] = progression;
    const std::optional<Dim> next =
        g.shape(round.states[k]) == g.shape(given[k]) ? c.known_element(round.states[k]) : std::nullopt;
    const Dim rise = next.value_or(trial.round() * trial.round()) - first - trial.round() * step;
    if (rise == step || (may_correct_steps && rise.is_constant() && std::abs(rise.constant()) < INT32_MAX))
      counters.states[k] = {first, rise.constant()};
  }
  if (counters.states != assumed) return false;
  const std::optional<Dim> goes_on = round.condition ? c.known_element(*round.condition) : std::nullopt;
  const auto is_outer = [&](const Dim& size) { return trial.is_steady(at_round(size, trial.round(), 0)); };
  if (goes_on && is_outer(*goes_on)) count_rounds(*goes_on, trial.round(), counters);
  return true;
}

}  // namespace

void Counters::fill_in(Emitter& g, const Dim& round, Values& given) const {
  for (const auto& [k, progression] : states)
    given[k] =
        g.from_dims(g.type(given[k]), g.shape(given[k]), {progression.first + round * progression.second});
}

Counters find_counters(Emitter& g, Call& c, const Repetition& loop) {
  Counters counters;
  for (std::size_t k = 0; k < loop.states.size(); ++k) {
    const ValueId state = loop.states[k];
    if (!is_integer(g.type(state)) || product(g.shape(state)) != 1) continue;
    if (const std::optional<Dim> first = c.known_element(state);
        first && first->lowest() > INT32_MIN && first->highest() < INT32_MAX)
      counters.states[k] = {*first, 1};
  }
  const std::size_t first_node = g.graph().nodes.size();
  try {
    // After the first trial, each one ends the search or drops a state.
    for (bool is_first = true; !try_round(g, c, loop, is_first, counters);) is_first = false;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::Internal) throw;
    counters = {};  // the real import says what is wrong, if it is not the trial's own doing
  }
  ir::discard_nodes(g.graph(), first_node);
  return counters.rounds ? counters : Counters{};
}

}  // namespace tare::onnx
