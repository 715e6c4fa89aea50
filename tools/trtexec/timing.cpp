#include "timing.h"

#include <algorithm>
#include <future>
#include <thread>

namespace tare::trtexec {
namespace {

struct Phase {
  std::vector<Query> queries;
  Span wall;
};

Phase drive(std::span<InferenceStream> streams, const Origin& origin, int least_rounds, double least_ms,
            double idle_ms) {
  Phase phase{.wall = {.start = origin.host_ms()}};
  for (std::int64_t round = 0; round < least_rounds || origin.host_ms() - phase.wall.start < least_ms;
       ++round) {
    if (round > 0 && idle_ms > 0)
      std::this_thread::sleep_for(std::chrono::duration<double, std::milli>(idle_ms));
    for (InferenceStream& stream : streams) stream.submit(origin);
  }
  std::vector<std::vector<Query>> finished;
  for (InferenceStream& stream : streams) finished.push_back(stream.finish(origin));
  phase.wall.end = origin.host_ms();
  for (const std::vector<Query>& queries : finished)
    phase.queries.insert(phase.queries.end(), queries.begin(), queries.end());
  return phase;
}

// Each thread warms up and is timed without a break, since a new thread has first-time costs.
struct Phases {
  Phase warm_up, timed;
};

Phases warm_up_and_time(std::span<InferenceStream> streams, const Origin& origin,
                        const TimingOptions& options) {
  Phase warm_up = drive(streams, origin, options.warm_up_ms > 0 ? 1 : 0, options.warm_up_ms, options.idle_ms);
  return {std::move(warm_up),
          drive(streams, origin, std::max(options.iterations, 1), options.duration_ms, options.idle_ms)};
}

}  // namespace

Trace time_queries(std::span<InferenceStream> streams, int device, const TimingOptions& options) {
  const Origin origin(device);
  std::vector<std::future<Phases>> groups;
  if (options.has_thread_for_each_stream) {
    for (InferenceStream& stream : streams)
      groups.push_back(std::async(std::launch::async, warm_up_and_time, std::span(&stream, 1),
                                  std::cref(origin), options));
  } else {
    groups.push_back(
        std::async(std::launch::deferred, warm_up_and_time, streams, std::cref(origin), options));
  }
  Trace trace;
  Span wall{std::numeric_limits<double>::infinity(), 0};
  for (std::future<Phases>& group : groups) {
    const auto [warm_up, timed] = group.get();
    trace.warm_up_queries += warm_up.queries.size();
    trace.warm_up_ms = std::max(trace.warm_up_ms, warm_up.wall.ms());
    trace.queries.insert(trace.queries.end(), timed.queries.begin(), timed.queries.end());
    wall = {std::min(wall.start, timed.wall.start), std::max(wall.end, timed.wall.end)};
  }
  trace.wall_ms = wall.ms();
  std::ranges::stable_sort(trace.queries, {}, [](const Query& query) { return query.enqueue.start; });
  return trace;
}

std::vector<std::vector<double>> time_steps(Context& context, const TimingOptions& options) {
  // On a GPU one such run costs about a hundred ordinary ones, so past this many the duration bounds them.
  constexpr int kFewestRuns = 10;
  const auto deadline =
      std::chrono::steady_clock::now() + std::chrono::duration<double, std::milli>(options.duration_ms);
  std::vector<std::vector<double>> samples;
  for (int run = 0; run < std::max(options.iterations, 1); ++run) {
    if (run >= kFewestRuns && std::chrono::steady_clock::now() > deadline) break;
    const std::vector<double> times = context.time(1, true).steps_ms;
    samples.resize(times.size());
    for (std::size_t step = 0; step < times.size(); ++step) samples[step].push_back(times[step]);
  }
  return samples;
}

}  // namespace tare::trtexec
