#pragma once

#include <optional>
#include <string>

#include "command_line.h"
#include "machine.h"
#include "shapes.h"

namespace tare::trtexec {

struct Build {
  std::string model;
  BuildOptions options;
  std::optional<std::string> timing_cache_file;
  std::set<std::string> unquantized;  // tensors
};

// All that the flags say of the build, but for its shapes and plugins. `model.inputs` get their new types.
Build read_build(CommandLine& line, const std::string& path, ModelInfo& model, const Machine& machine,
                 Console& console);

void set_shapes(BuildOptions& options, std::vector<Ranges> profiles);

// It also saves the timing cache.
BuiltEngine build_engine(const Build& build, Console& console);

}  // namespace tare::trtexec
