#include "tuner/contest.h"

#include <algorithm>
#include <cmath>

#include "base/log.h"
#include "tuner/lone_layer.h"

namespace tare::tuner {
namespace {

using targets::cuda::describe;

// A challenger must save this much of the untuned time, so that noise does not choose.
constexpr double kLeastGain = 0.02;

// No fault of the candidate's, so it ends the layer's contest.
struct CannotJudge : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Entrant {
  const Tactic* tactic = nullptr;
  double microseconds = 0;
};

class Contest {
 public:
  Contest(const ir::Graph& graph, const ir::Node& node, Venue& venue)
      : venue_(venue),
        layer_(
            graph, node,
            // Others on the GPU may want more meanwhile.
            std::min(venue.options.memory_limit.value_or(UINT64_MAX), venue.gpu.facts().free_bytes / 4 * 3),
            venue.gpu.facts().l2_bytes),
        tactics_(layer_.graph(), layer_.node(), venue.target, venue.options.list_candidates) {
    venue.has_cleared_l2 = venue.has_cleared_l2 && layer_.clears_l2();
    // Otherwise every trial would compile it.
    if (const auto source = layer_.eviction_source(venue.target))
      venue.compiled.add({*source}, venue.target, [](auto...) {});
  }

  TunedLayer decide() {
    const Tactic& untuned = untuned_tactic();
    std::optional<Entrant> holder = enter(untuned);
    std::vector<Entrant> challengers;
    for (const Tactic* tactic : tactics_.shortlist()) {
      if (tactic == &untuned || !is_eligible(*tactic, untuned)) continue;
      if (const auto entrant = enter(*tactic)) challengers.push_back(*entrant);
    }
    std::ranges::stable_sort(challengers, {}, &Entrant::microseconds);
    std::optional<Entrant> winner;
    if (holder) {
      winner = run_off(*holder, std::move(challengers));
    } else if (!challengers.empty()) {
      winner = challengers.front();
    } else if (&tactics_.trusted() != &untuned) {
      winner = enter(tactics_.trusted());  // slow, but right
    }
    if (!winner) throw CannotJudge("none of its kernels passed");
    say(LogLevel::Debug, *winner->tactic, "is chosen");
    return {winner->tactic->name, winner->microseconds, untuned.name,
            holder ? std::optional(holder->microseconds) : std::nullopt, venue_.gpu.facts().name};
  }

 private:
  void say(LogLevel level, const Tactic& tactic, std::string_view news) const {
    log(venue_.target.logger, level, "{}: the candidate '{}' {}", describe(layer_.node()), tactic.name, news);
  }

  bool has_cubin(const Tactic& tactic, bool (*test)(const targets::cuda::Cubin&)) const {
    return std::ranges::any_of(sources_of(tactic.kernel), [&](const std::string& source) {
      const auto cubin = venue_.compiled.find(source);
      return cubin && test(*cubin);
    });
  }
  bool is_strained(const Tactic& tactic) const {
    return has_cubin(tactic, [](const targets::cuda::Cubin& cubin) { return cubin.is_strained(); });
  }
  bool has_stack(const Tactic& tactic) const {
    return has_cubin(tactic, [](const targets::cuda::Cubin& cubin) { return cubin.stack_bytes > 0; });
  }

  const Tactic& untuned_tactic() const {
    const auto& usual = tactics_.usual();
    return **std::find_if(usual.begin(), usual.end() - 1,
                          [&](const Tactic* one) { return !is_strained(*one); });
  }

  // A stack would cost memory that the engine does not state.
  bool is_eligible(const Tactic& tactic, const Tactic& untuned) const {
    if ((is_strained(tactic) && !is_strained(untuned)) || (has_stack(tactic) && !has_stack(untuned))) {
      say(LogLevel::Debug, tactic, "is left out: it is short of registers");
      return false;
    }
    if (scratch_bytes(tactic.kernel) <= venue_.options.scratch_limit.value_or(UINT64_MAX)) return true;
    say(LogLevel::Debug, tactic, "is left out: it is over the scratch limit");
    return false;
  }

