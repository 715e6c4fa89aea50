#pragma once

#include "onnx/operators/common/rounds.h"

namespace tare::onnx {

// What follows from states that only count, where they alone decide when a loop ends, as in the `while` that
// TensorFlow's converter writes.
struct Counters {
  std::map<std::size_t, std::pair<Dim, std::int64_t>> states;  // each one's first value and step
  std::optional<Dim> rounds;                                   // if there is a first round
  bool is_exact = false;                                       // or else `rounds` is a bound

  // Puts their values in this round in place of those states.
  void fill_in(Emitter& g, const Dim& round, Values& given) const;
};

Counters find_counters(Emitter& g, Call& c, const Repetition& loop);

}  // namespace tare::onnx
