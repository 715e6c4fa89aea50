#include "passes/editing.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/float16.h"
#include "ir/core/indexing.h"
#include "ir/eval/repack.h"

namespace tare::passes {

using namespace ir;

bool is_small_enough(const Body& body) {
  std::size_t loads = 0;
  for (const Instr& instr : body.code) {
    if (instr.index.weight() > kHeaviestIndex) return false;
    loads += instr.op == Op::Load ? 1 : 0;
  }
  return body.code.size() <= kMostInstructions && loads <= kMostLoads && body.stores.size() <= kMostStores;
}

Uses::Uses(const Graph& graph) : is_output_(graph.values.size()) {
  writers_.resize(graph.values.size(), -1);
  readers_.resize(graph.values.size());
  for (const ValueId output : graph.outputs) is_output_[output] = true;
  for (int place = 0; place < graph.nodes.size(); ++place) record(graph, place);
}

void Uses::record(const Graph& graph, int place) {
  for (const ValueId input : graph.nodes[place].inputs()) readers_[input].insert(place);
  for (const ValueId output : graph.nodes[place].outputs()) writers_[output] = place;
}

void Uses::replace(Graph& graph, int place, Node node) {
  writers_.resize(graph.values.size(), -1);
  readers_.resize(graph.values.size());
  is_output_.resize(graph.values.size());
  for (const ValueId input : graph.nodes[place].inputs()) readers_[input].erase(place);
  for (const ValueId output : graph.nodes[place].outputs()) {
    if (writers_[output] == place) writers_[output] = -1;
  }
  graph.nodes[place] = std::move(node);
  record(graph, place);
}

void drop_removed(Graph& graph) { std::erase_if(graph.nodes, is_removed); }

bool has_dense_result(const Node& node) {
  return node.body.stores.size() == 1 && node.body.stores[0].offset == dense_offset(node.kept_axes());
}

const Instr* copied_load(const Node& node) {
  const std::vector<Instr>& code = node.body.code;
  const bool is_copy =
      node.as<Map>() != nullptr && code.size() == 1 && code[0].op == Op::Load && has_dense_result(node);
  return is_copy ? code.data() : nullptr;
}

Ref as_loaded(const Graph& graph, BodyBuilder& body, const Store& store, Ref value) {
  const DataType type = graph[store.target].type;
  return is_float(type) && !is_narrow(type) ? value : body.narrow(value, type);
}

bool can_inline(const Node& map, const Node& reader) {
  return std::ranges::all_of(map.axes, [&](const Dim& extent) {
    return !may_be_empty({extent}) || exact_div(product(reader.axes), extent);
  });
}

Ref inline_element(const Graph& graph, BodyBuilder& body, const Node& map, const Dim& offset) {
  const Store& store = map.body.stores.front();
  return as_loaded(graph, body, store, body.append(map.body, unflatten(offset, map.axes))[store.value]);
}

Node copy_node(const Graph& graph, const View& source, ValueId target) {
  BodyBuilder body(graph);
  const Ref element = body.load_flat(source.value, source.offset_at(axis_variables(source.shape)));
  body.store(target, dense_offset(source.shape), element);
  return {Map{}, source.shape, body.finish()};
}

std::optional<View> as_view(ValueId value, const Dims& shape, const Dim& offset) {
  const auto affine = as_affine(offset, shape.size());
  if (!affine) return std::nullopt;
  return View{value, shape, affine->strides, affine->offset};
}

void inherit_origins(Node& node, const std::vector<std::string>& earlier) {
  constexpr std::size_t kMostOrigins = 256;  // or a long chain of reshapes takes quadratic time
  std::vector<std::string> origins = earlier;
  for (std::string& origin : node.origins) {
    if (std::find(earlier.begin(), earlier.end(), origin) == earlier.end())
      origins.push_back(std::move(origin));
  }
  if (origins.size() > kMostOrigins) origins.erase(origins.begin(), origins.end() - kMostOrigins);
  node.origins = std::move(origins);
}

std::vector<float> read_floats(const Graph& graph, const View& view) {
  const Bytes bytes = repack(graph, view, DataType::Float32);
  std::vector<float> elements(bytes.size() / sizeof(float));
  std::memcpy(elements.data(), bytes.data(), bytes.size());
  bytes.release_pages();
  return elements;
}

ValueId add_floats(Graph& graph, std::string name, DataType type, Dims shape,
                   std::span<const float> elements) {
  const ValueId id = graph.add_value(
      {std::move(name), DataType::Float32, std::move(shape), Bytes::copy_of(as_bytes(elements))});
  graph.values[id].data = repack(graph, graph.view_of(id), type);
  graph.values[id].type = type;
  return id;
}

bool has_finite_beyond(std::span<const std::byte> floats, double largest) {
  bool is_beyond = false;
  for (std::size_t at = 0; at < floats.size(); at += sizeof(float)) {
    float element = 0;
    std::memcpy(&element, &floats[at], sizeof element);
    is_beyond |= std::fabs(element) > largest && std::isfinite(element);
  }
  return is_beyond;
}

void require_parameter_fits(std::string_view name, std::span<const std::byte> elements, DataType type) {
  if (type != DataType::Float16 || !has_finite_beyond(elements, kFloat16Max)) return;
  fail(
      ErrorCode::Unsupported,
      "the weights '{}' go beyond FP16, in which the engine stores them; build it with --keep-fp32 for their "
      "node, or with --precision bf16",
      name);
}

ValueId add_exact_floats(Graph& graph, std::string name, Dims shape, std::span<const float> elements) {
  const ValueId id = add_floats(graph, std::move(name), DataType::Float32, std::move(shape), elements);
  graph.values[id].is_pinned = true;
  return id;
}

}  // namespace tare::passes
