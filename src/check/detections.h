#pragma once

#include <vector>

#include "ir/core/graph.h"
#include "tare/check.h"

// A rounding error can swap two detections whose scores are close, so they are compared as sets.
namespace tare::checker {

// For each output of an imported graph, the axis along which it lists what a suppression or a ranking chose,
// or -1.
std::vector<int> detection_axes(const ir::Graph& graph);

// Outputs that list the same detections are paired up together. Where that gives them a smaller error, it
// takes the place of theirs.
void compare_as_sets(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected,
                     const std::vector<int>& axes, std::vector<CheckReport::Output>& outputs);

}  // namespace tare::checker
