// Operators that keep every element, and change the shape or the order.
#include <algorithm>

#include "onnx/import/operator_table.h"

namespace tare::onnx {
namespace {

Outputs reshape(Emitter& g, Call& c) {
  const ValueId x = c.input(0);
  const Dims from = g.shape(x), asked = c.known_dims(1);
  const bool allows_zero = c.flag("allowzero");
  const auto refuse = [&] { invalid("cannot reshape {} to [{}]", shape_text(from), shape_text(asked)); };
  Dims shape = asked;
  std::optional<std::size_t> inferred;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == -1) {
      if (inferred) refuse();
      inferred = axis;
      shape[axis] = 1;
    } else if (shape[axis] == 0 && !allows_zero) {
      if (axis >= from.size()) refuse();
      shape[axis] = from[axis];
    } else if (shape[axis].highest() < 0) {
      refuse();
    }
  }
  if (inferred) {
    const Dim rest = product(shape);
    std::optional<Dim> size = rest == 0 ? std::nullopt : exact_div(product(from), rest);
    // The run checks that nothing is left over.
    if (!size && rest != 0 && ir::uses_internal_symbol(g.graph(), product(from) * rest))
      size = floor_div(product(from), rest);
    if (!size) refuse();
    shape[*inferred] = *size;
  }
  return g.reshaped(x, shape);
}

Outputs flatten(Emitter& g, Call& c) {
  const ValueId x = c.input(0);
  const int axis = c.integer("axis", 1) == g.rank(x) ? g.rank(x) : c.axis(g.rank(x), 1);
  return g.reshaped(x, {product(part(g.shape(x), 0, axis)), product(part(g.shape(x), axis))});
}

Outputs squeeze(Emitter& g, Call& c) {
  const ValueId x = c.input(0);
  const Dims from = g.shape(x);
  const std::vector<int> axes = resolve_axes(c.attribute_or_input("axes", 1, 13).value_or(Dims()), g.rank(x));
  Dims shape;
  for (int axis = 0; axis < g.rank(x); ++axis) {
    const bool is_listed = std::ranges::count(axes, axis) > 0;
    if (is_listed && !g.same_size(from[axis], 1))
      invalid("axis {} of shape {} does not have size 1", axis, shape_text(from));
    if (axes.empty() && !from[axis].is_constant() && from[axis].lowest() <= 1) {
      unsupported(
          "its rank would change with the size of axis {}; name the axes to squeeze, or give fixed shapes",
          axis);
    }
    if (axes.empty() ? from[axis] != 1 : !is_listed) shape.push_back(from[axis]);
  }
  return g.reshaped(x, shape);
}

Outputs unsqueeze(Emitter& g, Call& c) {
  const ValueId x = c.input(0);
  const std::optional<Dims> listed = c.attribute_or_input("axes", 1, 13);
  if (!listed) invalid("its axes are missing");
  std::vector<int> axes = resolve_axes(*listed, g.rank(x) + static_cast<int>(listed->size()));
  std::ranges::sort(axes);
  Dims shape = g.shape(x);
  for (const int axis : axes) shape.insert(shape.begin() + axis, 1);
  return g.reshaped(x, shape);
}

Outputs transpose(Emitter& g, Call& c) {
  const ValueId x = c.input(0);
  std::vector<int> order = axis_range(0, g.rank(x));
  std::ranges::reverse(order);
  if (const auto perm = c.attribute<Integers>("perm")) {
    if (perm->size() != order.size())
      invalid("perm has {} axes, but the input has {}", perm->size(), order.size());
    order = resolve_axes({perm->begin(), perm->end()}, g.rank(x));
  }
  return g.transpose(x, order);
}

Outputs expand(Emitter& g, Call& c) {
  const ValueId x = c.input(0);
  const Dims shape = g.broadcast(g.shape(x), c.known_dims(1));
  return shape == g.shape(x) ? x : g.compute(g.type(x), shape, [&](const At& at) { return at(x); });
}

Outputs tile(Emitter& g, Call& c) {
  const ValueId x = c.input(0);
  const Dims from = g.shape(x);
  Dims shape = c.known_dims(1);
  if (shape.size() != from.size()) invalid("it has {} repeats for rank {}", shape.size(), from.size());
  for (std::size_t axis = 0; axis < shape.size(); ++axis) shape[axis] *= from[axis];
  return g.rearrange(x, shape, [&](const At& at) {
    Dims source;
    for (std::size_t axis = 0; axis < from.size(); ++axis) source.push_back(floor_mod(at[axis], from[axis]));
    return source;
  });
}

Outputs depth_to_space(Emitter& g, Call& c) {
  const ValueId x = c.input(0);
  c.require_rank(x, 4, 4);
  const Dims from = g.shape(x);
  const Dim block = c.positive("blocksize"), channels = divide_evenly(from[1], block * block);
  const bool is_depth_first = c.choice("mode", {"DCR", "CRD"}) == "DCR";
  return g.rearrange(x, {from[0], channels, from[2] * block, from[3] * block}, [&](const At& at) {
    const Dim cell = floor_mod(at[2], block) * block + floor_mod(at[3], block);
    const Dim channel = is_depth_first ? cell * channels + at[1] : at[1] * block * block + cell;
    return Dims{at[0], channel, floor_div(at[2], block), floor_div(at[3], block)};
  });
}

Outputs space_to_depth(Emitter& g, Call& c) {
  const ValueId x = c.input(0);
  c.require_rank(x, 4, 4);
  const Dims from = g.shape(x);
  const Dim block = c.positive("blocksize");
  const Dims shape{from[0], from[1] * block * block, divide_evenly(from[2], block),
                   divide_evenly(from[3], block)};
  return g.rearrange(x, shape, [&](const At& at) {
    const Dim cell = floor_div(at[1], from[1]);
    return Dims{at[0], floor_mod(at[1], from[1]), at[2] * block + floor_div(cell, block),
                at[3] * block + floor_mod(cell, block)};
  });
}

}  // namespace

Operators reshape_operators() {
  static constexpr Operator kOperators[] = {
      {"DepthToSpace", 1, depth_to_space},
      {"Expand", 8, expand, "Known: shape"},
      {"Flatten", 1, flatten},
      {"Reshape", 5, reshape, "Known: shape"},
      {"SpaceToDepth", 1, space_to_depth},
      {"Squeeze", 1, squeeze, "Known: axes"},
      {"Tile", 6, tile, "Known: repeats"},
      {"Transpose", 1, transpose},
      {"Unsqueeze", 1, unsqueeze, "Known: axes"},
  };
  return kOperators;
}

}  // namespace tare::onnx
