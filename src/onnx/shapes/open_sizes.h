#pragma once

#include <map>
#include <span>
#include <string>

#include "ir/core/graph_builder.h"
#include "onnx/import/import.h"
#include "onnx/proto/model.h"

namespace tare::onnx {

inline std::string place_of(const ValueInfo& input) { return "input '" + input.name + "'"; }

// The shape of each input, by name, from `ranges` and the options' `dims`. Sizes that vary get symbols, and
// axes that the model gives one name share one size.
std::map<std::string, Dims> settle_shapes(ir::GraphBuilder& builder, std::span<const ValueInfo* const> inputs,
                                          const std::map<std::string, ShapeRange>& ranges,
                                          const ImportOptions& options);

}  // namespace tare::onnx
