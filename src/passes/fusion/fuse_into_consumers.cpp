#include <algorithm>

#include "ir/core/indexing.h"
#include "passes/editing.h"
#include "passes/layout/axis_maps.h"
#include "passes/passes.h"

namespace tare::passes {
namespace {

using namespace ir;

// In the units of cost_of(). Storing an element and loading it again is worth this much repeated work.
constexpr double kCostOfMemory = 24;
constexpr int kCostOfLoad = 4;

class ConsumerFusion {
 public:
  explicit ConsumerFusion(Graph& graph) : graph_(graph), uses_(graph) {}

  // Backwards, so that a value's readers have already been joined where they can be.
  void run() {
    for (int place = static_cast<int>(graph_.nodes.size()) - 1; place >= 0; --place) {
      const Node& map = graph_.nodes[place];
      if (map.as<Reduce>() != nullptr && move_rows_into_reader(map)) uses_.replace(graph_, place, {});
      if (map.as<Map>() == nullptr || !has_dense_result(map) || uses_.readers(result_of(map)).empty())
        continue;
      if ((is_cheaper_inline(map) && inline_everywhere(map)) || move_into_first_reader(map)) {
        uses_.replace(graph_, place, {});
      }
    }
    drop_removed(graph_);
  }

 private:
  static ValueId result_of(const Node& map) { return map.body.stores[0].target; }

  static bool is_operand(const Node& node, ValueId value) {
    if (node.as<Invoke>() != nullptr) return true;
    const auto views = node.views();
    return std::any_of(views.begin(), views.end(), [&](const View* view) { return view->value == value; });
  }

  // How many elements of `value` the node loads.
  static double count_loads(const Node& node, ValueId value) {
    const int kept = static_cast<int>(node.kept_axes().size());
    double total = 0;
    for (const Body* part : node.bodies()) {
      const Dims axes = node.axes_of(*part);
      const std::vector<bool> in_row = varies_along(*part, kept, static_cast<int>(axes.size()), kept);
      for (std::size_t ref = 0; ref < part->code.size(); ++ref) {
        if (part->code[ref].source != value) continue;
        total +=
            static_cast<double>(product(std::span(axes).first(in_row[ref] ? axes.size() : kept)).typical());
      }
    }
    return total;
  }

  bool is_cheaper_inline(const Node& map) const {
    const ValueId value = result_of(map);
    if (uses_.is_output(value)) return false;
    double evaluations = 0;
    for (const int reader : uses_.readers(value)) {
      if (is_operand(graph_.nodes[reader], value)) return false;
      evaluations += count_loads(graph_.nodes[reader], value);
    }
    const std::int64_t elements = graph_[value].count().typical();
    int cost = 0, large_loads = 0;
    for (const Instr& instr : map.body.code) {
      cost += instr.op == Op::Load ? kCostOfLoad : cost_of(instr.op);
      if (instr.op == Op::Load && 2 * graph_[instr.source].count().typical() > elements) ++large_loads;
    }
    // As a bias for each head and a mask for each sample: their sum would be as large as the scores.
    const auto is_attention = [&](int reader) { return graph_.nodes[reader].as<Attention>() != nullptr; };
    const bool gathers = std::ranges::count(map.body.code, Op::AsIndex, &Instr::op) > 0;
    if (large_loads == 0 && !gathers && cost <= kCostOfMemory &&
        std::ranges::all_of(uses_.readers(value), is_attention))
      return true;
    if (large_loads > 1 && uses_.readers(value).size() > 1) return false;
    return (evaluations / static_cast<double>(elements) - 1) * cost <= kCostOfMemory;
  }

  // `stored_at` is the offset at which the reader also stores the Map's result, if it does.
  std::optional<Node> with_inlined(Node reader, const Node& map, const std::optional<Dim>& stored_at) const {
    if (!can_inline(map, reader)) return std::nullopt;
    for (Body* part : reader.bodies()) {
      BodyBuilder body(graph_);
      body.append_with_stores(*part, axis_variables(reader.axes_of(*part)), [&](const Instr& instr, Ref) {
        if (instr.source != result_of(map)) return std::optional<Ref>();
        const Ref element = inline_element(graph_, body, map, instr.index);
        if (stored_at) body.store(instr.source, *stored_at, element);
        return std::optional(element);
      });
      *part = body.finish();
      if (!is_small_enough(*part)) return std::nullopt;
    }
    inherit_origins(reader, map.origins);
    return reader;
  }

  bool inline_everywhere(const Node& map) {
    std::vector<std::pair<int, Node>> rewritten;
    for (const int reader : uses_.readers(result_of(map))) {
      auto node = with_inlined(graph_.nodes[reader], map, std::nullopt);
      if (!node) return false;
      rewritten.emplace_back(reader, std::move(*node));
    }
    for (auto& [reader, node] : rewritten) uses_.replace(graph_, reader, std::move(node));
    return true;
  }

  // A residual sum that a norm reads, and later nodes too, is computed and stored by the norm.
  bool move_into_first_reader(const Node& map) {
    const ValueId value = result_of(map);
    const int place = *uses_.readers(value).begin();
    const Node& reader = graph_.nodes[place];
    const auto loads_it = [&](const Instr& instr) { return instr.source == value; };
    const std::vector<Instr>& code = reader.body.code;
    if (!reader.is_map_or_reduce() || std::count_if(code.begin(), code.end(), loads_it) != 1) return false;
    const Dim& offset = std::find_if(code.begin(), code.end(), loads_it)->index;
    const auto inverse = InverseOffset::of(reader.axes, offset, graph_[value].count());
    auto node = inverse && inverse->repeats() == 1 ? with_inlined(reader, map, offset) : std::nullopt;
    if (node) uses_.replace(graph_, place, std::move(*node));
    return node.has_value();
  }

  // A Map that rolls, pads or picks whole rows of a norm, as before attention in windows, computes them.
  bool move_rows_into_reader(const Node& reduce) {
    if (reduce.body.stores.size() != 1 || reduce.kept_axes().size() + 1 != reduce.axes.size() ||
        reduce.body.stores[0].offset != dense_offset(reduce.axes) || uses_.readers(result_of(reduce)).empty())
      return false;
    const ValueId value = result_of(reduce);
    const int place = *uses_.readers(value).begin();
    const Node& map = graph_.nodes[place];
    if (!uses_.is_private_to(value, place) || map.as<Map>() == nullptr || map.axes.empty() ||
        map.axes.back() != reduce.axes.back() ||
        std::ranges::count(map.body.code, value, &Instr::source) != 1 ||
        product(map.axes).typical() > 2 * product(reduce.axes).typical())
      return false;
    const Instr& load = *std::ranges::find(map.body.code, value, &Instr::source);
    const int last = static_cast<int>(map.axes.size()) - 1;
    const Dim start = load.index - axis_variables(map.axes).back();
    if (!load.dependencies().empty() || start.uses_variable(last) || !exact_div(start, map.axes.back()))
      return false;
    Node rows = map;
    rows.primitive = Reduce{last};
    auto node = with_inlined(std::move(rows), reduce, std::nullopt);
    if (node) uses_.replace(graph_, place, std::move(*node));
    return node.has_value();
  }

  Graph& graph_;
  Uses uses_;
};

}  // namespace

void fuse_into_consumers(Graph& graph) { ConsumerFusion(graph).run(); }

}  // namespace tare::passes
