#include <algorithm>
#include <chrono>
#include <numeric>

#include "base/error.h"
#include "commands.h"
#include "common/given_inputs.h"
#include "common/inputs.h"
#include "common/model.h"
#include "describe.h"
#include "json.h"

namespace tare::cli {
namespace {

constexpr std::chrono::milliseconds kWarmUp{200};
constexpr double kTimedMs = 1000;
constexpr double kFewestRuns = 10;
constexpr double kMostRuns = 2000;

// Lets clocks and caches settle. Returns the shortest time that it saw.
double warm_up(Context& context) {
  const auto deadline = std::chrono::steady_clock::now() + kWarmUp;
  double shortest_ms = kTimedMs;
  do {
    shortest_ms = std::min(shortest_ms, context.time(2).runs_ms.back());
  } while (std::chrono::steady_clock::now() < deadline);
  return shortest_ms;
}

Latency summarise(std::vector<double> times) {
  std::sort(times.begin(), times.end());
  const auto quantile = [&](double fraction) {
    const double position = fraction * static_cast<double>(times.size() - 1);
    const auto below = static_cast<std::size_t>(position);
    const double above = times[std::min(below + 1, times.size() - 1)];
    return times[below] + (above - times[below]) * (position - static_cast<double>(below));
  };
  const double mean = std::accumulate(times.begin(), times.end(), 0.0) / static_cast<double>(times.size());
  return {times.front(), quantile(0.5), mean, quantile(0.9), quantile(0.95), quantile(0.99), times.back()};
}

double per_second(double amount, double ms) { return ms > 0 ? amount / ms * 1000 : 0; }

// A step's flops and bytes are counted at these shapes.
bool has_opt_shapes(const EngineInfo& engine, const std::vector<Tensor>& inputs, Console& console) {
  const std::vector<TensorInfo> usual = inputs_and_states(engine.profiles[engine.profile]);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const TensorInfo& input = usual[i];
    if (inputs[i].shape == input.range.opt) continue;
    console.log(LogLevel::Warning,
                fmt::format("GFLOP/s and GB/s count the work at the OPT shape of '{}', not at "
                            "the shape that was timed, and there are no floors",
                            input.name));
    return false;
  }
  return true;
}

void time_steps(Context& context, BenchReport& report) {
  for (const double ms : context.time(static_cast<int>(report.runs), true).steps_ms) {
    const StepInfo& step = report.engine.steps.at(report.steps.size());
    const bool has_floors = report.peak_rates && ms > 0;  // a step that did not run has none
    report.steps.push_back({ms, per_second(step.flops * 1e-9, ms), per_second(step.bytes * 1e-9, ms),
                            has_floors ? floors_of(step, *report.peak_rates) : Floors{}});
  }
}

}  // namespace

BenchReport measure(const Engine& engine, const std::vector<Tensor>& inputs,
                    std::optional<std::size_t> profile, const Options& options, Console& console) {
  BenchReport report{engine.info(shapes_of(inputs)), engine.device_name()};
  Context context = engine.create_context_for(shapes_of(inputs));
  if (options.random_seed) context.set_seed(*options.random_seed);
  tolerate_if_random(context, options, console);
  if (profile) {
    context.set_profile(profile);
    report.engine.profile = *profile;
    report.engine.steps = report.engine.profiles[*profile].steps;
  }

  console.show_progress("warming up");
  set_states_and_run(context, engine.info(), inputs);
  const double estimate_ms = warm_up(context);
  const int runs = options.runs > 0
                       ? options.runs
                       : static_cast<int>(std::clamp(kTimedMs / estimate_ms, kFewestRuns, kMostRuns));

  console.show_progress("timing");
  report.runs = runs;
  report.latency_ms = summarise(context.time(runs).runs_ms);
  report.throughput = per_second(1, report.latency_ms.mean);
  report.measured = measure_memory(report.engine);
  if (options.profile) {
    // Nothing tells a CPU's peak rates.
    if (has_opt_shapes(report.engine, inputs, console) && report.engine.target != "cpu")
      report.peak_rates = gpu_peak_rates();
    time_steps(context, report);
  }
  return report;
}

void bench_command(const Options& options, Console& console) {
  std::vector<Tensor> inputs = read_inputs(options, console);
  const Engine engine = open_model(options, inputs, console);
  inputs = match_inputs(std::move(inputs), inputs_and_states(engine.info()), console);
  add_random_inputs(inputs, engine, options);
  const BenchReport report = measure(engine, inputs, std::nullopt, options, console);
  console.print(options.json ? to_json(report) : describe(report));
}

}  // namespace tare::cli
