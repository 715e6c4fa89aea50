// Fusion evaluates a body at positions that the model never asked for, and skips others. So each check gets a
// node of its own, over just the positions of its operator, before anything is fused.
#include <algorithm>

#include "ir/core/indexing.h"
#include "ir/routines/routine.h"
#include "passes/checks/foresee_check.h"
#include "passes/checks/integer_bounds.h"
#include "passes/editing.h"
#include "passes/passes.h"

namespace tare::passes {
namespace {

using namespace ir;

bool is_proved(const Instr& check, std::span<const IntegerBounds> bounds) {
  const IntegerBounds &value = bounds[check.args[0]], &low = bounds[check.args[1]],
                      &high = bounds[check.args[2]];
  return value.low && value.high && low.high && high.low && always_at_most(*low.high, *value.low) &&
         always_at_most(*value.high, *high.low);
}

// A divisor's check is of whether it is true, as a number.
bool is_proved_divisor(const Body& body, const Instr& check, std::span<const IntegerBounds> bounds) {
  if (check.site->kind != CheckKind::Divisor) return false;
  Ref divisor = check.args[0];
  for (int conversions = 0; conversions < 2; ++conversions) {
    if (body.code[divisor].op != Op::Convert) return false;
    divisor = body.code[divisor].args[0];
  }
  return bounds[divisor].low && bounds[divisor].low->lowest() > 0;
}

Ref as_comparison(BodyBuilder& body, const Instr& check) {
  return body.is_within(check.args[0], check.args[1], check.args[2]);
}

// Makes one of the node's checks, and runs only along the axes that matter to it.
Node check_node(const Graph& graph, const Node& node, Ref check) {
  Node isolated{.primitive = Check{}, .origins = node.origins};
  Dims position(node.axes.size());
  for (int axis = 0; axis < node.axes.size(); ++axis) {
    const Dim& extent = node.axes[axis];
    if (varies_along(node.body, axis, axis + 1)[check]) {
      position[axis] = Dim::variable(static_cast<int>(isolated.axes.size()), extent);
      isolated.axes.push_back(extent);
    } else if (may_be_empty({extent})) {
      isolated.axes.push_back(min(extent, 1));
    }
  }
  BodyBuilder body(graph);
  body.append(node.body, position, [&](const Instr& instr, Ref original) {
    return instr.op == Op::Check && original != check ? std::optional(as_comparison(body, instr))
                                                      : std::nullopt;
  });
  isolated.body = body.finish();
  return isolated;
}

}  // namespace

void isolate_checks(Graph& graph, Foresight foresight, const Logger& logger) {
  if (std::ranges::none_of(graph.nodes, has_checks, &Node::body)) return;
  BoundsFinder finder(graph);
  // Earlier nodes are evaluated without their checks, each of which has had its own turn.
  Graph isolated{graph.symbols, graph.values,      {},          graph.inputs,
                 graph.outputs, graph.size_checks, graph.states};
  for (Node node : graph.nodes) {
    if (has_checks(node.body)) {
      const std::vector<IntegerBounds> bounds = finder.of_body(node.body);
      BodyBuilder body(graph);
      body.append_with_stores(node.body, axis_variables(node.axes), [&](const Instr& instr, Ref ref) {
        if (instr.op != Op::Check) return std::optional<Ref>();
        const Instr& check = node.body.code[ref];
        if (!is_proved(check, bounds) && !is_proved_divisor(node.body, check, bounds)) {
          Node own = check_node(graph, node, ref);
          if (has_checks(own.body) && !foresee_check(isolated, own, foresight, logger)) {
            isolated.nodes.push_back(std::move(own));
            return std::optional(as_comparison(body, instr));
          }
        }
        return std::optional(body.number(DataType::Bool, 1));
      });
      node.body = body.finish();
    }
    isolated.nodes.push_back(std::move(node));
  }
  graph = std::move(isolated);
  remove_dead_code(graph);
}

void merge_checks(Graph& graph) {
  const Uses uses(graph);
  std::vector<int> hosts;  // the Checks since the last node that sets symbols
  for (int place = 0; place < graph.nodes.size(); ++place) {
    Node& guest = graph.nodes[place];
    if (sets_symbols(guest)) hosts.clear();
    if (guest.as<Check>() == nullptr) continue;
    const auto takes_it_in = [&](int number) {
      Node& host = graph.nodes[number];
      if (product(host.axes) != product(guest.axes) ||
          std::ranges::any_of(guest.inputs(), [&](ValueId id) { return uses.writer(id) > number; }))
        return false;
      BodyBuilder body(graph);
      body.append(host.body, axis_variables(host.axes));
      body.append(guest.body, unflatten(dense_offset(host.axes), guest.axes));
      Body both = body.finish();
      if (!is_small_enough(both)) return false;
      host.body = std::move(both);
      inherit_origins(guest, host.origins);
      host.origins = std::exchange(guest, {}).origins;
      return true;
    };
    constexpr std::size_t kMostTried = 8;
    const auto recent = std::span(hosts).last(std::min(hosts.size(), kMostTried));
    if (std::ranges::none_of(recent, takes_it_in)) hosts.push_back(place);
  }
  drop_removed(graph);
}

}  // namespace tare::passes
