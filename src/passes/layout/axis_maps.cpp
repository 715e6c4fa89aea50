#include "passes/layout/axis_maps.h"

#include <algorithm>
#include <numeric>

#include "ir/core/indexing.h"

namespace tare::passes {
namespace {

struct AxisSplit {
  int axis = 0;
  Dim outer, inner;
};

std::optional<AxisSplit> find_split(const Dims& axes, const Dim& offset) {
  std::optional<AxisSplit> split;
  offset.any_atom([&](const Atom& atom) {
    if ((atom.kind != Atom::Kind::FloorDiv && atom.kind != Atom::Kind::Mod) || atom.right.has_variables()) {
      return false;
    }
    const Atom* variable = atom.left.as_atom();
    if (variable == nullptr || variable->kind != Atom::Kind::Variable || variable->id >= axes.size())
      return false;
    if (const auto outer = exact_div(axes[variable->id], atom.right); outer && *outer != 1) {
      split = AxisSplit{variable->id, *outer, atom.right};
    }
    return split.has_value();
  });
  return split;
}

}  // namespace

Refinement refine(const Dims& axes, const Dim& offset) {
  constexpr int kMostSplits = 16;
  Refinement result{axes, ir::axis_variables(axes), std::vector<int>(axes.size())};
  std::iota(result.parent.begin(), result.parent.end(), 0);
  Dim refined = offset;
  for (int round = 0; round < kMostSplits; ++round) {
    const auto split = find_split(result.axes, refined);
    if (!split) break;
    const int axis = split->axis, parent = result.parent[axis];
    result.axes[axis] = split->inner;
    result.axes.insert(result.axes.begin() + axis, split->outer);
    result.parent.insert(result.parent.begin() + axis, parent);
    Dims coarse = ir::axis_variables(result.axes);
    coarse[axis + 1] += coarse[axis] * split->inner;
    coarse.erase(coarse.begin() + axis);
    for (Dim& index : result.position) index = ir::at_position(index, coarse);
    refined = ir::at_position(refined, coarse);
  }
  return result;
}

std::optional<InverseOffset> InverseOffset::of(const Dims& axes, const Dim& offset, const Dim& elements) {
  InverseOffset inverse;
  inverse.refinement_ = refine(axes, offset);
  const Dims& fine = inverse.refinement_.axes;
  const auto affine = ir::as_affine(ir::at_position(offset, inverse.refinement_.position), fine.size());
  if (!affine || affine->offset != 0) return std::nullopt;

  std::vector<int> pending;
  for (int axis = 0; axis < fine.size(); ++axis) {
    (affine->strides[axis] == 0 ? inverse.free_ : pending).push_back(axis);
  }
  Dim covered = 1;
  while (!pending.empty()) {
    const auto next = std::find_if(pending.begin(), pending.end(),
                                   [&](int axis) { return affine->strides[axis] == covered; });
    if (next == pending.end()) return std::nullopt;
    covered *= fine[*next];
    inverse.used_.insert(inverse.used_.begin(), *next);
    pending.erase(next);
  }
  return covered == elements ? std::optional(inverse) : std::nullopt;
}

Dims InverseOffset::extents(const std::vector<int>& axes) const {
  Dims sizes;
  for (const int axis : axes) sizes.push_back(refinement_.axes[axis]);
  return sizes;
}

Dims InverseOffset::position(const Dim& element, const Dim& repeat) const {
  Dims fine(refinement_.axes.size());
  const Dims used = ir::unflatten(element, extents(used_)), free = ir::unflatten(repeat, extents(free_));
  for (std::size_t i = 0; i < used.size(); ++i) fine[used_[i]] = used[i];
  for (std::size_t i = 0; i < free.size(); ++i) fine[free_[i]] = free[i];
  Dims coarse;
  for (const Dim& index : refinement_.position) coarse.push_back(ir::at_position(index, fine));
  return coarse;
}

}  // namespace tare::passes
