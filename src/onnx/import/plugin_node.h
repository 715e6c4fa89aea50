#pragma once

#include "onnx/import/operator_table.h"
#include "tare/plugin.h"

namespace tare::onnx {

Outputs import_with_plugin(Emitter& g, Call& c, const TarePlugin& plugin);

}  // namespace tare::onnx
