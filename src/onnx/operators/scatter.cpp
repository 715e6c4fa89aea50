// Stores at indices that come from data. An index that is out of range fails the run, and stores nothing.
#include "ir/routines/scatter.h"

#include <algorithm>

#include "ir/core/indexing.h"
#include "onnx/import/checks.h"
#include "onnx/import/operator_table.h"
#include "onnx/operators/common/index_formula.h"
#include "onnx/operators/common/window.h"
#include "onnx/proto/model_limits.h"

namespace tare::onnx {
namespace {

using enum DataType;

std::optional<Op> read_combiner(Call& c) {
  const std::string_view name = c.choice("reduction", {"none", "add", "mul", "min", "max"});
  if (name == "none") return std::nullopt;
  return name == "add" ? Op::Add : name == "mul" ? Op::Mul : name == "min" ? Op::Min : Op::Max;
}

// Row-major among `extents`, with negative indices counted from the end. It is -1 if any is out of range.
Expr slot_at(const Call& c, const At& at, const std::vector<Expr>& indices, const Dims& extents) {
  Expr slot = at.index(0), is_inside = at.number(Bool, 1);
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    const Expr extent = at.index(extents[axis]), given = indices[axis].to(Int64), from_end = given + extent;
    const Expr index = select(given < 0, from_end, given);
    is_inside = is_inside & check_range(c, "the index", given, -extents[axis], extents[axis] - 1);
    slot = slot * extent + index;
  }
  return select(is_inside, slot, -1.0);
}

ValueId scatter(Emitter& g, std::optional<Op> combiner, ValueId data, std::size_t slot_axes, ValueId targets,
                ValueId updates) {
  const DataType type = g.type(data), working = type == Bool ? Int64 : compute_type(type);
  const ValueId wide = g.cast(data, working);
  // Where the data sizes them, only the run shows that the updates have this shape.
  const Dims shape = joined(g.shape(targets), part(g.shape(data), slot_axes)), given = g.shape(updates);
  if (given != shape) updates = g.rearrange(updates, shape, [&](const At& at) { return at.position(); });
  return g.cast(ir::scatter(g, combiner, wide, slot_axes, targets, g.cast(updates, working)), type);
}

// As exporters write an assignment to a slice: `places` gives the data's leading axes as formulas of the
// position in `tuples`. If each axis of that steps along one of them, each element of the result can work
// out its own update, and such a Map fuses.
std::optional<ValueId> assign_slice(Emitter& g, std::optional<Op> combiner, ValueId data, const Dims& tuples,
                                    const Dims& places, ValueId updates) {
  const Dims shape = g.shape(data);
  if (g.shape(updates) != joined(tuples, part(shape, places.size()))) return std::nullopt;
  struct Cut {
    Dim start, step = 1;
    int from = -1;  // the axis of `tuples`
  };
  std::vector<Cut> cuts;
  for (const Dim& place : places) {
    const auto affine = ir::as_affine(place, tuples.size());
    if (!affine) return std::nullopt;
    Cut& cut = cuts.emplace_back(Cut{affine->offset});
    for (int axis = 0; axis < tuples.size(); ++axis) {
      if (affine->strides[axis] == 0) continue;
      if (cut.from >= 0 || !affine->strides[axis].is_constant()) return std::nullopt;
      cut.from = axis, cut.step = affine->strides[axis];
    }
  }
  for (int axis = 0; axis < tuples.size(); ++axis) {
    if (std::ranges::count(cuts, axis, &Cut::from) != (tuples[axis] == 1 ? 0 : 1)) return std::nullopt;
  }
  return g.compute(g.type(data), shape, [&](const At& at) {
    Dims source = joined(Dims(tuples.size()), part(at.position(), places.size())), counted, extents;
    for (std::size_t axis = 0; axis < cuts.size(); ++axis) {
      const auto& [start, step, from] = cuts[axis];
      const Dim distance = step.constant() > 0 ? at[axis] - start : start - at[axis], size = max(step, -step);
      counted.insert(counted.end(), {floor_mod(distance, size), floor_div(distance, size)});
      extents.insert(extents.end(), {1, from < 0 ? 1 : tuples[from]});
      if (from >= 0) source[from] = floor_mod(counted.back(), max(tuples[from], 1));
    }
    const DataType working = combiner && g.type(data) == Bool ? Int64 : g.type(data);
    const Expr is_inside = at.inside(counted, extents), old = at(data).to(working),
               fresh = at.load(updates, source).to(working);
    return select(is_inside, combiner ? apply(*combiner, old, fresh) : fresh, old);
  });
}

Outputs scatter_elements(Emitter& g, Call& c) {
  const ValueId data = c.input(0), indices = c.integer_input(1), updates = c.input_of(2, g.type(data));
  const Dims sizes = g.shape(data), shape = g.shape(indices);
  const int rank = g.rank(data), axis = c.axis(rank, 0);
  c.require_rank(indices, rank, rank);
  c.require_shape(updates, shape);
  for (int other = 0; other < rank; ++other) {
    if (other != axis && always_less(sizes[other], shape[other]))
      invalid("indices of shape {} reach outside data of shape {}", shape_text(shape), shape_text(sizes));
  }
  const std::optional<Op> combiner = read_combiner(c);
  Dims places = ir::axis_variables(shape);
  if (const auto place = place_by_formula(g, c, indices, places, sizes[axis])) {
    places[axis] = *place;
    const auto result = std::ranges::equal(places, sizes, always_less)
                            ? assign_slice(g, combiner, data, shape, places, updates)
                            : std::nullopt;
    if (result) return *result;
  }
  const ValueId targets = g.compute(Int64, shape, [&](const At& at) {
    const Expr index = slot_at(c, at, {at(indices)}, {sizes[axis]}),
               start = at.index(ir::flatten(at.with(axis, 0), sizes));
    const Expr slot = start + index * at.index(product(part(sizes, axis + 1)));
    Expr is_inside = at.number(Bool, 1);
    for (int other = 0; other < rank; ++other) {
      if (other == axis) continue;
      is_inside = is_inside & check_range(c, fmt::format("an index's place along axis {}", other),
                                          at.index(at[other]), 0, sizes[other] - 1);
    }
    return select(is_inside & (index >= 0), slot, -1.0);
  });
  return scatter(g, combiner, data, rank, targets, updates);
}

// Any other constant indices can be inverted by a table, which makes it a gather.
ValueId assign_known_slots(Emitter& g, ValueId data, const Dims& listed, std::int64_t depth,
                           ValueId updates) {
  const Dims shape = g.shape(data), slots = part(shape, 0, depth), slice = part(shape, depth);
  const std::int64_t tuples = std::ssize(listed) / depth;
  Dims writers(product(slots).constant(), -1);
  for (std::int64_t tuple = 0; tuple < tuples; ++tuple) {
    std::int64_t slot = 0;
    for (std::int64_t axis = 0; axis < depth; ++axis) {
      const std::int64_t index = listed[tuple * depth + axis].constant(), size = slots[axis].constant();
      if (index >= size || index < -size)
        invalid("index {} is out of range for an axis of size {}", index, size);
      slot = slot * size + floor_mod(index, size);
    }
    writers[slot] = tuple;
  }
  const ValueId table = g.from_dims(Int32, slots, writers);
  return g.compute(g.type(data), shape, [&](const At& at) {
    const Expr writer = at.load(table, part(at.position(), 0, depth)), old = at(data);
    const Dim start = writer.as_index(tuples) * product(slice);
    const Expr fresh = at.load_flat(updates, start + ir::flatten(part(at.position(), depth), slice));
    return select(writer < 0, old, fresh);
  });
}

Outputs scatter_nd(Emitter& g, Call& c) {
  const ValueId data = c.input(0), indices = c.integer_input(1), updates = c.input_of(2, g.type(data));
  const std::optional<Op> combiner = read_combiner(c);
  c.require_rank(indices, 1);
  const std::int64_t depth = g.shape(indices).back().constant();
  c.require_rank(data, static_cast<int>(std::min<std::int64_t>(depth, kMaxRank + 1)));
  const Dims slots = part(g.shape(data), 0, depth), tuples = part(g.shape(indices), 0, g.rank(indices) - 1);
  c.require_shape(updates, joined(tuples, part(g.shape(data), depth)));
  if (product(tuples) == 0) return data;
  Dims places;
  for (std::int64_t k = 0; k < depth; ++k) {
    if (const auto place = place_by_formula(g, c, indices, joined(ir::axis_variables(tuples), {k}), slots[k]))
      places.push_back(*place);
  }
  if (std::ssize(places) == depth) {
    if (const auto result = assign_slice(g, combiner, data, tuples, places, updates)) return *result;
  }
  if (!combiner && depth > 0 && c.is_constant(1) && product(g.shape(indices)).constant() <= kMaxNodes &&
      product(slots).is_constant() && product(slots).constant() <= kMaxEvaluatedElements) {
    return assign_known_slots(g, data, c.known_dims(1), depth, updates);
  }
  const ValueId targets = g.compute(Int64, tuples, [&](const At& at) {
    std::vector<Expr> tuple;
    tuple.reserve(depth);
    for (std::int64_t k = 0; k < depth; ++k) tuple.push_back(at.load(indices, joined(at.position(), {k})));
    return slot_at(c, at, tuple, slots);
  });
  return scatter(g, combiner, data, depth, targets, updates);
}

Outputs max_unpool(Emitter& g, Call& c) {
  const ValueId x = c.float_input(0), indices = c.input_of(1, Int64);
  c.require_rank(x, 3);
  c.require_shape(indices, g.shape(x));
  c.required<Integers>("kernel_shape");
  const Window window = read_steps(c, read_list(c, "kernel_shape", g.rank(x) - 2, 1));
  Dims shape = g.shape(x);
  for (std::size_t axis = 0; axis < window.kernel.size(); ++axis) {
    shape[axis + 2] = (shape[axis + 2] - 1) * window.strides[axis] + window.reach(axis) -
                      window.pads_before[axis] - window.pads_after[axis];
  }
  if (c.has_input(2) && c.known_dims(2) != shape) {
    unsupported(
        "an output_shape of {} in place of {} is ambiguous: onnxruntime counts the indices in the first and "
        "ONNX's reference in the second; leave it out and pad the result, or use ScatterElements",
        shape_text(c.known_dims(2)), shape_text(shape));
  }
  check_elements(g, c, "the index", indices, 0, product(shape) - 1);
  const ValueId zeros = g.compute(g.type(x), shape, [&](const At& at) { return at.index(0); });
  return scatter(g, std::nullopt, zeros, shape.size(), indices, x);
}

}  // namespace

Operators scatter_operators() {
  static constexpr Operator kOperators[] = {
      {"MaxUnpool", 9, max_unpool, "Known: output_shape, which must be the shape that the attributes give"},
      {"Scatter", 9, scatter_elements},
      {"ScatterElements", 11, scatter_elements},
      {"ScatterND", 11, scatter_nd},
  };
  return kOperators;
}

}  // namespace tare::onnx
