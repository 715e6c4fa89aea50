#pragma once

#include <vector>

#include "ir/core/graph.h"
#include "tare/check.h"

// A rounding error can swap two detections whose scores are close, so they are compared as sets.
namespace tare::checker {

// For each output of an imported graph, the axis along which it lists what a suppression or a ranking chose,
// or -1.
std::vector<int> detection_axes(const ir::Graph& graph);

// Each output's error. Outputs that list the same detections are paired up together. Where that gives them a
// smaller error, it takes the place of theirs.
std::vector<CheckReport::Output> compare_outputs(const std::vector<Tensor>& actual,
                                                 const std::vector<Tensor>& expected,
                                                 const std::vector<int>& axes);

}  // namespace tare::checker
