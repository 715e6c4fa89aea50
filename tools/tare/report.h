#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "bench_report.h"
#include "tare/layout.h"

namespace tare::cli {

// What the page shows.
struct Report {
  std::string name;
  EngineInfo engine;
  std::vector<MemoryLayout> layouts;
  std::vector<BenchReport> timings;  // with --profile, one for each profile that was timed
};

// tools/report/, as one file. The data goes between the two.
extern const std::string_view kPageBeforeData, kPageAfterData;

}  // namespace tare::cli
