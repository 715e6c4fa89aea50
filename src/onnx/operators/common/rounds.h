#pragma once

#include "ir/core/region_builder.h"
#include "onnx/import/call.h"

// What Loop and Scan share. A loop stays a loop unless its rounds differ in shape and are few enough to
// unroll.
namespace tare::onnx {

using Values = std::vector<ValueId>;

// What one round gives.
struct Round {
  Values states, stacked;
  std::optional<ValueId> condition;  // a Bool: whether another follows
};

// Adds the nodes of one round. It may be called several times, and all but the last be discarded.
using RoundFunction = std::function<Round(const Dim& number, const Values& states)>;

struct Repetition {
  Dim count;  // above ir::kMostRounds if there is no bound
  Values states;
  RoundFunction run;
  // The states that a round only appends to, with the axis of a tensor. Given an empty one, a round gives
  // what it would append.
  std::map<std::size_t, std::int64_t> appended;
  bool has_stacks = false;
};

// The last states, then the stacks.
Values repeat(Emitter& g, Call& c, Repetition loop);

}  // namespace tare::onnx
