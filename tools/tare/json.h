#pragma once

#include <string>

#include "bench_report.h"
#include "report.h"

// Results for programs. docs/command-line.md lists the keys, which stay.
namespace tare::cli {

std::string to_json(const EngineInfo& engine);
std::string to_json(const BenchReport& report);
// Only the page reads this one, so its keys may change.
std::string to_json(const Report& report);

}  // namespace tare::cli
