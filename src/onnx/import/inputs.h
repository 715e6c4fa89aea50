#pragma once

#include <map>
#include <string>

#include "onnx/import/emitter.h"
#include "onnx/import/import.h"
#include "onnx/proto/model.h"

namespace tare::onnx {

// Adds the model's inputs with the shapes, and the fixed values, that the options give. Inputs that have an
// initializer are left out unless the options fix them.
std::map<std::string, ir::ValueId> add_inputs(Emitter& builder, const Graph& model,
                                              const ImportOptions& options);

}  // namespace tare::onnx
