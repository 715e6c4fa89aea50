#pragma once

#include <string>

#include "bench_report.h"
#include "tare/runtime.h"

// Results as text for people.
namespace tare::cli {

// One line, with the text in a column.
std::string field(std::string_view label, std::string_view text);

std::string describe(const PluginInfo& plugin);
// Lists the steps of every profile, or only EngineInfo::steps.
std::string describe(const EngineInfo& engine, bool each_profile);
std::string describe(const BenchReport& report);
std::string describe(const Tensor& tensor);

// "float32 1x3x224x224", or with MIN:OPT:MAX where the shape varies.
std::string type_and_shape(const TensorInfo& tensor);

}  // namespace tare::cli
