#include <algorithm>
#include <map>

#include "ir/eval/repack.h"
#include "passes/fusion/columns.h"
#include "passes/passes.h"

namespace tare::passes {
namespace {

using namespace ir;

// More would keep many layers' results alive at once.
constexpr std::size_t kMostParts = 4;
// A product with constant weights. Floats may add a bias, and narrow weights may have any scaling.
struct Projection {
  int place = 0;
  View weights;  // (columns, depth)
};

std::optional<Projection> as_projection(const Graph& graph, int place) {
  const Node& node = graph.nodes[place];
  const auto* matmul = node.as<Matmul>();
  auto weights = matmul != nullptr ? constant_columns(graph, *matmul) : std::nullopt;
  if (!weights || node.body.stores.size() != 1) return std::nullopt;
  // Each part must start on a 16-byte boundary for its readers' vector loads.
  const ValueId result = node.body.stores[0].target;
  if (graph.is_output(result) || graph[result].count() != product(node.axes) ||
      !exact_div(node.axes[1], is_narrow(graph[result].type) ? 16 : 8))
    return std::nullopt;
  if (graph[weights->value].blocks != nullptr) weights = graph.view_of(weights->value);
  const std::vector<Instr>& code = node.body.code;
  const bool only_adds = code[0].op == Op::Result && code[0].type == DataType::Float32 &&
                         (code.size() == 1 || (code.size() == 3 && code[2].op == Op::Add &&
                                               column_constants(graph, node, code[1])));
  return only_adds || has_narrow_operand(graph, node) ? std::optional(Projection{place, *weights})
                                                      : std::nullopt;
}

ValueId result_of(const Graph& graph, const Projection& part) {
  return graph.nodes[part.place].body.stores[0].target;
}

// Writes one epilogue for parts whose own differ only in their constants.
class EpilogueJoiner {
 public:
  EpilogueJoiner(Graph& graph, const std::vector<Projection>& parts, const Dims& axes)
      : graph_(graph), parts_(parts), axes_(axes) {}

  std::optional<Body> join(ValueId result, const Dim& offset) {
    std::vector<Ref> stored;
    stored.reserve(parts_.size());
    for (std::size_t k = 0; k < parts_.size(); ++k) stored.push_back(node(k).body.stores[0].value);
    const auto value = join(stored);
    if (!value) return std::nullopt;
    body_.store(result, offset, *value);
    return body_.finish();
  }

 private:
  // Stand for the operand of an addition or a multiplication that a part lacks.
  static constexpr Ref kZero = -1, kOne = -2;

  const Node& node(std::size_t k) const { return graph_.nodes[parts_[k].place]; }

  std::optional<std::vector<float>> constants_of(std::size_t k, Ref ref) const {
    if (ref < 0) return std::vector(node(k).axes[1].constant(), ref == kOne ? 1.0F : 0.0F);
    return column_constants(graph_, node(k), node(k).body.code[ref]);
  }

  std::optional<Ref> join_constants(const std::vector<Ref>& refs) {
    std::vector<float> all;
    std::optional<int> parameter;
    for (std::size_t k = 0; k < refs.size(); ++k) {
      const auto own = constants_of(k, refs[k]);
      if (!own) return std::nullopt;
      all.insert(all.end(), own->begin(), own->end());
      if (refs[k] >= 0 && loads_parameter(graph_, node(k).body.code[refs[k]]))
        parameter = graph_[node(k).body.code[refs[k]].source].parameter;
    }
    if (!parameter && std::ranges::count(all, all[0]) == std::ssize(all))
      return body_.number(DataType::Float32, all[0]);
    const std::string name = graph_[parts_[0].weights.value].name + " bias";
    const ValueId joined = has_narrow_operand(graph_, node(0))
                               ? add_exact_floats(graph_, name, {axes_[1]}, all)
                               : add_floats(graph_, name, DataType::Float32, {axes_[1]}, all);
    graph_.values[joined].parameter = parameter;
    return body_.load_flat(joined, axis_variables(axes_)[1]);
  }

  // Where some part combines its value with a constant.
  std::optional<Ref> join_with_constant(Op op, const std::vector<Ref>& refs) {
    std::vector<Ref> first = refs, second(refs.size(), op == Op::Mul ? kOne : kZero);
    for (std::size_t k = 0; k < refs.size(); ++k) {
      const Instr& instr = node(k).body.code[refs[k]];
      if (instr.op == op && constants_of(k, instr.args[1]))
        first[k] = instr.args[0], second[k] = instr.args[1];
    }
    const auto value = first == refs ? std::nullopt : join(first);
    return value ? std::optional(body_.apply(op, *value, *join_constants(second))) : std::nullopt;
  }

