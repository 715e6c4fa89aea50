#pragma once

#include <span>
#include <vector>

#include "inference_stream.h"

namespace tare::trtexec {

struct TimingOptions {
  int iterations = 10;  // the least, for each stream
  double warm_up_ms = 200, duration_ms = 3000, idle_ms = 0;
  bool has_thread_for_each_stream = false;
};

struct Trace {
  std::size_t warm_up_queries = 0;
  double warm_up_ms = 0;
  std::vector<Query> queries;  // of all streams, in the order of their starts
  double wall_ms = 0;          // on the host, from submitting the first to the end of the last
};

Trace time_queries(std::span<InferenceStream> streams, int device, const TimingOptions& options);

// For each step of the context's last run, one time from each of several more.
std::vector<std::vector<double>> time_steps(Context& context, const TimingOptions& options);

}  // namespace tare::trtexec
