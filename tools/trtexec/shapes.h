#pragma once

#include <vector>

#include "command_line.h"
#include "tare/builder.h"
#include "tare/engine_info.h"
#include "tare/model_info.h"

namespace tare::trtexec {

using Ranges = std::map<std::string, ShapeRange>;

// From --shapes.
InputShapes read_run_shapes(CommandLine& line, const std::vector<ModelTensor>& inputs);

// At least one, from --profile, --minShapes, --optShapes and --maxShapes. Each has only the inputs that they
// name.
std::vector<Ranges> read_profiles(CommandLine& line, const std::vector<ModelTensor>& inputs);

// The inputs for which the flags give values, as TensorRT's do for a shape tensor: integer lists of a fixed
// length, which are given another shape than that. Each is changed to have an open size for each value.
std::set<std::string> find_shape_tensors(std::vector<ModelTensor>& inputs,
                                         const std::vector<Ranges>& profiles, const InputShapes& run);

// Gives a range to every open size. An input that has none takes its shape in `run`, if it is there.
Ranges completed(Ranges ranges, const std::vector<ModelTensor>& inputs, const InputShapes& run,
                 Console& console);

}  // namespace tare::trtexec
