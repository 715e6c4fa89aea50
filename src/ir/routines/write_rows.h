#pragma once

#include "ir/routines/routine.h"

namespace tare::ir {

// Axes (batch, runs, rows, width). The operands are a cache of (batch or more, runs, length, width), the
// rows, and an Int64 start for each of the batch. The result is the cache with the rows written from their
// start on, but for those that fall outside it. It may lie in the cache's own memory, and then only they are
// written.
struct WriteRows final : Routine {
  WriteRows(Dim cache_length, bool wraps_around) : length(std::move(cache_length)), wraps(wraps_around) {}

  std::string text() const override { return wraps ? "write rows around" : "write rows"; }
  std::vector<Bytes> evaluate(const RoutineCall& call) const override;

  Dim length;
  bool wraps;
};

// Its operands are a state and rows in the shape of its axes, which go from `start` on along `axis`. It keeps
// the passes from taking the state for an ordinary result, until lower_appends() makes it a Map.
struct Append final : Routine {
  Append(int along, Dim first) : axis(along), start(std::move(first)) {}

  std::string text() const override { return "append"; }
  std::vector<Bytes> evaluate(const RoutineCall& call) const override;

  int axis;
  Dim start;
};

// The input whose memory this output may share, if there is one.
std::optional<ValueId> aliased_input(const Graph& graph, ValueId output);

}  // namespace tare::ir
