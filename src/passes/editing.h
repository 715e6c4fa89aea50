#pragma once

#include <algorithm>
#include <set>
#include <vector>

#include "ir/core/body_builder.h"

// What the passes share for reading and changing a graph.
namespace tare::passes {

// Bounds on one fused node. They keep fusion linear in the size of the graph, and kernels free of spills.
constexpr std::size_t kMostInstructions = 192;
constexpr std::size_t kMostLoads = 16;
constexpr std::size_t kMostStores = 4;
constexpr std::int64_t kHeaviestIndex = 96;

bool is_small_enough(const ir::Body& body);

// Which node writes each value, and which nodes read it, by their places in Graph::nodes.
class Uses {
 public:
  explicit Uses(const ir::Graph& graph);

  // -1 for an input or a constant.
  int writer(ir::ValueId value) const { return writers_[value]; }
  const std::set<int>& readers(ir::ValueId value) const { return readers_[value]; }
  bool is_output(ir::ValueId value) const { return is_output_[value]; }
  bool is_private_to(ir::ValueId value, int reader) const {
    return !is_output(value) && readers(value) == std::set{reader};
  }

  // Puts `node` in a place of the graph, and keeps this record true. An empty Node marks a removal, until
  // drop_removed().
  void replace(ir::Graph& graph, int place, ir::Node node);

 private:
  void record(const ir::Graph& graph, int place);

  std::vector<int> writers_;
  std::vector<std::set<int>> readers_;
  std::vector<bool> is_output_;
};

inline bool is_removed(const ir::Node& node) {
  return node.body.stores.empty() && node.as<ir::Invoke>() == nullptr &&
         !(node.as<ir::Check>() != nullptr && has_checks(node.body));
}
void drop_removed(ir::Graph& graph);

// Whether a Map that reads the node's result may join it.
inline bool takes_epilogue(const ir::Node& node) {
  return node.as<ir::Map>() == nullptr && node.as<ir::Invoke>() == nullptr;
}

// Of two nodes whose results a Map combines, the one with the greater claim takes it as its epilogue. That is
// the later, since the other's result is then ready. But a strided shortcut yields, since only the other side
// of its sum can share a kernel with the next layer.
inline std::pair<bool, int> claim_of(const ir::Graph& graph, int place) {
  const auto* conv = graph.nodes[place].as<ir::Conv>();
  return {conv == nullptr || std::ranges::max(conv->strides) == 1, place};
}

// Whether the node has one store, in the row-major order of its kept axes.
bool has_dense_result(const ir::Node& node);

// The Load of a Map that only moves data into a dense result. Else null.
const ir::Instr* copied_load(const ir::Node& node);

// What a load of `store`'s target would give, from the value that is stored. Floats of 16 bits keep their
// precision.
ir::Ref as_loaded(const ir::Graph& graph, ir::BodyBuilder& body, const ir::Store& store, ir::Ref value);

// Whether the reader runs only when the Map has elements. If not, the Map's loads may be out of bounds there.
bool can_inline(const ir::Node& map, const ir::Node& reader);

// Computes element `offset` of a Map's dense result inside another body.
ir::Ref inline_element(const ir::Graph& graph, ir::BodyBuilder& body, const ir::Node& map, const Dim& offset);

// A Map that fills `target` with the elements of `source`, whose shape it takes as its axes.
ir::Node copy_node(const ir::Graph& graph, const ir::View& source, ir::ValueId target);

// The view of `value` that `offset` describes over `shape`, if it is affine.
std::optional<ir::View> as_view(ir::ValueId value, const Dims& shape, const Dim& offset);

// Credits `node` with the ONNX nodes of one that ran before it.
void inherit_origins(ir::Node& node, const std::vector<std::string>& earlier);

// Whether it is a constant whose elements are all the same.
bool is_uniform(const ir::Value& value);
// Makes constants of the results of a node that reads only constants, and marks it as removed.
void fold_node(ir::Graph& graph, ir::Node& node);

// Whether the node is a product whose second operand is codes.
inline bool has_narrow_operand(const ir::Graph& graph, const ir::Node& node) {
  return !node.views().empty() && is_narrow(graph[node.views()[1]->value].type);
}

// The constant's elements, dense in the view's order.
std::vector<float> read_floats(const ir::Graph& graph, const ir::View& view);
ir::ValueId add_floats(ir::Graph& graph, std::string name, DataType type, Dims shape,
                       std::span<const float> elements);
// Whether one of the FP32 numbers is finite, and larger in size than `largest`.
bool has_finite_beyond(std::span<const std::byte> floats, double largest);
// Where other builds would keep a constant in FP32, a refittable one cannot look. So this throws Unsupported
// if one of the FP32 `elements` would overflow `type`.
void require_parameter_fits(std::string_view name, std::span<const std::byte> elements, DataType type);
// A Float32 constant that is never rounded, as scales must not be: many are too small for FP16.
ir::ValueId add_exact_floats(ir::Graph& graph, std::string name, Dims shape, std::span<const float> elements);

}  // namespace tare::passes
