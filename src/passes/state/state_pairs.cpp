#include "passes/state/state_pairs.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace tare::passes {
namespace {

std::vector<std::string> names_of(const ir::Graph& graph, const std::vector<ir::ValueId>& values) {
  std::vector<std::string> names;
  names.reserve(values.size());
  for (const ir::ValueId id : values) names.push_back(graph[id].name);
  return names;
}

// What the pattern's * stands for in the name, if it matches.
std::optional<std::string> match(std::string_view pattern, std::string_view name) {
  const std::size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == name ? std::optional("") : std::nullopt;
  const std::string_view head = pattern.substr(0, star), tail = pattern.substr(star + 1);
  if (name.size() < head.size() + tail.size() || !name.starts_with(head) || !name.ends_with(tail))
    return std::nullopt;
  return std::string(name.substr(head.size(), name.size() - head.size() - tail.size()));
}

void add_pairs(std::vector<StatePair>& pairs, const ir::Graph& graph, const std::string& from,
               const std::string& to) {
  const std::vector<std::string> inputs = names_of(graph, graph.inputs),
                                 outputs = names_of(graph, graph.outputs);
  const auto stars = std::ranges::count(from, '*');
  if (stars > 1 || stars != std::ranges::count(to, '*'))
    fail(ErrorCode::InvalidArgument, "write one * on each side, or none, as 'past_key_values.*=present.*'");
  const std::size_t earlier = pairs.size();
  for (std::size_t input = 0; input < inputs.size(); ++input) {
    const std::optional<std::string> part = match(from, inputs[input]);
    if (!part) continue;
    const std::string name = stars > 0 ? std::string(to).replace(to.find('*'), 1, *part) : to;
    const std::size_t output = std::ranges::find(outputs, name) - outputs.begin();
    if (output == outputs.size()) {
      fail(ErrorCode::InvalidArgument, "the model has no output '{}' for its input '{}'; {}", name,
           inputs[input], suggest(name, outputs));
    }
    for (const StatePair& pair : pairs) {
      if (pair.input == input || pair.output == output)
        fail(ErrorCode::InvalidArgument, "'{}' is in another state already; name it once",
             pair.input == input ? inputs[input] : name);
    }
    pairs.push_back({input, output});
  }
  if (pairs.size() == earlier)
    fail(ErrorCode::InvalidArgument, "no input of the model matches '{}'; {}", from, suggest(from, inputs));
}

}  // namespace

std::vector<StatePair> match_states(const ir::Graph& graph,
                                    const std::map<std::string, std::string>& patterns) {
  std::vector<StatePair> pairs;
  for (const auto& pattern : patterns) {
    with_context(fmt::format("the state '{}={}'", pattern.first, pattern.second),
                 [&] { add_pairs(pairs, graph, pattern.first, pattern.second); });
  }
  std::ranges::sort(pairs, {}, &StatePair::input);
  return pairs;
}

}  // namespace tare::passes
