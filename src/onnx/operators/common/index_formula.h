// Exporters write a slice, a window or an assignment to a slice as a tensor of indices, which they build from
// ranges. Seen as arithmetic on the position, such indices need no memory, no check and no sort.
#pragma once

#include <optional>

#include "onnx/import/call.h"

namespace tare::onnx {

// The place in [0, extent) that `index` names, counting a negative one from the end, if that can be proved.
std::optional<Dim> proved_place(const Dim& index, const Dim& extent);

// The same for the element of `indices` at `position`, if that has a formula.
std::optional<Dim> place_by_formula(Emitter& g, const Call& c, ValueId indices, const Dims& position,
                                    const Dim& extent);

}  // namespace tare::onnx
