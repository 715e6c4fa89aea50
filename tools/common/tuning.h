#pragma once

#include "common/console.h"
#include "common/options.h"
#include "tare/builder.h"

namespace tare::cli {

// Builds with the choices in the file Options::timing_cache, and if tuning, adds to it.
BuiltEngine build_with_timing_cache(const Options& options, BuildOptions build_options, Console& console);

}  // namespace tare::cli
