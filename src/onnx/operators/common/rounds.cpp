#include "onnx/operators/common/rounds.h"

#include <algorithm>

#include "base/dim_table.h"
#include "ir/routines/scan.h"
#include "onnx/operators/common/counters.h"
#include "onnx/operators/common/runs.h"
#include "onnx/proto/model_limits.h"

namespace tare::onnx {
namespace {

constexpr std::int64_t kMostUnrolled = 1024;

// What a round appends to one state.
struct Appendix {
  int axis = 0;
  Dim count;  // of a sequence's tensors
  // Places in RoundResults' lists. A sequence whose tensors differ in size stacks their lengths.
  std::optional<std::size_t> stacked, joined;
};

// Imports the body as a loop, again and again until its states' sizes have room for every round.
class Roller {
 public:
  // If `is_plain`, states must be tensors that keep their shapes.
  Roller(Emitter& g, Call& c, Repetition loop, bool is_plain)
      : g_(g), c_(c), loop_(std::move(loop)), is_plain_(is_plain) {
    if (is_plain) loop_.appended.clear();
    for (std::size_t k = 0; k < loop_.states.size(); ++k) {
      if (!loop_.appended.contains(k)) carried_.push_back(k);
    }
  }

  Values run() {
    if (loop_.count.highest() > kMaxInferredBound) counters_ = find_counters(g_, c_, loop_);
    if (counters_.rounds) loop_.count = min(loop_.count, *counters_.rounds);
    needs_bound_ = loop_.has_stacks || !loop_.appended.empty();
    for (const std::size_t first_node = g_.graph().nodes.size();; ir::discard_nodes(g_.graph(), first_node)) {
      if (std::optional<Values> results = try_once()) return *results;
    }
  }

 private:
  // The user's, where data or sizes decide the rounds.
  std::optional<std::int64_t> bound() {
    if (needs_bound_ && loop_.count.highest() > kMaxInferredBound) return c_.data_sizes().needed_bound();
    return loop_.count.is_constant() && loop_.count.highest() <= kMaxInferredBound
               ? std::nullopt
               : c_.data_sizes().given_bound();
  }

  std::optional<Values> try_once() {
    const Dim count = min(loop_.count, bound().value_or(INT64_MAX));
    Values first, given = loop_.states;
    for (const std::size_t k : carried_) first.push_back(given[k]);
    g_.require_tensors(first,
                       "a state that a loop without a small, known trip count does more than append to");
    ir::LoopBuilder builder(g_, count, first, growths_);
    for (std::size_t place = 0; place < carried_.size(); ++place)
      given[carried_[place]] = builder.states()[place];
    for (const auto& [k, axis] : loop_.appended)
      given[k] =
          g_.as_sequence(given[k]) != nullptr ? g_.sequence({}) : g_.constant("", g_.type(given[k]), {0}, {});
    counters_.fill_in(g_, builder.round(), given);

    const Round round = loop_.run(builder.round(), given);
    ir::RoundResults results{.stacked = round.stacked};
    for (const std::size_t k : carried_) results.states.push_back(round.states[k]);
    g_.require_tensors(results.states, "the next value of a state that was a tensor");
    if (!fit_states(builder, count, results.states)) return std::nullopt;
    const auto is_steady = [&](const Dim& size) { return builder.is_steady(size); };
    if (is_plain_ && !std::ranges::all_of(round.stacked, [&](ValueId id) {
          return std::ranges::all_of(g_.shape(id), is_steady);
        }))
      unsupported("a scan output's shape depends on the round");
    std::vector<Appendix> appendices;
    for (const auto& [k, axis] : loop_.appended) {
      const Values* tensors = g_.as_sequence(round.states[k]);
      appendices.push_back(tensors != nullptr
                               ? append_tensors(builder, Values(*tensors), results)
                               : append_rows(builder, loop_.states[k], round.states[k], axis, results));
    }
    if (round.condition && !counters_.is_exact)
      results.goes_on = c_.data_sizes().read({*round.condition}, {.high = 1});
    const std::size_t stacked = results.stacked.size();
    const Values values = builder.finish(std::move(results));
    if (count != loop_.count)
      g_.require(SizeRule::Rounds,
                 builder.rounds() + builder.goes_on() * is_less(builder.rounds(), loop_.count),
                 count.highest());

    Values outputs = loop_.states;
    for (std::size_t place = 0; place < carried_.size(); ++place) outputs[carried_[place]] = values[place];
    const auto piles = std::span(values).subspan(carried_.size());
    for (auto appendix = appendices.begin(); const auto& [k, axis] : loop_.appended)
      outputs[k] = with_appendix(outputs[k], *appendix++, piles.first(stacked), piles.subspan(stacked));
    outputs.insert(outputs.end(), piles.begin(), piles.begin() + round.stacked.size());
    return outputs;
  }

