#include "targets/cuda/rewrites/gated_products.h"

#include <algorithm>
#include <cstring>

#include "ir/core/body_builder.h"
#include "ir/core/indexing.h"
#include "ir/core/matrices.h"
#include "ir/eval/repack.h"
#include "targets/cuda/families/products.h"

namespace tare::targets::cuda {
namespace {

using namespace ir;

// Some adjacent columns of a product.
struct Half {
  const Node* product = nullptr;
  std::int64_t first = 0;
};

View weights_of(const Graph& graph, const Half& half, std::int64_t columns) {
  View weights = *weight_matrix(graph, *half.product->as<Matmul>());
  weights.shape[0] = columns;
  weights.offset += half.first * weights.strides[0];
  return weights;
}

// Column 2j + k is column j of half k.
ValueId interleave(Graph& graph, const std::array<Half, 2>& halves, std::int64_t columns) {
  Value joined = graph[weights_of(graph, halves[0], columns).value];
  const std::int64_t depth = halves[0].product->as<Matmul>()->a.shape.back().constant(),
                     bytes = depth * size_of(joined.type);
  const std::int64_t each = joined.blocks != nullptr ? joined.shape[1].constant() / joined.blocks->block : 0;
  const std::int64_t pitch = each > 0 ? joined.shape[1].constant() : depth,
                     pitch_bytes = pitch * size_of(joined.type);
  std::vector<std::byte> data(2 * columns * pitch_bytes);
  BlockScales blocks = each > 0 ? *joined.blocks : BlockScales();
  for (auto* table : {&blocks.scales, &blocks.zeros}) table->resize(table->empty() ? 0 : 2 * columns * each);
  for (std::size_t k = 0; k < 2; ++k) {
    const View weights = weights_of(graph, halves[k], columns);
    const Bytes own = repack(graph, weights, joined.type);
    for (std::int64_t j = 0; j < columns; ++j) {
      std::memcpy(&data[(2 * j + k) * pitch_bytes], own.data() + j * bytes, bytes);
      for (const auto table : {&BlockScales::scales, &BlockScales::zeros}) {
        if ((blocks.*table).empty()) continue;
        std::copy_n(((*graph[weights.value].blocks).*table).begin() + (halves[k].first + j) * each, each,
                    (blocks.*table).begin() + (2 * j + k) * each);
      }
    }
    own.release_pages();
  }
  joined.shape = {2 * columns, pitch};
  joined.data = Bytes(std::move(data));
  if (each > 0) joined.blocks = std::make_shared<BlockScales>(std::move(blocks));
  return graph.add_value(std::move(joined));
}

class Pairing {
 public:
  Pairing(Graph& graph, const TargetOptions& options)
      : graph_(graph), options_(options), writers_(graph.values.size(), -1), readers_(graph.values.size()) {
    for (int place = 0; place < graph.nodes.size(); ++place) {
      for (const ValueId input : graph.nodes[place].inputs()) ++readers_[input];
      for (const ValueId output : graph.nodes[place].outputs()) writers_[output] = place;
    }
    for (const ValueId output : graph.outputs) ++readers_[output];
  }

  void run() {
    std::vector<bool> is_gone(graph_.nodes.size());
    for (Node& node : graph_.nodes) {
      for (const ValueId input : node.inputs()) {
        const Node* first = private_product(input);
        const auto paired = first == nullptr            ? std::nullopt
                            : node.as<Map>() != nullptr ? of_one(*first, node)
                                                        : of_two(*first, node);
        if (!paired) continue;
        is_gone[writers_[input]] = true;
        node = *paired;
        break;
      }
    }
    std::erase_if(graph_.nodes, [&](const Node& node) { return is_gone[&node - graph_.nodes.data()]; });
  }

 private:
  // Its weights are its own, since another order would store them twice.
  bool can_pair(const Node& node) const {
    const auto* matmul = node.as<Matmul>();
    return matmul != nullptr && node.axes.size() == 2 && matmul->sums_per_element == 1 &&
           weight_matrix(graph_, *matmul) && readers_[matmul->b.value] == 1 &&
           (uses_tensor_cores(options_.workload(graph_, node)) || has_packed_weights(graph_, node));
  }

