#pragma once

#include "common/console.h"
#include "common/options.h"
#include "tare/builder.h"

namespace tare::cli {

// From --calibrate or --calibration-cache, if either is given. With both, it writes the cache.
std::optional<Calibration> calibration_of(const Options& options, const BuildOptions& build,
                                          Console& console);

}  // namespace tare::cli
