#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/core/indexing.h"
#include "passes/editing.h"
#include "passes/layout/axis_maps.h"
#include "passes/layout/inline_views.h"
#include "passes/passes.h"

namespace tare::passes {
namespace {

using namespace ir;

// Roughly how far `index` moves for one step along `axis`. `varies` is varies_along() for that axis.
double step_of(const Dim& index, int axis, const std::vector<bool>& varies) {
  double total = 0;
  for (const Term& term : index.terms()) {
    double scale = std::fabs(static_cast<double>(term.coefficient)), step = 0;
    for (const AtomPtr& atom : term.factors) {
      if (const Dim factor = Dim::of(Term{1, {atom}}); !factor.has_variables()) {
        scale *= static_cast<double>(factor.typical());
      } else if (atom->kind == Atom::Kind::Variable) {
        step += atom->id == axis || (atom->id >= kFirstComputed && varies[atom->id - kFirstComputed]) ? 1 : 0;
      } else if (atom->kind == Atom::Kind::FloorDiv) {
        step += step_of(atom->left, axis, varies) / static_cast<double>(atom->right.has_variables()
                                                                            ? atom->right.highest()
                                                                            : atom->safe_right().typical());
      } else {
        step += step_of(atom->left, axis, varies) + step_of(atom->right, axis, varies);
      }
    }
    total += scale * step;
  }
  return total;
}

// The load that a layout should suit: the largest, unless another is made at every position and it is not,
// as with a sampled image and its grid.
std::optional<Ref> leading_load(const Graph& graph, const Node& node) {
  const std::vector<Instr>& code = node.body.code;
  std::vector<bool> is_repeated(code.size());
  for (int axis = 0; axis < node.axes.size(); ++axis) {
    if (node.axes[axis] == 1) continue;
    const std::vector<bool> varies = varies_along(node.body, axis, axis + 1);
    for (Ref ref = 0; ref < code.size(); ++ref) is_repeated[ref] = is_repeated[ref] || !varies[ref];
  }
  std::optional<Ref> best;
  std::pair<bool, std::int64_t> most(false, 0);
  for (Ref ref = 0; ref < code.size(); ++ref) {
    if (code[ref].op != Op::Load || graph[code[ref].source].data) continue;
    if (const std::pair rank(!is_repeated[ref], graph[code[ref].source].count().typical()); rank > most)
      most = rank, best = ref;
  }
  return best;
}

void split_axes(const Graph& graph, Node& node) {
  const auto load = leading_load(graph, node);
  if (!load) return;
  const Refinement fine = refine(node.axes, node.body.code[*load].index);
  if (fine.axes.size() == node.axes.size()) return;
  // A load that only wraps around, as a Concat's does, says nothing of the axis's outer part.
  const Dim offset = at_position(node.body.code[*load].index, fine.position);
  for (int axis = 0; axis + 1 < fine.axes.size(); ++axis) {
    if (fine.parent[axis] == fine.parent[axis + 1] && !offset.uses_variable(axis)) return;
  }
  BodyBuilder body(graph);
  body.append_with_stores(node.body, fine.position);
  node.body = body.finish();
  node.axes = fine.axes;
  if (auto* reduce = node.as<Reduce>()) {
    reduce->kept =
        std::lower_bound(fine.parent.begin(), fine.parent.end(), reduce->kept) - fine.parent.begin();
  }
}

// From this load to the nearest of the same value that is a fixed way off; 0 if there is none.
double distance_to_next(const Body& body, Ref load) {
  double nearest = 0;
  for (const Instr& other : body.code) {
    if (other.source != body.code[load].source) continue;
    const Dim offset = other.index - body.code[load].index;
    const double distance = offset.has_variables() ? 0 : std::fabs(static_cast<double>(offset.typical()));
    if (distance > 0 && (nearest == 0 || distance < nearest)) nearest = distance;
  }
  return nearest;
}

// The axes in [first, end) that matter, outermost in memory first.
std::vector<int> order_axes(const Graph& graph, const Node& node, int first, int end) {
  const auto load = leading_load(graph, node);
  const bool are_kept = first < node.kept_axes().size();
  // Without an axis that is empty in some run, the node would then load from tensors that have no elements.
  const bool loads_may_be_empty =
      std::ranges::any_of(node.inputs(), [&](ValueId id) { return may_be_empty(graph[id].shape); });
  std::vector<int> order;
  std::vector<double> steps(end);
  for (int axis = first; axis < end; ++axis) {
    const std::vector<bool> varies = varies_along(node.body, axis, axis + 1);
    const bool guards_loads = loads_may_be_empty && may_be_empty({node.axes[axis]});
    if (are_kept ? !varies[node.body.stores[0].value] && !guards_loads : node.axes[axis] == 1) continue;
    order.push_back(axis);
    if (load) steps[axis] = step_of(node.body.code[*load].index, axis, varies);
  }
  // A last axis that mixes a few planes of the input, as talking heads do, lies as those planes do.
  if (load && !order.empty() && steps[order.back()] == 0)
    steps[order.back()] = distance_to_next(node.body, *load);
  // An axis that the load ignores, such as the new one of a stack, stays just outside the next.
  for (int i = static_cast<int>(order.size()) - 2; i >= 0; --i) {
    if (steps[order[i]] == 0) steps[order[i]] = steps[order[i + 1]];
  }
  std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return steps[a] > steps[b]; });
  return order;
}