  // Returns false if it has changed how the states grow.
  bool fit_states(const ir::LoopBuilder& builder, const Dim& count, Values& states) {
    bool fits = true;
    for (std::size_t k = 0; k < states.size(); ++k) {
      const ValueId state = builder.states()[k];
      const Dims now = g_.shape(state);
      Dims next = g_.shape(states[k]);
      if (g_.type(states[k]) != g_.type(state))
        invalid("state {} changes from {} to {}", carried_[k], name_of(g_.type(state)),
                name_of(g_.type(states[k])));
      if (next.size() != now.size() && product(next) == 1 && product(now) == 1 && !is_plain_) next = now;
      if (next.size() != now.size() || (is_plain_ && next != now)) {
        unsupported(
            "state {} changes shape from {} to {}; a rank that changes is not supported without a known trip "
            "count of at most {}",
            carried_[k], shape_text(now), shape_text(next), kMostUnrolled);
      }
      for (std::size_t axis = 0; axis < now.size(); ++axis)
        fits = fit_size(count, {k, axis}, now[axis], next[axis]) && fits;
      if (fits) states[k] = g_.reshaped(states[k], next);
    }
    ++trials_;
    return fits;
  }

  // Makes `next` the size that the state goes on with.
  bool fit_size(const Dim& count, ir::Growth where, const Dim& now, Dim& next) {
    const Dim first = g_.shape(loop_.states[carried_[where.state]])[where.axis];
    const auto growth = std::ranges::find_if(
        growths_, [&](const ir::Growth& one) { return one.state == where.state && one.axis == where.axis; });
    if (growth == growths_.end()) {
      if (is_always_zero(next - now)) return next = now, true;
      growths_.push_back({where.state, where.axis, std::min<std::int64_t>({first.lowest(), next.lowest(), 1}),
                          std::max(first.highest(), next.highest())});
      growths_.back().low = std::max<std::int64_t>(growths_.back().low, 0);
      return false;
    }
    if (growth->low > 0 && !always_less(0, next)) return growth->low = 0, false;
    if (next.highest() <= growth->high) return true;
    // It rises by a bounded amount in each round, or else only the user can bound it.
    constexpr int kMostTrials = 8;
    const Dim rise = next - now;
    const bool is_linear = trials_ < kMostTrials && !rise.uses_symbol(now.as_atom()->id);
    if (is_linear && !std::exchange(needs_bound_, true) && count.highest() > kMaxInferredBound) return false;
    const std::int64_t most = is_linear ? (first + rise * count).highest() : c_.data_sizes().needed_bound();
    if (most > growth->high) return growth->high = most, false;
    g_.require(SizeRule::Bound, next, growth->high);
    next = min(next, growth->high);
    return true;
  }

  Appendix append_rows(const ir::LoopBuilder& builder, ValueId first, ValueId added, std::int64_t given_axis,
                       ir::RoundResults& results) {
    Appendix appendix{resolve_axis(given_axis, g_.rank(added))};
    // The first state may have the plainer sizes. PyTorch starts with an empty one of rank 1.
    Dims shape = g_.shape(first) == Dims{0} ? g_.shape(added) : g_.shape(first);
    if (shape.size() == g_.shape(added).size()) shape[appendix.axis] = g_.shape(added)[appendix.axis];
    if (!g_.same_shape(shape, g_.shape(added)))
      invalid("cannot append {} to a state of shape {}", shape_text(g_.shape(added)),
              shape_text(g_.shape(first)));
    const bool is_even = builder.is_steady(shape[appendix.axis]);
    Values& list = is_even ? results.stacked : results.joined;
    (is_even ? appendix.stacked : appendix.joined) = list.size();
    list.push_back(g_.move_axis(g_.expand(added, shape), appendix.axis, 0));
    return appendix;
  }

