#pragma once

#include "ir/routines/plugin_call.h"
#include "onnx/import/call.h"

namespace tare::onnx {

// Asks a plugin to describe a node. `call` comes with its plugin and attributes, and gains the rest: its
// tensors have the types that the plugin works in. Returns the types that the outputs have in the model.
std::vector<DataType> describe_with_plugin(Emitter& g, Call& c, ir::PluginCall& call);

}  // namespace tare::onnx