// Makes the node run over the listed axes alone and write a new dense value. Returns the old value's view of
// it.
View permute(Graph& graph, Node& node, const std::vector<int>& kept, const std::vector<int>& reduced) {
  const Store store = node.body.stores[0];
  Dims shape;
  for (const int axis : kept) shape.push_back(node.axes[axis]);
  const ValueId result = graph.add_value({graph[store.target].name, graph[store.target].type, shape});
  View view{result, Dims(node.kept_axes().begin(), node.kept_axes().end()), Dims(node.kept_axes().size())};
  const Dims strides = dense_strides(shape);
  for (std::size_t i = 0; i < kept.size(); ++i) view.strides[kept[i]] = strides[i];

  Dims axes, position(node.axes.size());
  for (const auto* group : {&kept, &reduced}) {
    for (const int axis : *group) {
      position[axis] = Dim::variable(static_cast<int>(axes.size()), node.axes[axis]);
      axes.push_back(node.axes[axis]);
    }
  }
  BodyBuilder body(graph);
  body.store(result, dense_offset(shape), body.append(node.body, position)[store.value]);
  node.body = body.finish();
  node.axes = axes;
  if (auto* reduce = node.as<Reduce>()) reduce->kept = static_cast<int>(kept.size());
  return view;
}

std::optional<View> lay_out_loop(Graph& graph, Node& node) {
  split_axes(graph, node);
  const int kept = static_cast<int>(node.kept_axes().size()), rank = static_cast<int>(node.axes.size());
  const auto outer = order_axes(graph, node, 0, kept), inner = order_axes(graph, node, kept, rank);
  const bool is_unchanged = outer.size() + inner.size() == rank &&
                            std::is_sorted(outer.begin(), outer.end()) &&
                            std::is_sorted(inner.begin(), inner.end());
  return is_unchanged ? std::nullopt : std::optional(permute(graph, node, outer, inner));
}

// With one matrix of weights, the batch axes are more rows. They become one axis if they lie evenly in
// memory.
std::optional<View> lay_out_rows(Graph& graph, Node& node, Matmul& matmul) {
  const int last = static_cast<int>(node.axes.size()) - 1;
  if (last < 2 || !graph[matmul.b.value].data) return std::nullopt;
  std::vector<int> order;
  for (int axis = 0; axis < last; ++axis) {
    if (node.axes[axis] == 1) continue;
    if (axis < last - 1 && matmul.b.strides[axis] != 0) return std::nullopt;
    order.push_back(axis);
  }
  const Dims strides = matmul.a.strides;
  std::stable_sort(order.begin(), order.end(),
                   [&](int a, int b) { return strides[a].typical() > strides[b].typical(); });
  for (std::size_t i = 1; i < order.size(); ++i) {
    if (strides[order[i - 1]] != strides[order[i]] * node.axes[order[i]]) return std::nullopt;
  }
  const Dim row_stride = order.empty() ? 0 : strides[order.back()];
  order.push_back(last);
  View view = permute(graph, node, order, {});

  const auto row_axes = std::span(node.axes).first(node.axes.size() - 1);
  const Dims axes{product(row_axes), node.axes.back()}, variables = axis_variables(axes);
  Dims position = unflatten(variables[0], row_axes);
  position.push_back(variables[1]);
  BodyBuilder body(graph);
  body.append_with_stores(node.body, position);
  node.body = body.finish();
  node.axes = axes;
  View &a = matmul.a, &b = matmul.b;
  a = {a.value, {axes[0], a.shape[last]}, {row_stride, a.strides[last]}, a.offset};
  b = {b.value, {b.shape[last - 1], axes[1]}, {b.strides[last - 1], b.strides[last]}, b.offset};
  return view;
}

}  // namespace

void choose_layouts(Graph& graph) {
  ViewInliner views(graph);
  for (Node& node : std::exchange(graph.nodes, {})) {
    views.inline_into(node);
    const ValueId result = has_dense_result(node) ? node.body.stores[0].target : kNoValue;
    std::optional<View> moved;
    // No product can read 8-bit floats in the place of their 16-bit copy, so that needs a layout of its own.
    const ValueId source =
        result != kNoValue && node.body.code.size() == 1 ? node.body.code[0].source : kNoValue;
    const bool widens_codes =
        source != kNoValue && is_float8(graph[source].type) && is_half(graph[result].type);
    if ((widens_codes || !views.remember(node)) && result != kNoValue && !graph.is_output(result)) {
      if (node.views().empty()) moved = lay_out_loop(graph, node);
      if (auto* matmul = node.as<Matmul>()) moved = lay_out_rows(graph, node, *matmul);
    }
    graph.nodes.push_back(std::move(node));
    if (moved) views.remember(graph.nodes.emplace_back(copy_node(graph, *moved, result)));
  }
  remove_dead_code(graph);
}

}  // namespace tare::passes
