// Builds and saves a model some number of times in one process, and prints what that cost as JSON.
#include <fmt/core.h>

#include <ctime>
#include <string>
#include <vector>

#include "base/process_usage.h"
#include "tare/builder.h"

int main(int count, char** words) try {
  const std::vector<std::string> arguments(words, words + count);
  if (count != 6 || (arguments[4] != "model" && arguments[4] != "fp16")) {
    fmt::print(stderr, "usage: tare-build-cost MODEL ENGINE TARGET model|fp16 BUILDS\n");
    return 2;
  }
  tare::BuildOptions options;
  options.target = arguments[3];
  options.precision = arguments[4] == "fp16" ? tare::Precision::Fp16 : tare::Precision::Model;
  const int builds = std::stoi(arguments[5]);

  tare::ProcessUsage halfway;
  for (int done = 0; done < builds; ++done) {
    if (done == builds / 2) halfway = tare::measure_process();
    tare::build(arguments[1], options).save(arguments[2]);
  }
  const tare::ProcessUsage end = tare::measure_process();
  fmt::print("{{\"processor_seconds\": {}, \"peak_bytes\": {}, \"second_half_growth_bytes\": {}}}\n",
             static_cast<double>(std::clock()) / CLOCKS_PER_SEC, end.peak_resident_bytes,
             end.resident_bytes - halfway.resident_bytes);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