  // Gives the microseconds, or else why there are none.
  std::variant<double, std::string> run(const Tactic& tactic, Check check, int repeats) {
    if (const std::string failure = venue_.compiled.failure_of(tactic.kernel); !failure.empty())
      return "it did not compile: " + failure;
    if (check == Check::Compare && !has_expected_) run_trusted();
    Worker& worker = venue_.gpu.get();
    std::string failure;
    try {
      Trial trial = layer_.trial(tactic.kernel, venue_.target, repeats);
      trial.check = check;
      const Clock::time_point start = Clock::now();
      const auto outcome = worker.ask<Outcome>(
          check == Check::Remember ? std::max(kAmpleTime, patience()) : patience(), Request::Run, trial);
      if (check == Check::Remember) trusted_took_ = Clock::now() - start;
      if (outcome.mistake.empty()) return outcome.microseconds;
      failure = "its result is wrong: " + outcome.mistake;
    } catch (const Error& error) {
      if (error.code() == ErrorCode::OutOfMemory || error.code() == ErrorCode::LimitExceeded)
        throw CannotJudge(error.what());
      failure = error.what();
    }
    venue_.gpu.discard();
    has_expected_ = false;
    return failure;
  }

  // A trial runs the layer some dozens of times, with a kernel that should be no slower than the trusted one.
  Seconds patience() const { return venue_.options.patience.value_or(Seconds(10) + 50 * trusted_took_); }

  void run_trusted() {
    const auto result = run(tactics_.trusted(), Check::Remember, 0);
    if (const auto* failure = std::get_if<std::string>(&result)) {
      throw CannotJudge(fmt::format("the kernel that the others are compared with, '{}', failed: {}",
                                    tactics_.trusted().name, *failure));
    }
    has_expected_ = true;
  }

  std::optional<double> time(const Tactic& tactic, Check check) {
    const auto result = run(tactic, check, repeats_);
    if (const auto* microseconds = std::get_if<double>(&result)) return *microseconds;
    say(LogLevel::Warning, tactic, "is skipped: " + std::get<std::string>(result));
    return std::nullopt;
  }

  std::optional<Entrant> enter(const Tactic& tactic) {
    constexpr double kEnoughMicroseconds = 300;  // to dwarf the noise of clearing L2
    std::optional<double> microseconds = time(tactic, Check::Compare);
    if (microseconds && repeats_ == 0) {
      repeats_ = static_cast<int>(std::clamp(kEnoughMicroseconds / std::max(*microseconds, 1.0), 3.0, 16.0));
      microseconds = time(tactic, Check::None);
    }
    if (!microseconds) return std::nullopt;
    say(LogLevel::Debug, tactic, fmt::format("takes {:.2f} us", *microseconds));
    return Entrant{&tactic, *microseconds};
  }

  // The best of many times is partly luck, and clocks drift. So the leaders are timed again, in turn with the
  // holder, and must be clearly ahead in each round.
  Entrant run_off(Entrant& holder, std::vector<Entrant> leaders) {
    constexpr int kRounds = 2, kLeaders = 2;
    const auto is_behind = [&](const Entrant& entrant) {
      return entrant.microseconds > (1 - kLeastGain) * holder.microseconds;
    };
    std::erase_if(leaders, is_behind);
    leaders.resize(std::min<std::size_t>(leaders.size(), kLeaders));
    std::map<const Tactic*, double> totals;
    for (int round = 0; round < kRounds && !leaders.empty(); ++round) {
      const std::optional<double> again = time(*holder.tactic, Check::None);
      if (!again) return leaders.front();
      holder.microseconds = *again;
      for (Entrant& leader : leaders) {
        leader.microseconds = time(*leader.tactic, Check::None).value_or(HUGE_VAL);
        totals[leader.tactic] += leader.microseconds;
      }
      std::erase_if(leaders, is_behind);
    }
    if (leaders.empty()) return holder;
    return *std::ranges::min_element(leaders, {},
                                     [&](const Entrant& leader) { return totals[leader.tactic]; });
  }

  Venue& venue_;
  LoneLayer layer_;
  Tactics tactics_;
  bool has_expected_ = false;  // whether the worker has the trusted kernel's results
  Seconds trusted_took_{};
  int repeats_ = 0;
};

}  // namespace

GpuWorker::GpuWorker(std::filesystem::path nvrtc_folder) : nvrtc_folder_(std::move(nvrtc_folder)) { get(); }

Worker& GpuWorker::get() {
  if (!worker_) {
    facts_ = with_context("cannot use the GPU for tuning", [&] {
      return worker_.emplace(nvrtc_folder_).ask<GpuFacts>(kAmpleTime, Request::OpenGpu);
    });
  }
  return *worker_;
}

std::optional<TunedLayer> hold_contest(const ir::Graph& graph, const ir::Node& node, Venue& venue) {
  try {
    return Contest(graph, node, venue).decide();
  } catch (const CannotJudge& reason) {
    log(venue.target.logger, LogLevel::Warning, "{} is not tuned: {}", describe(node), reason.what());
    venue.gpu.discard();
    return std::nullopt;
  }
}

}  // namespace tare::tuner
