#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "common/console.h"
#include "common/options.h"
#include "floors.h"
#include "measured_memory.h"
#include "tare/runtime.h"

namespace tare::cli {

struct Latency {
  double min = 0, median = 0, mean = 0, p90 = 0, p95 = 0, p99 = 0, max = 0;
};

struct StepTime {
  double ms = 0, gflops_per_s = 0, gb_per_s = 0;
  Floors floors;
};

struct BenchReport {
  EngineInfo engine;  // its inputs have the shapes that were timed
  std::string device;
  std::size_t runs = 0;
  Latency latency_ms;
  double throughput = 0;        // runs a second
  std::vector<StepTime> steps;  // one for each of engine.steps, with --profile
  MeasuredMemory measured;
  std::optional<GpuPeakRates> peak_rates;  // if the steps have floors
};

// Times the engine on `profile`, or else on the one that suits the inputs.
BenchReport measure(const Engine& engine, const std::vector<Tensor>& inputs,
                    std::optional<std::size_t> profile, const Options& options, Console& console);

}  // namespace tare::cli
