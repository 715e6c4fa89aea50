// Two convolutions of one input whose results are added, as in RepVGG, are one with the sum of their weights,
// if one's window holds the other's.
#include "passes/fusion/columns.h"
#include "passes/passes.h"
#include "passes/simplify/added_result.h"

namespace tare::passes {
namespace {

using namespace ir;

// Shared weights would be stored twice.
const Conv* as_joinable(const Graph& graph, const Uses& uses, const Node& node) {
  const auto* conv = node.as<Conv>();
  const auto is_pinned = [&](ValueId value) { return graph[value].is_pinned; };
  return conv != nullptr && graph[conv->weights.value].data && is_static(conv->weights) &&
                 uses.readers(conv->weights.value).size() == 1 && !has_narrow_operand(graph, node) &&
                 compute_type(graph[conv->input.value].type) == DataType::Float32 &&
                 std::ranges::none_of(node.inputs(), is_pinned)
             ? conv
             : nullptr;
}

// The places of the inner one's weights among the outer one's, if those lie densely.
std::optional<View> places_within(const Conv& outer, const Conv& inner) {
  if (outer.input != inner.input || outer.groups != inner.groups || outer.strides != inner.strides)
    return std::nullopt;
  View places{kNoValue, inner.weights.shape, dense_strides(outer.weights.shape)};
  for (std::size_t axis = 0; axis < outer.strides.size(); ++axis) {
    const std::int64_t taps = inner.weights.shape[axis + 1].constant();
    const std::optional<Dim> first = exact_div(outer.pads[axis] - inner.pads[axis], outer.dilations[axis]);
    if (!first || !first->is_constant() || first->constant() < 0 ||
        first->constant() + taps > outer.weights.shape[axis + 1].constant() ||
        (taps > 1 && inner.dilations[axis] != outer.dilations[axis]))
      return std::nullopt;
    places.offset += *first * places.strides[axis + 1];
  }
  return places;
}

std::vector<float> added_weights(const Graph& graph, const Conv& outer, const Conv& inner) {
  std::vector<float> sum = read_floats(graph, outer.weights);
  const std::vector<float> terms = read_floats(graph, inner.weights);
  const View places = *places_within(outer, inner);
  for (std::int64_t term = 0; term < std::ssize(terms); ++term) {
    std::int64_t place = places.offset.constant(), rest = term;
    for (std::size_t axis = places.shape.size(); axis-- > 0; rest /= places.shape[axis].constant())
      place += rest % places.shape[axis].constant() * places.strides[axis].constant();
    sum[place] += terms[term];
  }
  return sum;
}

}  // namespace

void join_parallel_convs(Graph& graph) {
  Uses uses(graph);
  for (int place = 0; place < graph.nodes.size(); ++place) {
    const Conv* later = as_joinable(graph, uses, graph.nodes[place]);
    const auto can_join = [&](const Node& node) {
      const Conv* earlier = as_joinable(graph, uses, node);
      return earlier != nullptr && (places_within(*later, *earlier) || places_within(*earlier, *later));
    };
    const auto added = later != nullptr ? find_added_result(graph, uses, place, can_join) : std::nullopt;
    if (!added) continue;
    const Conv *outer = later, *inner = graph.nodes[added->earlier].as<Conv>();
    if (!places_within(*outer, *inner)) std::swap(outer, inner);
    const std::vector<float> weights = added_weights(graph, *outer, *inner);
    const Value old = graph[outer->weights.value];
    if (added->parameter)
      require_parameter_fits(old.name, std::as_bytes(std::span(weights)), old.type);
    else if (has_finite_beyond(std::as_bytes(std::span(weights)), kFloat16Max))
      continue;
    Conv both = *outer;
    both.weights = graph.view_of(add_floats(graph, old.name, old.type, outer->weights.shape, weights));
    graph.values[both.weights.value].parameter = added->parameter;
    Node node = graph.nodes[place];
    node.primitive = both;
    replace_by_biased_result(graph, node, added->add, both.weights.value, added->bias, added->parameter);
    inherit_origins(node, graph.nodes[added->earlier].origins);
    uses.replace(graph, place, std::move(node));
  }
  remove_dead_code(graph);
}

}  // namespace tare::passes