  const Node* private_product(ValueId value) const {
    if (value >= writers_.size() || writers_[value] < 0 || readers_[value] != 1) return nullptr;
    const Node& node = graph_.nodes[writers_[value]];
    const bool is_dense =
        node.body.stores.size() == 1 && node.body.stores[0].offset == dense_offset(node.axes);
    return is_dense && can_pair(node) ? &node : nullptr;
  }

  std::optional<Node> of_two(const Node& first, const Node& second) {
    if (!can_pair(second) || second.axes != first.axes || second.as<Matmul>()->a != first.as<Matmul>()->a)
      return std::nullopt;
    const auto form = [&](const Node& node) {
      const Value& weights = graph_[node.as<Matmul>()->b.value];
      return std::tuple(weights.type, weights.is_pinned,
                        weights.blocks != nullptr ? weights.blocks->block : 0,
                        weights.blocks != nullptr && weights.blocks->zeros.empty());
    };
    if (form(first) != form(second)) return std::nullopt;
    return pair({Half{&first}, Half{&second}}, second, second.axes, axis_variables(second.axes));
  }

  std::optional<Node> of_one(const Node& product, const Node& map) {
    const std::optional<Dim> columns = exact_div(product.axes[1], 2);
    if (!columns || tare::product(map.axes) != product.axes[0] * *columns) return std::nullopt;
    const Dims axes{product.axes[0], *columns};
    return pair({Half{&product}, Half{&product, columns->constant()}}, map, axes,
                unflatten(dense_offset(axes), map.axes));
  }

  // `last` reads the halves, and `position` is its own over `axes`.
  std::optional<Node> pair(const std::array<Half, 2>& halves, const Node& last, const Dims& axes,
                           const Dims& position) {
    if (!exact_div(axes[1], 4)) return std::nullopt;
    const Node& first = *halves[0].product;
    const Store& stored = first.body.stores[0];
    const Dims at = axis_variables(axes);
    BodyBuilder body(graph_);
    std::array<bool, 2> is_used{};
    const auto sum = [&](int k, DataType type) {
      is_used[k] = true;
      return body.replay({.op = Op::Result, .type = type, .index = k});
    };
    bool reads_elsewhere = false;
    body.append_with_stores(last.body, position, [&](const Instr& instr, Ref) -> std::optional<Ref> {
      if (instr.op == Op::Result) return sum(1, instr.type);
      if (instr.source != stored.target) return std::nullopt;
      for (int k = 0; k < 2; ++k) {
        const Dims own{at[0], at[1] + halves[k].first};
        if (halves[k].product != &first || instr.index != flatten(own, first.axes)) continue;
        const Ref value = body.append(first.body, own, [&](const Instr& inner, Ref) {
          return inner.op == Op::Result ? std::optional(sum(k, inner.type)) : std::nullopt;
        })[stored.value];
        const DataType type = graph_[stored.target].type;
        return is_float(type) && !is_narrow(type) ? value : body.narrow(value, type);
      }
      reads_elsewhere = true;
      return std::nullopt;
    });
    if (reads_elsewhere || !is_used[0] || !is_used[1]) return std::nullopt;
    Node node{Map{}, axes, body.finish(), first.origins};
    node.origins.insert(node.origins.end(), last.origins.begin(), last.origins.end());
    const View& a = first.as<Matmul>()->a;
    const ValueId weights = interleave(graph_, halves, axes[1].constant());
    node.primitive = Matmul{a, {weights, {a.shape[1], 2 * axes[1]}, {1, graph_[weights].shape[1]}}, 2};
    for (const Half& half : halves) graph_.values[half.product->as<Matmul>()->b.value].data.reset();
    return node;
  }

  Graph& graph_;
  const TargetOptions& options_;
  std::vector<int> writers_, readers_;
};

}  // namespace

void pair_gated_products(Graph& graph, const TargetOptions& options) { Pairing(graph, options).run(); }

}  // namespace tare::targets::cuda
