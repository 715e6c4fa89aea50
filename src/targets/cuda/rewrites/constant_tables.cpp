#include "targets/cuda/rewrites/constant_tables.h"

#include <algorithm>
#include <cstdlib>

#include "ir/core/indexing.h"
#include "ir/eval/evaluate.h"

namespace tare::targets::cuda {

using namespace ir;

namespace {

// The axes that the load uses, with size 1 for the others, if it is one to straighten.
std::optional<Dims> shape_of_table(const Graph& graph, const Instr& load, const Dims& axes) {
  constexpr std::int64_t kLeastElements = 1024, kMostElements = std::int64_t{1} << 24;
  if (load.op != Op::Load || !graph[load.source].data || !load.dependencies().empty() || axes.empty() ||
      load.index.any_atom([](const Atom& atom) { return atom.kind == Atom::Kind::Symbol; }))
    return std::nullopt;
  Dims shape, first(axes.size()), second(axes.size());
  for (int axis = 0; axis < axes.size(); ++axis)
    shape.push_back(load.index.uses_variable(axis) ? axes[axis] : 1);
  const Dim count = product(shape);
  if (shape.back() == 1 || !count.is_constant() || count.constant() < kLeastElements ||
      count.constant() > std::min(kMostElements, 2 * graph[load.source].count().constant()))
    return std::nullopt;
  second.back() = 1;
  const Dim step = at_position(load.index, second) - at_position(load.index, first);
  return std::abs(step.constant()) > 1 ? std::optional(shape) : std::nullopt;
}

}  // namespace

std::optional<Ref> ConstantTables::straighten(BodyBuilder& body, const Instr& load, const Dims& axes) {
  const auto shape = shape_of_table(graph_, load, axes);
  if (!shape) return std::nullopt;
  auto table = std::ranges::find_if(tables_, [&](const Table& known) {
    return known.source == load.source && known.shape == *shape && known.offset == load.index;
  });
  if (table == tables_.end()) {
    Value value = graph_[load.source];
    value.shape = *shape, value.data = std::nullopt;
    const ValueId copy = graph_.add_value(std::move(value));
    BodyBuilder copier(graph_);
    copier.store(copy, dense_offset(*shape), copier.load_flat(load.source, load.index));
    graph_.values[copy].data = evaluate_constants(graph_, Node{Map{}, *shape, copier.finish()})[0];
    table = tables_.insert(table, {load.source, *shape, load.index, copy});
  }
  return body.load_flat(table->copy, dense_offset(*shape));
}

void ConstantTables::straighten_loads(Node& node) {
  // A Reduce may run either way through memory, and a node of constants is about to be folded.
  if (node.as<Reduce>() != nullptr || reads_only_constants(graph_, node)) return;
  for (Body* part : node.bodies()) {
    const Dims axes = node.axes_of(*part);
    if (std::ranges::none_of(
            part->code, [&](const Instr& instr) { return shape_of_table(graph_, instr, axes).has_value(); }))
      continue;
    BodyBuilder body(graph_);
    body.append_with_stores(*part, axis_variables(axes),
                            [&](const Instr& instr, Ref) { return straighten(body, instr, axes); });
    *part = body.finish();
  }
}

}  // namespace tare::targets::cuda
