// A classifier reads one token of its last layer, and a language model the last one's logits. Working back
// from such a reader, each node computes only the rows that are read, and stores them side by side.
#include <algorithm>
#include <map>

#include "ir/core/indexing.h"
#include "passes/editing.h"
#include "passes/passes.h"

namespace tare::passes {
namespace {

using namespace ir;

// The places start + step * i along an axis, for i below count.
struct Rows {
  Dim start, step = 1, count = 1;

  bool operator==(const Rows&) const = default;
};

// An access to some rows of a value, and its offset once the others are gone.
struct Access {
  Rows rows;
  Dim offset;
};

// Where one axis of a node lies in a value that the node stores.
struct StoredAxis {
  Dim stride, extent, elements;

  Dim outer(const Dim& offset) const {
    return stride * extent == elements ? 0 : floor_div(offset, stride * extent);
  }
  Dim place(const Dim& offset) const {
    const Dim row = floor_div(offset, stride);
    return stride * extent == elements ? row : floor_mod(row, extent);
  }

  // `offset` is over `axes`, of which one at most may choose the row.
  std::optional<Access> access(const Dim& offset, const Dims& axes) const {
    const auto affine = as_affine(place(offset), axes.size());
    if (!affine) return std::nullopt;
    Rows rows{affine->offset};
    Dim number = 0;
    for (int axis = 0; axis < axes.size(); ++axis) {
      if (affine->strides[axis] == 0) continue;
      if (number != 0) return std::nullopt;
      rows.step = affine->strides[axis], rows.count = axes[axis];
      number = Dim::variable(axis, axes[axis]);
    }
    if (2 * rows.count.typical() > extent.typical()) return std::nullopt;
    const Dim gone = outer(offset) * (extent - rows.count) + rows.start + (rows.step - 1) * number;
    const Access result{rows, offset - gone * stride};
    return result.offset.weight() <= offset.weight() ? std::optional(result) : std::nullopt;
  }
};

std::optional<StoredAxis> stored_axis(const Graph& graph, const Node& node, const Store& store, int axis) {
  const auto affine = as_affine(store.offset, node.axes.size());
  if (!affine || affine->strides[axis].lowest() <= 0) return std::nullopt;
  StoredAxis stored{affine->strides[axis], node.axes[axis], graph[store.target].count()};
  if (stored.place(store.offset) != Dim::variable(axis, stored.extent)) return std::nullopt;
  return stored;
}

// How many of a node's leading axes may lose rows. Ranges knows a sum of squares by its two operands, so
// copies, and products of two computed values, stay whole.
int axes_with_rows(const Graph& graph, const Node& node) {
  const int rank = static_cast<int>(node.axes.size());
  if (may_be_empty(node.axes)) return 0;
  if (node.is_map_or_reduce())
    return node.body.code.size() == 1 ? 0 : static_cast<int>(node.kept_axes().size());
  if (const auto* matmul = node.as<Matmul>()) return graph[matmul->b.value].data ? rank - 1 : 0;
  return node.as<Attention>() != nullptr ? rank - 1 : 0;
}

// Rewrites copies of a node and its readers, so that giving up leaves the graph as it was.
class Narrowing {
 public:
  Narrowing(const Graph& graph, const Uses& uses, int place, int axis)
      : graph_(graph), uses_(uses), place_(place), axis_(axis) {}

  bool prepare() {
    const Node& node = graph_.nodes[place_];
    for (const Store& store : node.body.stores) {
      const auto stored = stored_axis(graph_, node, store, axis_);
      if (!stored || uses_.is_output(store.target)) return false;
      stored_.push_back(*stored);
      for (const int reader : uses_.readers(store.target)) {
        if (!redirect(changed_.try_emplace(reader, graph_.nodes[reader]).first->second, store.target))
          return false;
      }
    }
    return rows_ && are_in_range(*rows_) && narrow(changed_[place_] = node, *rows_);
  }

  void apply(Graph& graph) {
    for (auto& [place, node] : changed_) graph.nodes[place] = std::move(node);
    const Node& node = graph.nodes[place_];
    for (const Store& store : node.body.stores) {
      const std::span<const Dim> shape = node.is_for_row(store) ? node.kept_axes() : std::span(node.axes);
      graph.values[store.target].shape.assign(shape.begin(), shape.end());
    }
  }

 private:
  // False unless the offset reaches the same rows as every other.
  bool compact(Dim& offset, const Dims& axes, const StoredAxis& stored) {
    const auto access = stored.access(offset, axes);
    if (!access || access->rows != rows_.value_or(access->rows)) return false;
    rows_ = access->rows;
    offset = access->offset;
    return true;
  }

  bool redirect(Node& reader, ValueId value) {
    if (reader.as<Invoke>() != nullptr || may_be_empty(reader.axes)) return false;
    for (Body* body : reader.bodies()) {
      for (Instr& instr : body->code) {
        if (instr.source == value && !compact(instr.index, reader.axes_of(*body), stored_.back()))
          return false;
      }
    }
    for (View* view : reader.views()) {
      if (view->value != value) continue;
      Dim offset = view->offset_at(axis_variables(view->shape));
      if (!compact(offset, view->shape, stored_.back())) return false;
      const auto moved = as_view(value, view->shape, offset);
      if (!moved) return false;
      *view = *moved;
    }
    return true;
  }

  bool are_in_range(const Rows& rows) const {
    const auto depends_on_data = [&](const Dim& size) { return uses_internal_symbol(graph_, size); };
    return std::ranges::none_of(Dims{rows.start, rows.step, rows.count}, depends_on_data) &&
           rows.start.lowest() >= 0 && rows.step.lowest() > 0 &&
           always_less(rows.start + rows.step * (rows.count - 1), graph_.nodes[place_].axes[axis_]);
  }

  bool narrow(Node& node, const Rows& rows) {
    node.axes[axis_] = rows.count;
    // Of a product's operands, only the first has its rows.
    const std::vector<View*> views = node.views();
    for (View* view : std::span(views).first(axis_ + 2 == node.axes.size() ? !views.empty() : views.size())) {
      // Kernels need an axis that is contiguous.
      if (view->strides[axis_] == 1 && rows.step != 1) return false;
      view->offset += view->strides[axis_] * rows.start;
      view->strides[axis_] *= rows.step;
      view->shape[axis_] = rows.count;
    }
    for (Body* body : node.bodies()) {
      Dims position = axis_variables(node.axes_of(*body));
      position[axis_] = rows.start + rows.step * position[axis_];
      BodyBuilder narrowed(graph_);
      narrowed.append_with_stores(*body, position);
      *body = narrowed.finish();
    }
    for (std::size_t i = 0; i < stored_.size(); ++i) {
      if (!compact(node.body.stores[i].offset, node.axes, stored_[i])) return false;
    }
    return true;
  }

  const Graph& graph_;
  const Uses& uses_;
  int place_, axis_;
  std::vector<StoredAxis> stored_;  // for each store
  std::optional<Rows> rows_;
  std::map<int, Node> changed_;
};

}  // namespace

void skip_unread_rows(Graph& graph) {
  const Uses uses(graph);
  for (int place = static_cast<int>(graph.nodes.size()) - 1; place >= 0; --place) {
    for (int axis = 0; axis < axes_with_rows(graph, graph.nodes[place]); ++axis) {
      if (Narrowing narrowing(graph, uses, place, axis); narrowing.prepare()) narrowing.apply(graph);
    }
  }
  remove_dead_code(graph);
}

}  // namespace tare::passes