  std::optional<Ref> join_alike(const std::vector<Ref>& refs) {
    Instr instr = node(0).body.code[refs[0]];
    if (instr.index.uses_variable(1) || instr.op == Op::AsIndex) return std::nullopt;
    std::array<std::vector<Ref>, 3> operands;
    for (std::size_t k = 0; k < refs.size(); ++k) {
      Instr own = node(k).body.code[refs[k]];
      for (int i = 0; i < 3; ++i) operands[i].push_back(std::exchange(own.args[i], instr.args[i]));
      if (own != instr) return std::nullopt;
    }
    // Rounding a code again changes nothing, so a part can keep step with those that round more often.
    for (std::size_t k = 0; instr.quantizes() && k < refs.size(); ++k) {
      for (std::size_t other = 0; other < refs.size(); ++other) {
        if (count_roundings(k, refs[k]) < count_roundings(other, refs[other])) operands[0][k] = refs[k];
      }
    }
    for (int i = 0; i < arity(instr.op); ++i) {
      const auto operand = join(operands[i]);
      if (!operand) return std::nullopt;
      instr.args[i] = *operand;
    }
    return body_.replay(instr);
  }

  int count_roundings(std::size_t k, Ref ref) const {
    const Instr& instr = node(k).body.code[ref];
    return arity(instr.op) == 0 ? 0 : instr.quantizes() + count_roundings(k, instr.args[0]);
  }

  std::optional<Ref> join(const std::vector<Ref>& refs) {
    if (const auto known = joined_.find(refs); known != joined_.end()) return known->second;
    std::optional<Ref> value = join_constants(refs);
    for (const Op op : {Op::Sub, Op::Add, Op::Mul}) {
      if (!value) value = join_with_constant(op, refs);
    }
    if (!value) value = join_alike(refs);
    return joined_[refs] = value;
  }

