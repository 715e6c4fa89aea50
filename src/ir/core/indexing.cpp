#include "ir/core/indexing.h"

namespace tare::ir {
namespace {

// A shape that has a position has no empty axis, whether or not that can be proved.
Dim as_divisor(const Dim& extent) { return can_divide_by(extent) ? extent : max(extent, 1); }

// A product of positive sizes may not look positive once it is multiplied out. Then they divide one by one.
Dim divide_by_all(Dim offset, std::span<const Dim> extents, const Dim& stride) {
  if (can_divide_by(stride)) return floor_div(offset, stride);
  for (std::size_t axis = extents.size(); axis > 0; --axis)
    offset = floor_div(offset, as_divisor(extents[axis - 1]));
  return offset;
}

}  // namespace

Dims axis_variables(std::span<const Dim> extents, int first) {
  Dims variables;
  for (const Dim& extent : extents) variables.push_back(Dim::variable(first++, extent));
  return variables;
}

Dims dense_strides(std::span<const Dim> shape) {
  Dims strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis > 1; --axis)
    strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  return strides;
}

Dim flatten(std::span<const Dim> position, std::span<const Dim> shape) {
  ensure(position.size() == shape.size(), "a position has its shape's rank");
  Dim offset = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) offset = offset * shape[axis] + position[axis];
  return offset;
}

Dims unflatten(const Dim& offset, std::span<const Dim> shape) {
  Dims position = dense_strides(shape);
  bool is_outermost = true;  // needs no remainder, as the offset is in bounds
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) {
      position[axis] = 0;
      continue;
    }
    position[axis] = divide_by_all(offset, shape.subspan(axis + 1), position[axis]);
    if (!is_outermost) position[axis] = floor_mod(position[axis], as_divisor(shape[axis]));
    is_outermost = false;
  }
  return position;
}

Dim dense_offset(std::span<const Dim> axes) { return flatten(axis_variables(axes), axes); }

Dim at_position(const Dim& index, std::span<const Dim> position) {
  return index.substitute([&](const Atom& leaf) -> std::optional<Dim> {
    if (leaf.kind == Atom::Kind::Variable && leaf.id < position.size()) return position[leaf.id];
    return std::nullopt;
  });
}

std::optional<Affine> as_affine(const Dim& index, std::size_t rank) {
  Affine affine{index.constant_term(), Dims(rank, 0)};
  for (const Term& term : index.terms()) {
    Term stride{term.coefficient, {}};
    std::optional<int> axis;
    for (const AtomPtr& atom : term.factors) {
      if (atom->kind == Atom::Kind::Variable && atom->id < rank && !axis) {
        axis = atom->id;
      } else {
        stride.factors.push_back(atom);
      }
    }
    const Dim size = Dim::of(std::move(stride));
    if (size.has_variables()) return std::nullopt;
    (axis ? affine.strides[*axis] : affine.offset) += size;
  }
  return affine;
}

}  // namespace tare::ir