  Appendix append_tensors(const ir::LoopBuilder& builder, const Values& tensors, ir::RoundResults& results) {
    if (tensors.empty()) return {};
    std::optional<int> uneven_axis;
    for (const ValueId tensor : tensors) {
      const Dims shape = g_.shape(tensor);
      const auto size = std::ranges::find_if(shape, [&](const Dim& one) { return !builder.is_steady(one); });
      if (!uneven_axis && size != shape.end()) uneven_axis = size - shape.begin();
    }
    const Run run = as_one_run(g_, tensors, uneven_axis);
    Appendix appendix{run.axis, run.count, results.stacked.size()};
    if (!run.ends) return results.stacked.push_back(run.elements), appendix;
    Dims lengths;
    for (const ValueId tensor : tensors) lengths.push_back(g_.shape(tensor)[run.axis]);
    results.stacked.push_back(g_.from_dims(DataType::Int64, {run.count}, lengths));
    appendix.joined = results.joined.size();
    results.joined.push_back(run.elements);
    return appendix;
  }

  ValueId with_appendix(ValueId first, const Appendix& appendix, std::span<const ValueId> stacks,
                        std::span<const ValueId> joins) {
    std::optional<ValueId> rows;
    if (appendix.stacked) {
      const Dims shape = g_.shape(stacks[*appendix.stacked]);
      rows = g_.reshaped(stacks[*appendix.stacked], with_axis(part(shape, 2), 0, shape[0] * shape[1]));
    }
    if (g_.as_sequence(first) == nullptr) {
      const ValueId added = g_.move_axis(rows ? *rows : joins[*appendix.joined], 0, appendix.axis);
      return g_.shape(first) == Dims{0} ? added : g_.concat({first, added}, appendix.axis);
    }
    if (!rows) return first;
    Values members = *g_.as_sequence(first);
    const Dim count = g_.shape(*rows)[0];
    members.push_back(g_.run(
        appendix.joined ? Run{count, joins[*appendix.joined], ir::scan(g_, Op::Add, *rows), appendix.axis}
                        : Run{count, *rows}));
    return g_.sequence(std::move(members));
  }

  Emitter& g_;
  Call& c_;
  Repetition loop_;
  bool is_plain_;
  std::vector<std::size_t> carried_;  // the states that are not appended to
  Counters counters_;
  std::vector<ir::Growth> growths_;  // by place in carried_
  bool needs_bound_ = false;         // whether memory grows with the rounds
  int trials_ = 0;
};

// Unset if data decides when the loop ends.
std::optional<Values> unroll(Emitter& g, Call& c, const Repetition& loop) {
  Values states = loop.states;
  std::vector<Values> stacks;
  for (std::int64_t number = 0; number < loop.count.constant(); ++number) {
    const Round round = loop.run(number, states);
    states = round.states;
    stacks.resize(round.stacked.size());
    for (std::size_t k = 0; k < stacks.size(); ++k) stacks[k].push_back(round.stacked[k]);
    const std::optional<Dim> goes_on = round.condition ? c.known_element(*round.condition) : Dim(1);
    if (goes_on == Dim(0)) break;
    if (goes_on != Dim(1)) return std::nullopt;
  }
  for (const Values& parts : stacks) states.push_back(g.stack(parts));
  return states;
}

}  // namespace

Values repeat(Emitter& g, Call& c, Repetition loop) {
  if (loop.count.is_constant() && loop.count.constant() >= 1 && loop.count.constant() <= kMostUnrolled) {
    const std::size_t first_node = g.graph().nodes.size();
    try {
      return Roller(g, c, loop, true).run();
    } catch (const Error& error) {
      if (error.code() == ErrorCode::LimitExceeded) throw;
    }
    ir::discard_nodes(g.graph(), first_node);
    if (std::optional<Values> results = unroll(g, c, loop)) return *results;
    ir::discard_nodes(g.graph(), first_node);
  }
  return Roller(g, c, std::move(loop), false).run();
}

}  // namespace tare::onnx
