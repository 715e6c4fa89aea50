// Operators that keep every element, and change the shape or the order.
#include <algorithm>

#include "base/dim_table.h"
#include "onnx/import/branches.h"
#include "onnx/import/checks.h"
#include "onnx/import/operator_table.h"
#include "onnx/import/tensor.h"
#include "onnx/proto/model_limits.h"

namespace tare::onnx {
namespace {

// For a list that is partly data. `asked` holds the rest, with zeros resolved, and is unset where -1 stands.
Dims shape_from_data(Emitter& g, Call& c, std::vector<std::optional<Dim>> asked, bool allows_zero) {
  const ValueId list = g.reshaped(c.input(1), {std::ssize(asked)});
  const Dims from = g.shape(c.input(0));
  const ValueId resolved = g.compute(DataType::Int64, g.shape(list), [&](const At& at) {
    Expr own = at.index(1), rest = own;
    for (auto axis = std::ssize(asked); axis-- > 0;) {
      Expr size = at.load(list, {axis}).to(DataType::Int64);
      if (!allows_zero && axis < from.size()) {
        const Expr copied = at.index(from[axis]);
        size = select(equal(size, 0.0), copied, size);
      }
      rest = rest * select(size < 0, 1.0, size);
      own = select(at.less(at[0], axis + 1), size, own);
    }
    const Expr inferred = at.index(product(from)) / rest;
    return select(equal(own, -1.0), inferred, own);
  });
  Dim known = 1;
  for (const std::optional<Dim>& size : asked) known *= size.value_or(1);
  // One open size follows from the others, so the host need not wait for it.
  const std::optional<Dim> only =
      std::count(asked.begin(), asked.end(), std::nullopt) == 1 && known.lowest() > 0
          ? std::optional(g.divide_evenly(product(from), known))
          : std::nullopt;
  // Only sizes that are read together share a bound. Apart, their bounds would multiply.
  constexpr std::int64_t kMostWaste = 64;
  const bool reads_all = !only && known.highest() / kMostWaste > std::max<std::int64_t>(known.lowest(), 1);
  if (reads_all) {
    known = 1;
    for (std::optional<Dim>& size : asked) {
      if (size && !size->is_constant()) size.reset();
      known *= size.value_or(1);
    }
  }
  Dim elements = 1;  // as if no axis were empty
  for (const Dim& size : from) elements *= size == 0 ? 1 : size;
  const SizeLimits limits{
      .high = std::max<std::int64_t>(1, elements.highest() / std::max<std::int64_t>(known.lowest(), 1)),
      .group = static_cast<int>(g.graph().symbols.size()),
      .even_if_known = reads_all};
  Dims shape;
  Dim room = 1;
  for (const std::optional<Dim>& size : asked) {
    const auto axis = std::ssize(shape);
    shape.push_back(size ? *size : only ? *only : c.data_sizes().read({resolved, axis}, limits));
    if (size) continue;
    room *= max(shape.back(), 1);
    if (only) check_elements(g, c, "a size of the new shape", g.slice(resolved, 0, axis, 1), *only, *only);
  }
  // Where one is 0, the count of elements does not hold the others to their joint bound.
  if (!only) g.require(SizeRule::AtMost, room, *limits.high);
  return shape;
}

// An open size that turns out 0 also copies the input's. Where the counts agree without that, the input is
// then empty, and the copy gives a valid shape only if another size is 0 or is inferred.
void copy_open_zeros(Dims& shape, const Dims& from, bool infers) {
  const Dims asked = shape;
  const bool always_matters = infers || product(asked) != product(from);
  for (std::size_t axis = 0; axis < std::min(asked.size(), from.size()); ++axis) {
    if (!ir::may_be_empty({asked[axis]}) || asked[axis] == from[axis]) continue;
    if (always_matters || ir::may_be_empty(without_axis(asked, static_cast<int>(axis))))
      shape[axis] = simplest(max(asked[axis], (1 - min(asked[axis], 1)) * from[axis]));
  }
}

Outputs reshape(Emitter& g, Call& c) {
  const ValueId x = c.input(0), list = c.integer_input(1);
  const Dims from = g.shape(x);
  const bool allows_zero = c.flag("allowzero");
  const Dim rank = product(g.shape(list));
  if (!rank.is_constant() || rank.constant() > kMaxRank) check_shape(c.sizes(1));  // which refuses it
  std::vector<std::optional<Dim>> asked;
  Dims shape;
  std::optional<std::size_t> inferred;
  bool has_data = false;
  for (std::int64_t axis = 0; axis < rank.constant(); ++axis) {
    const std::optional<Symbolic> known = c.known().trace({list, axis}).value;
    std::optional<Dim> size = known ? std::optional(simplest(to_dim(*known))) : std::nullopt;
    if (size && size->highest() < 0 && (*size != -1 || std::exchange(inferred, axis)))
      invalid("cannot reshape {} with a size of {} for axis {}", shape_text(from), size->text(), axis);
    if (size == Dim(0) && !allows_zero) {
      if (axis >= from.size())
        invalid("cannot reshape {} with a 0 for axis {}, which it lacks", shape_text(from), axis);
      size = from[axis];
    }
    const bool is_settled = size && is_never_negative(*size);
    has_data = has_data || !(is_settled || size == Dim(-1));
    shape.push_back(is_settled ? max(*size, 0) : 1);
    asked.push_back(is_settled ? std::optional(shape.back()) : std::nullopt);
  }
  if (!allows_zero) copy_open_zeros(shape, from, inferred || has_data);
  if (has_data) {
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
      asked[axis] = asked[axis] ? std::optional(shape[axis]) : std::nullopt;
    return g.reshaped(x, shape_from_data(g, c, std::move(asked), allows_zero));
  }
  if (inferred) {
    const Dim rest = product(shape);
    if (rest == 0) invalid("cannot reshape {} with a -1 beside a size of 0", shape_text(from));
    shape[*inferred] = simplest(exact_div(product(from), rest).value_or(floor_div(product(from), rest)));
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
    if (axes.empty() && from[axis] != 1 && !c.keeps_rank()) {
      const Dim is_one = is_equal(from[axis], 1);
      const std::optional<bool> goes = g.facts().holds(is_one);
      if (!goes) throw RankSplit{is_one, g.origin(), true};
      if (*goes) continue;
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
  Dims asked = c.sizes(1);
  for (Dim& size : asked) size = g.at_least(size, 0);
  return g.expand(x, g.broadcast(g.shape(x), asked));
}

Outputs tile(Emitter& g, Call& c) {
  const ValueId x = c.input(0);
  const Dims from = g.shape(x);
  Dims shape = c.sizes(1);
  if (shape.size() != from.size()) invalid("it has {} repeats for rank {}", shape.size(), from.size());
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const bool is_from_data = ir::uses_internal_symbol(g.graph(), shape[axis]) && !c.is_known(1);
    shape[axis] = g.at_least(shape[axis], 0) * from[axis];
    if (is_from_data) shape[axis] = c.data_sizes().within_bound(shape[axis]);
  }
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
  const Dim block = c.positive("blocksize"), channels = g.divide_evenly(from[1], block * block);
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
  const Dims shape{from[0], from[1] * block * block, g.divide_evenly(from[2], block),
                   g.divide_evenly(from[3], block)};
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
      {"Expand", 8, expand},
      {"Flatten", 1, flatten},
      {"Reshape", 5, reshape},
      {"SpaceToDepth", 1, space_to_depth},
      {"Squeeze", 1, squeeze, "Known: axes"},
      {"Tile", 6, tile},
      {"Transpose", 1, transpose},
      {"Unsqueeze", 1, unsqueeze, "Known: axes"},
  };
  return kOperators;
}

}  // namespace tare::onnx
