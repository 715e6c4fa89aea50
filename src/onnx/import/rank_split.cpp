#include "onnx/import/rank_split.h"

#include <algorithm>
#include <unordered_map>

#include "base/text.h"
#include "onnx/import/name_uses.h"
#include "onnx/proto/errors.h"

namespace tare::onnx {
namespace {

struct InvalidSide {
  Dim is_taken;
  std::string reason;
};

// "--dim batch=1 or --dim batch=2:4:8", if the condition is one symbol's, and changes once.
std::optional<std::string> flags_that_settle(const ir::Graph& graph, const Dim& condition) {
  const std::vector<AtomPtr> symbols = symbols_in(condition);
  if (symbols.size() != 1 || ir::uses_internal_symbol(graph, condition)) return std::nullopt;
  const ir::Symbol& symbol = graph.symbols[symbols[0]->id];
  const auto outcome = [&](std::int64_t size) {
    return condition.evaluate([&](const Atom&) { return size; });
  };
  constexpr std::size_t kMostRanges = 3;
  std::vector<std::string> flags;
  for (std::int64_t first = symbol.min, last = first; first <= symbol.max && flags.size() < kMostRanges;
       first = ++last) {
    while (last < std::min(symbol.max, first + (1 << 20)) && outcome(last + 1) == outcome(first)) ++last;
    const std::string range = first == last
                                  ? std::to_string(first)
                                  : fmt::format("{}:{}:{}", first, std::clamp(symbol.opt, first, last), last);
    // An axis with no name is called after its input.
    flags.push_back(symbol.name.ends_with(']') ? fmt::format("a --shape that makes {} {}", symbol.name, range)
                                               : "--dim " + for_shell(symbol.name + "=" + range));
  }
  return join(flags, " or ");
}

}  // namespace

JoinedStretch import_both_ways(Emitter& g, KnownValues& known, const RankSplit& split, NodeList nodes,
                               const Names& results, const ImportStretch& import) {
  std::unordered_map<std::string, std::size_t> last_uses;
  for (std::size_t k = 0; k < nodes.size(); ++k)
    for_each_use(*nodes[k], [&](const std::string& name) { last_uses[name] = k; });
  for (const std::string& name : results) last_uses[name] = nodes.size();

  const std::size_t first_node = g.graph().nodes.size();
  for (std::size_t count = 1;; count = std::min(nodes.size(), count + (count + 3) / 4)) {
    JoinedStretch stretch{count};
    for (const Node* node : nodes.first(count)) {
      for (const std::string& name : node->outputs) {
        if (!name.empty() && last_uses[name] >= count) stretch.names.push_back(name);
      }
    }
    const bool is_all = count == nodes.size();
    const auto side = [&](const Dim& is_taken) {
      return [&, is_taken] {
        try {
          std::vector<ValueId> values = import(nodes.first(count), stretch.names);
          g.set_origin(split.node);
          if (!is_all &&
              std::ranges::any_of(values, [&](ValueId id) { return g.as_sequence(id) != nullptr; }))
            throw SidesDiffer{};
          return values;
        } catch (const Error& error) {
          if (error.code() != ErrorCode::InvalidModel) throw;
          throw InvalidSide{is_taken, error.what()};
        }
      };
    };
    try {
      stretch.values =
          choose(g, known, split.condition, side(split.condition), side(1 - split.condition), !is_all);
      return stretch;
    } catch (const InvalidSide& failed) {
      ir::discard_nodes(g.graph(), first_node);
      g.set_origin(split.node);
      g.require(SizeRule::Equal, 1 - failed.is_taken, 1, failed.reason);
      return {};
    } catch (const SidesDiffer& sides) {
      if (is_all)
        throw RankSplit{split.condition,    split.node,         split.is_squeeze, stretch.names[sides.result],
                        sides.rank_if_true, sides.rank_if_false};
    } catch (const RankSplit&) {
      if (is_all) throw;
    }
    ir::discard_nodes(g.graph(), first_node);
  }
}

void refuse_changing_rank(const ir::Graph& graph, const RankSplit& split) {
  const std::string cause = fmt::format(
      "node '{}' gives '{}' rank {} in some runs and rank {} in others, and an output has one rank",
      split.node, split.output.value_or(""), split.rank_if_true, split.rank_if_false);
  if (const auto flags = flags_that_settle(graph, split.condition))
    unsupported("build with {}: {}", *flags, cause);
  if (ir::uses_internal_symbol(graph, split.condition))
    unsupported("export the model with a reshape in place of the squeeze or the condition: {}", cause);
  unsupported("narrow the ranges until {} is either 0 or 1: {}", split.condition.text(), cause);
}

}  // namespace tare::onnx
