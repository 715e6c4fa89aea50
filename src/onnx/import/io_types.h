#pragma once

#include "onnx/import/emitter.h"
#include "onnx/import/import.h"

// BuildOptions::io_types.
namespace tare::onnx {

// The type in which the engine takes or gives the tensor that the model has as `own`.
DataType outer_type(const std::string& tensor, DataType own, const ImportOptions& options);

// An int64 that int32 cannot hold fails the run. `place` is as "input 'ids'".
ValueId convert_at_edge(Emitter& emitter, const std::string& place, ValueId value, DataType type);

// Throws unless each name in the option is an input or output of the graph.
void check_io_names(const ir::Graph& graph, const ImportOptions& options);

}  // namespace tare::onnx
