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
  constexpr std::int64_t kLeastElements = 128, kMostElements = std::int64_t{1} << 24;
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
  // A node of constants is about to be folded. A Reduce runs through memory as its data lies.
  const auto runs_along_last_axis = [&](const Instr& instr) {
    return instr.op == Op::Load && !graph_[instr.source].data &&
           !(instr.index - axis_variables(node.axes).back()).uses_variable(node.axes.size() - 1);
  };
  if (reads_only_constants(graph_, node) ||
      (node.as<Reduce>() != nullptr && std::ranges::none_of(node.body.code, runs_along_last_axis)))
    return;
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

void ConstantTables::tabulate_indices(Node& attention) {
  Body& score = attention.as<Attention>()->score;
  const Dims axes = attention.axes_of(score), position = axis_variables(axes);
  BodyBuilder body(graph_);
  body.append_with_stores(score, position, [&](const Instr& instr, Ref ref) -> std::optional<Ref> {
    if (instr.op != Op::AsIndex || !instr.index.is_constant() || instr.index.constant() > INT16_MAX)
      return std::nullopt;
    Node table{Map{}, axes, {score.code, {{kNoValue, 0, ref}}}};
    remove_dead_code(table.body);
    for (int axis = 0; axis < std::ssize(axes); ++axis) {
      if (!varies_along(table.body, axis, axis + 1).back()) table.axes[axis] = 1;
    }
    if (!is_static(table) || table.inputs().empty() || !reads_only_constants(graph_, table) ||
        std::ranges::count(table.body.code, Op::Result, &Instr::op) > 0 ||
        product(table.axes).constant() > 4 * graph_[table.inputs()[0]].count().constant())
      return std::nullopt;
    BodyBuilder copier(graph_);
    table.body.stores[0].value = table.body.code.back().args[0];
    const Ref wanted = copier.append(table.body, axis_variables(table.axes))[table.body.stores[0].value];
    const Ref within = copier.apply(Op::Min, copier.apply(Op::Max, wanted, copier.integer(0)),
                                    copier.index(instr.index - 1));
    copier.store(kNoValue, dense_offset(table.axes), within);
    table.body = copier.finish();
    auto known = std::ranges::find_if(indices_, [&](const auto& entry) {
      return entry.first.axes == table.axes && entry.first.body == table.body;
    });
    if (known == indices_.end()) {
      known = indices_.emplace(known, table, graph_.add_value({"indices", DataType::Int16, table.axes}));
      table.body.stores[0].target = known->second;
      graph_.values[known->second].data = evaluate_constants(graph_, table)[0];
    }
    Instr loaded = instr;
    loaded.args[0] = body.load_flat(known->second, dense_offset(table.axes));
    return body.replay(loaded);
  });
  score = body.finish();
}

}  // namespace tare::targets::cuda