  Graph& graph_;
  const std::vector<Projection>& parts_;
  const Dims& axes_;
  BodyBuilder body_{graph_};
  std::map<std::vector<Ref>, std::optional<Ref>> joined_;
};

Dims joined_axes(const Graph& graph, const std::vector<Projection>& parts) {
  Dims axes{graph.nodes[parts[0].place].axes[0], 0};
  for (const Projection& part : parts) axes[1] += part.weights.shape[0];
  return axes;
}

bool can_join(Graph& graph, std::vector<Projection> parts, const Projection& next) {
  const auto form = [&](const Projection& part) {
    const Value& weights = graph[part.weights.value];
    const Node& node = graph.nodes[part.place];
    const Dims order = has_dense_result(node) ? Dims() : Dims{node.axes[1], node.body.stores[0].offset};
    return std::tuple(node.as<Matmul>()->a, order, graph[result_of(graph, part)].type, weights.type,
                      weights.blocks != nullptr ? weights.blocks->block : 0,
                      weights.blocks != nullptr && weights.blocks->zeros.empty());
  };
  if (parts.size() == kMostParts || form(parts[0]) != form(next)) return false;
  parts.push_back(next);
  const Dims axes = joined_axes(graph, parts);
  return EpilogueJoiner(graph, parts, axes).join(kNoValue, 0).has_value();
}

ValueId join_columns(Graph& graph, const std::vector<Projection>& parts, const Dim& columns) {
  Value joined = graph[parts[0].weights.value];
  std::vector<std::byte> weights;
  weights.reserve((columns * parts[0].weights.shape[1]).constant() * size_of(joined.type));
  BlockScales blocks;
  for (const Projection& part : parts) {
    const Bytes bytes = repack(graph, part.weights, joined.type);
    weights.insert(weights.end(), bytes.data(), bytes.data() + bytes.size());
    bytes.release_pages();
    if (!joined.parameter) joined.parameter = graph[part.weights.value].parameter;
    if (const auto& own = graph[part.weights.value].blocks) {
      blocks.block = own->block;
      blocks.scales.insert(blocks.scales.end(), own->scales.begin(), own->scales.end());
      blocks.zeros.insert(blocks.zeros.end(), own->zeros.begin(), own->zeros.end());
    }
  }
  joined.shape = {columns, parts[0].weights.shape[1]};
  joined.data = Bytes(std::move(weights));
  if (joined.blocks != nullptr) joined.blocks = std::make_shared<BlockScales>(std::move(blocks));
  return graph.add_value(std::move(joined));
}

using Group = std::vector<Projection>;

bool have_same_weights(const Group& a, const Group& b) {
  return std::ranges::equal(a, b, {}, &Projection::weights, &Projection::weights);
}

// Returns the wide Matmul, and turns each part into a view of its result. Dense results lie side by side.
// Those that share another order, such as head by head, keep it and lie one after another.
Node merge(Graph& graph, const Group& parts, ValueId weights) {
  const Node first = graph.nodes[parts[0].place];
  const View a = first.as<Matmul>()->a;
  const Value first_result = graph[result_of(graph, parts[0])];
  const Dims axes = joined_axes(graph, parts), at = axis_variables(axes);
  const View b{weights, {a.shape[1], axes[1]}, {1, parts[0].weights.shape[1]}};
  const bool is_dense = has_dense_result(first);
  const Dim count = product(first.axes),
            offset = is_dense ? dense_offset(axes)
                              : floor_div(at[1], first.axes[1]) * count +
                                    at_position(first.body.stores[0].offset,
                                                Dims{at[0], floor_mod(at[1], first.axes[1])});
  const ValueId result = graph.add_value(
      {first_result.name, first_result.type, is_dense ? axes : Dims{std::ssize(parts), count}});
  Node wide{Matmul{a, b}, axes, *EpilogueJoiner(graph, parts, axes).join(result, offset)};
  Dim end = axes[1];
  for (auto part = parts.rbegin(); part != parts.rend(); ++part) {
    Node& node = graph.nodes[part->place];
    inherit_origins(wide, node.origins);
    end = end - node.axes[1];
    const View own =
        is_dense ? View{result, node.axes, {axes[1], 1}, end} : View{result, {count}, {1}, end * axes[0]};
    node = copy_node(graph, own, result_of(graph, *part));
  }
  return wide;
}

std::vector<Group> find_groups(Graph& graph) {
  std::map<ValueId, std::vector<Group>> groups_by_input;
  for (int place = 0; place < graph.nodes.size(); ++place) {
    auto part = as_projection(graph, place);
    if (!part || graph[part->weights.value].is_pinned) continue;
    auto& groups = groups_by_input[graph.nodes[place].as<Matmul>()->a.value];
    const auto recent = std::span(groups).last(std::min(groups.size(), kMostParts));
    const auto group =
        std::ranges::find_if(recent, [&](const Group& parts) { return can_join(graph, parts, *part); });
    (group != recent.end() ? *group : groups.emplace_back()).push_back(std::move(*part));
  }
  std::vector<Group> all;
  for (auto& [input, groups] : groups_by_input) std::ranges::move(groups, std::back_inserter(all));
  std::erase_if(all, [](const Group& parts) { return parts.size() == 1; });
  return all;
}

}  // namespace

void merge_matmuls(Graph& graph) {
  const Uses uses(graph);
  std::map<ValueId, std::vector<Group>> groups_by_weights;
  for (Group& parts : find_groups(graph))
    groups_by_weights[parts[0].weights.value].push_back(std::move(parts));
  std::map<int, Node> wide_nodes;
  for (const auto& [first_weights, groups] : groups_by_weights) {
    // Layers that share weights, as ALBERT's do, must all join them alike, or those would be stored twice.
    const Group& model = groups[0];
    const auto is_alike = [&](const Group& parts) { return have_same_weights(parts, model); };
    const auto has_no_other_reader = [&](const Projection& part) {
      const auto is_same = [&](const Projection& other) { return other.weights.value == part.weights.value; };
      return uses.readers(part.weights.value).size() == groups.size() * std::ranges::count_if(model, is_same);
    };
    if (!std::ranges::all_of(groups, is_alike) || !std::ranges::all_of(model, has_no_other_reader)) continue;
    const ValueId weights = join_columns(graph, model, joined_axes(graph, model)[1]);
    for (const Group& parts : groups) wide_nodes[parts[0].place] = merge(graph, parts, weights);
  }
  int place = 0;
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (auto wide = wide_nodes.extract(place++)) graph.nodes.push_back(std::move(wide.mapped()));
    graph.nodes.push_back(std::move(node));
  }
  inline_views(graph);
}

}  // namespace tare::passes
