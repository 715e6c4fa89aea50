#include "targets/cuda/layer_parts.h"

#include <algorithm>

#include "base/checked.h"
#include "ir/core/body_builder.h"
#include "ir/core/indexing.h"
#include "ir/core/matrices.h"
#include "ir/eval/repack.h"
#include "targets/cuda/codegen/operands.h"
#include "targets/cuda/kernel_origin.h"

namespace tare::targets::cuda {
namespace {

constexpr std::int64_t kMostParts = 256;
constexpr std::int64_t kWidestTile = 256;

// With the columns as their first axis.
std::optional<ir::View> weights_by_column(const ir::Graph& graph, const ir::Node& node) {
  if (const auto* matmul = node.as<ir::Matmul>()) return ir::weight_matrix(graph, *matmul);
  const auto* conv = node.as<ir::Conv>();
  const bool is_plain =
      conv != nullptr && conv->groups == 1 && graph[conv->weights.value].data && ir::is_static(conv->weights);
  return is_plain ? std::optional(conv->weights) : std::nullopt;
}

void set_weights(ir::Node& node, const ir::View& by_column) {
  if (auto* conv = node.as<ir::Conv>()) {
    conv->weights = by_column;
    return;
  }
  ir::View& b = node.as<ir::Matmul>()->b;
  b.value = by_column.value;
  b.offset = by_column.offset;
  b.shape.back() = by_column.shape[0];
  b.strides.back() = by_column.strides[0];
  b.strides[b.strides.size() - 2] = by_column.strides[1];
}

// Gives the part a value of its own, which holds `columns` and no others.
ir::View separate_weights(ir::Graph& graph, ir::View columns, LayerPart& part) {
  ir::Value value = graph[columns.value];
  const std::int64_t count = columns.shape[0].constant(), pitch = columns.strides[0].constant(),
                     first = columns.offset.constant();
  std::int64_t reach = 1;
  for (std::size_t axis = 1; axis < columns.shape.size(); ++axis)
    reach += (columns.shape[axis].constant() - 1) * std::abs(columns.strides[axis].constant());
  const bool has_no_step_back =
      std::ranges::all_of(columns.strides, [](const Dim& d) { return d.constant() >= 0; });
  if (has_no_step_back && reach <= pitch && first + count * pitch <= value.count().constant()) {
    part.whole = columns.value;
    part.offset = first * size_of(value.type);
    value.data = value.data->slice(part.offset, count * pitch * size_of(value.type));
    value.shape = {count, pitch};
  } else {
    ensure(value.blocks == nullptr, "weights in blocks lie column after column");
    value.data = ir::repack(graph, columns, value.type);
    value.shape = columns.shape;
    columns.strides = ir::dense_strides(columns.shape);
  }
  if (value.blocks != nullptr) {
    ir::BlockScales blocks{value.blocks->block};
    for (const auto table : {&ir::BlockScales::scales, &ir::BlockScales::zeros}) {
      const std::vector<float>& all = (*value.blocks).*table;
      if (all.empty()) continue;
      const auto start = all.begin() + first / blocks.block;
      (blocks.*table).assign(start, start + count * pitch / blocks.block);
    }
    value.blocks = std::make_shared<ir::BlockScales>(std::move(blocks));
  }
  columns.offset = 0;
  columns.value = part.weights = graph.add_value(std::move(value));
  return columns;
}

// A kernel that lays its weights out reads just the view. Any other takes the whole value.
bool takes_whole_value(const ir::Graph& graph, const Kernel& kernel, ir::ValueId weights) {
  return graph[weights].blocks != nullptr ||
         std::ranges::any_of(kernel.arguments, [&](const Argument& argument) {
           return argument.value == weights && !argument.pack;
         });
}

// Partial sums of its result may follow it.
std::size_t place_of_product(std::span<const ir::Node> nodes) {
  return nodes.size() - (nodes.size() > 1 && nodes.back().as<ir::Reduce>() != nullptr ? 2 : 1);
}

// Leaves the node `count` positions of the axis, from `first` on.
void cut_axis(const ir::Graph& graph, ir::Node& node, std::size_t axis, const Dim& first,
              std::int64_t count) {
  node.axes[axis] = count;
  Dims position = ir::axis_variables(node.axes);
  position[axis] += first;
  ir::BodyBuilder body(graph);
  body.append_with_stores(node.body, position);
  node.body = body.finish();
}

LayerPart part_of_layer(ir::Graph& graph, const Match& layer, const Kernel& whole, ir::View columns,
                        std::int64_t first, std::int64_t count, const Dim& first_as_argument) {
  LayerPart part{{layer.workload.nodes.begin(), layer.workload.nodes.end()}};
  ir::Node& node = part.nodes[place_of_product(part.nodes)];
  const std::int64_t sums = columns.shape[0].constant() / node.axes.back().constant();
  columns.offset += columns.strides[0] * first;
  columns.shape[0] = count;
  set_weights(node, takes_whole_value(graph, whole, columns.value) ? separate_weights(graph, columns, part)
                                                                   : columns);
  cut_axis(graph, node, node.axes.size() - 1, floor_div(first_as_argument, sums), count / sums);
  if (&node != &part.nodes.back())
    cut_axis(graph, part.nodes.back(), 1, floor_div(first_as_argument, kColumnGroup), count / kColumnGroup);
  return part;
}

}  // namespace

std::shared_ptr<ir::Graph> copy_for_parts(const ir::Graph& graph) {
  auto copy = std::make_shared<ir::Graph>(graph);
  const auto has_weights = [&](const ir::Node& node) { return weights_by_column(graph, node).has_value(); };
  copy->values.reserve(graph.values.size() + kMostParts * std::ranges::count_if(graph.nodes, has_weights));
  return copy;
}

std::vector<LayerPart> cut_layer(ir::Graph& graph, const Match& layer, const Kernel& whole,
                                 std::uint64_t bytes, const TargetOptions& options) {
  const std::optional<ir::View> weights =
      weights_by_column(graph, layer.workload.nodes[place_of_product(layer.workload.nodes)]);
  if (!weights || !whole.earlier.empty() || !layer.family.takes_parts) return {};
  const std::int64_t columns = weights->shape[0].constant();
  const std::uint64_t all_bytes =
      product(weights->shape).constant() * traits_of(graph[weights->value].type).bits / 8;
  if (all_bytes <= bytes) return {};
  const std::int64_t fitting = std::max<std::int64_t>(columns * bytes / all_bytes, kColumnGroup);
  const std::int64_t unit = fitting >= kWidestTile ? kWidestTile : kColumnGroup;
  const std::int64_t count = std::min(ceil_div(columns, fitting / unit * unit), kMostParts);
  const std::int64_t width = round_up(ceil_div(columns, count), unit);
  const auto origin = columns >= width + kColumnGroup
                          ? find_origin(layer, hash_of_source(whole), options.families)
                          : std::nullopt;
  if (!origin) return {};

  std::vector<LayerPart> parts;
  for (std::int64_t first = 0, own = 0; first < columns; first += own) {
    // A few columns alone would go to another family.
    own = columns - first < width + kColumnGroup ? columns - first : width;
    // Where a part starts is an argument of its kernel, so that parts of one width share their code.
    const std::int64_t most = (columns - own) / unit;
    const int symbol = static_cast<int>(graph.symbols.size());
    LayerPart& part = parts.emplace_back(
        part_of_layer(graph, layer, whole, *weights, first, own, Dim::symbol(symbol, 0, 0, most) * unit));
    const Workload workload{graph, part.nodes, options.gpu, options.tf32, layer.workload.readers};
    // A Conv's family takes any columns, though it may not have been chosen for these.
    if (weights->shape.size() == 2 && origin->family->matches(workload) != part.nodes.size()) return {};
    part.kernel = origin->family->emit(workload, origin->tactic);
    for (Argument& argument : part.kernel.arguments) {
      argument.number = argument.number.substitute([&](const Atom& atom) {
        return atom.kind == Atom::Kind::Symbol && atom.id == symbol ? std::optional<Dim>(first / unit)
                                                                    : std::nullopt;
      });
    }
  }
  return parts;
}

}  // namespace tare::targets::cuda
