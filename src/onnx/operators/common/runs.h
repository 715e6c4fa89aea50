#pragma once

#include "onnx/import/call.h"

// Sequences whose length, or whose tensors' sizes, are known only at run time.
namespace tare::onnx {

// Of a sequence's members, each of which is a tensor or a run.
Dim length_of(Emitter& g, const std::vector<ValueId>& members);

// All the members as one run. Their shapes may differ along one axis: `uneven_axis`, or else the first on
// which they are seen to.
Run as_one_run(Emitter& g, const std::vector<ValueId>& members,
               std::optional<int> uneven_axis = std::nullopt);

// `position` is an integer of one element, which counts from the end if it is negative.
ValueId tensor_at(Emitter& g, Call& c, const Run& run, ValueId position);

// The run's tensors, joined along `axis`, or stacked along a new one there.
ValueId joined_along(Emitter& g, const Run& run, int axis, bool is_new);

// Of each of its tensors.
int rank_of(Emitter& g, const Run& run);

}  // namespace tare::onnx
