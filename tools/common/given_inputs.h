#pragma once

#include <vector>

#include "common/console.h"
#include "common/options.h"
#include "tare/builder.h"

// What the command line says of a model's inputs, under the model's own spelling of their names.
namespace tare::cli {

// The files of --input, and of --constant. A tensor for a model's only input may have no name.
std::vector<Tensor> read_inputs(const Options& options, Console& console);
std::vector<Tensor> read_constants(const Options& options, Console& console);

// As parse_profiles(), for an ONNX model.
std::vector<ShapeProfile> profiles_for_model(const Options& options);

}  // namespace tare::cli
