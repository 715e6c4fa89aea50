#include "targets/cuda/rewrites/score_tables.h"

#include <algorithm>

#include "ir/core/indexing.h"
#include "targets/cuda/rewrites/masked_keys.h"

namespace tare::targets::cuda {

using namespace ir;

namespace {

constexpr std::int64_t kSide = 8;

// Both turn (batch..., query, key) into (batch..., tile of queries, tile of keys, query, key).
Dims tiled_shape(Dims shape) {
  for (Dim& size : std::span(shape).last(2)) size = ceil_div(size, kSide);
  shape.insert(shape.end(), {kSide, kSide});
  return shape;
}

Dims tiled_position(Dims at) {
  const std::size_t query = at.size() - 2;
  for (const std::size_t axis : {query, query + 1}) {
    at.push_back(floor_mod(at[axis], kSide));
    at[axis] = floor_div(at[axis], kSide);
  }
  return at;
}

// A table's last axis, and the load at a place along it.
struct Column {
  Dim extent, of_key, load;
};

// Where the keys are an image's pixels, a position term may depend on their row or their column alone.
Column find_column(const Dim& index, const Dims& axes) {
  const int key_axis = static_cast<int>(axes.size()) - 1;
  const Dim key = axis_variables(axes).back();
  Column column{axes.back(), key, index};
  index.any_atom([&](const Atom& atom) {
    const auto height = atom.divides() && atom.left == key && atom.right.is_constant()
                            ? exact_div(axes.back(), atom.right)
                            : std::nullopt;
    if (!height) return false;
    const Dim &width = atom.right, other = Dim::variable(key_axis + 1, width);
    const auto with_key = [&](const Dim& place) {
      Dims at = axis_variables(axes);
      at.back() = place;
      return at_position(index, at);
    };
    const Dim split = with_key(Dim::variable(key_axis, *height) * width + other);
    if (!split.uses_variable(key_axis + 1)) column = {*height, floor_div(key, width), split};
    if (!split.uses_variable(key_axis))
      column = {width, floor_mod(key, width), with_key(Dim::variable(key_axis, width))};
    return column.extent != axes.back();
  });
  return column;
}

}  // namespace

ScoreTables::ScoreTables(GraphBuilder& builder, const std::vector<Node>& nodes)
    : builder_(builder), readers_(builder.graph().values.size()) {
  for (const Node& node : nodes) {
    if (node.as<Attention>() == nullptr) continue;
    for (const ValueId input : node.inputs()) ++readers_[input];
  }
}

bool ScoreTables::is_worth_tiling(const Instr& load, const Dims& shape, const Node& attention) const {
  constexpr std::int64_t kLeastReads = 8, kMostConstantElements = 1 << 22;
  const Value& source = builder_.graph()[load.source];
  const std::int64_t elements = product(tiled_shape(shape)).typical();
  // The copy takes the place of its source, so it must be about as small.
  if (product(shape).typical() > 2 * source.count().typical()) return false;
  if (source.data) {
    const bool has_symbols = !symbols_in(load.index + product(shape)).empty();
    return !has_symbols && elements <= 2 * source.count().constant() + kMostConstantElements;
  }
  // A mask that has spans is seldom loaded.
  if (find_key_spans(attention) || load.source >= readers_.size()) return false;
  const Dim scores = product(attention.axes_of(attention.as<Attention>()->score));
  return readers_[load.source] * scores.typical() >= kLeastReads * product(shape).typical();
}

ValueId ScoreTables::tiled_copy(const Instr& load, const Dims& shape) {
  const auto known = std::ranges::find_if(
      tables_, [&](const Table& table) { return table.load == load && table.shape == shape; });
  if (known != tables_.end()) return known->copy;
  const ValueId copy =
      builder_.map(builder_.type(load.source), tiled_shape(shape), [&](BodyBuilder& body, Dims at) {
        for (const std::size_t axis : {shape.size() - 2, shape.size() - 1})
          at[axis] = min(at[axis] * kSide + at[axis + 2], shape[axis] - 1);
        return body.load_flat(load.source, at_position(load.index, std::span(at).first(shape.size())));
      });
  return tables_.emplace_back(Table{load, shape, copy}).copy;
}

void ScoreTables::tile_loads(Node& attention) {
  constexpr std::int64_t kLeastSide = 32;  // with less, the tiles' padding would count
  Body& score = attention.as<Attention>()->score;
  const Dims axes = attention.axes_of(score);
  const int query = static_cast<int>(axes.size()) - 2;
  if (std::min(axes[query].typical(), axes.back().typical()) < kLeastSide || may_be_empty(axes) ||
      uses_internal_symbol(builder_.graph(), product(axes)))
    return;
  BodyBuilder body(builder_.graph());
  body.append_with_stores(score, axis_variables(axes), [&](const Instr& instr, Ref) -> std::optional<Ref> {
    if (instr.op != Op::Load || !instr.dependencies().empty() || !instr.index.uses_variable(query) ||
        !instr.index.uses_variable(query + 1))
      return std::nullopt;
    const Column column = find_column(instr.index, axes);
    Dims shape = axes, at = axis_variables(axes);
    shape.back() = column.extent, at.back() = column.of_key;
    for (int axis = 0; axis < query; ++axis) {
      if (!instr.index.uses_variable(axis)) shape[axis] = 1, at[axis] = 0;
    }
    Instr load = instr;
    load.index = column.load;
    if (!is_worth_tiling(load, shape, attention)) return std::nullopt;
    return body.load(tiled_copy(load, shape), tiled_position(at));
  });
  score = body.finish();
}

}  // namespace tare::targets::cuda
