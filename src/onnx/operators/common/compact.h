#pragma once

#include <optional>

#include "onnx/import/emitter.h"

// Lists whose lengths depend on data, from a Scan and a search.
namespace tare::onnx {

// A list that is made by joining groups.
struct Groups {
  ValueId ends;  // Int64: for each group, where it ends in the list
  Dim count;     // of groups
  Dim size;      // of the list

  // The group that holds a place of the list.
  Dim group_of(const At& at, const Dim& place) const;
};

// `sizes` is an Int64 vector whose sum is at most `bound`. Unless the sum is given, it is read during the
// run.
Groups join_groups(Emitter& g, ValueId sizes, const Dim& bound, std::optional<Dim> sum = std::nullopt);

// For each place of the list, its group. Where the sizes are flags, these are the places of the ones.
ValueId list_groups(Emitter& g, const Groups& groups);

}  // namespace tare::onnx
