#include "onnx/shapes/assumptions.h"

#include <algorithm>
#include <numeric>

#include "base/log.h"
#include "ir/eval/evaluate.h"
#include "ir/routines/host_sizes.h"

namespace tare::onnx {
namespace {

bool involves(const ir::SizeCheck& check, std::size_t symbol) {
  const int id = static_cast<int>(symbol);
  return check.size.uses_symbol(id) || check.limit.uses_symbol(id);
}

Shape usual_sizes(const ir::Graph& graph) {
  Shape sizes;
  for (const ir::Symbol& symbol : graph.symbols) sizes.push_back(symbol.opt);
  return sizes;
}

// An earlier symbol with the same range, which a check holds equal to this one.
std::optional<std::size_t> find_twin(const ir::Graph& graph, std::size_t symbol) {
  const ir::Symbol& own = graph.symbols[symbol];
  for (const ir::SizeCheck& check : graph.size_checks) {
    const Atom *a = check.size.as_atom(), *b = check.limit.as_atom();
    if (check.rule != SizeRule::Equal || a == nullptr || b == nullptr || !a->is_leaf() || !b->is_leaf() ||
        std::max(a->id, b->id) != symbol)
      continue;
    const ir::Symbol& other = graph.symbols[std::min(a->id, b->id)];
    if (other.min == own.min && other.opt == own.opt && other.max == own.max) return std::min(a->id, b->id);
  }
  return std::nullopt;
}

// The step between the symbol's values that pass the checks, if MIN, OPT and MAX lie on it. It is found from
// the first few hundred values, each beside many values of the other symbols.
std::int64_t find_step(const ir::Graph& graph, std::size_t symbol) {
  constexpr std::int64_t kMostValues = 512, kMostOthers = 64;
  const ir::Symbol& own = graph.symbols[symbol];
  std::vector<ir::SizeCheck> checks = graph.size_checks;
  std::erase_if(checks, [&](const ir::SizeCheck& check) { return !involves(check, symbol); });
  std::int64_t step = std::gcd(own.opt - own.min, own.max - own.min);
  for (std::int64_t offset = 1; offset <= std::min(kMostValues, own.max - own.min) && step > 1; ++offset) {
    // The others at OPT, at MAX, as far from MIN as this one, and then just above MIN.
    for (std::int64_t other = -3; other < kMostOthers && offset % step != 0; ++other) {
      Shape sizes;
      for (const ir::Symbol& each : graph.symbols)
        sizes.push_back(other == -3   ? each.opt
                        : other == -2 ? each.max
                                      : std::min(each.min + (other < 0 ? offset : other), each.max));
      sizes[symbol] = own.min + offset;
      if (std::ranges::all_of(checks, [&](const auto& check) { return passes(check, sizes); }))
        step = std::gcd(step, offset);
    }
  }
  return step;
}

// Whether each check is of one symbol, or the product of several: a tie such as total = past + new has few
// solutions, which the samples may miss, and no step.
bool has_only_remainders(const ir::Graph& graph, std::size_t symbol) {
  return std::ranges::all_of(graph.size_checks, [&](const ir::SizeCheck& check) {
    const auto ids = [](const Dim& size) {
      std::vector<int> numbers;
      for (const AtomPtr& one : symbols_in(size)) numbers.push_back(one->id);
      return numbers;
    };
    return !involves(check, symbol) || ids(check.size) == ids(check.limit) || check.limit.is_constant();
  });
}

// Returns whether it found any.
bool add_assumptions(const ir::Graph& graph, bool as_steps, ImportOptions& options) {
  bool has_found = false;
  std::vector<std::size_t> places;  // of each symbol in the assumptions
  for (std::size_t place = 0;
       places.size() < graph.symbols.size() && graph.symbols[places.size()].is_from_inputs(); ++place) {
    if (place == options.assumptions.size()) options.assumptions.emplace_back();
    if (!options.assumptions[place].same_as) places.push_back(place);
  }
  for (std::size_t number = 0; number < places.size(); ++number) {
    const ir::Symbol& symbol = graph.symbols[number];
    Assumption& assumption = options.assumptions[places[number]];
    if (const auto twin = as_steps ? std::nullopt : find_twin(graph, number)) {
      assumption.same_as = places[*twin];
      log(options.logger, LogLevel::Info, "the model needs '{}' to equal '{}', so the engine does too",
          symbol.name, graph.symbols[*twin].name);
    } else if (const auto step =
                   as_steps && has_only_remainders(graph, number) ? find_step(graph, number) : 1;
               step > 1) {
      assumption.step = step;
      log(options.logger, LogLevel::Info,
          "the model takes '{}' only in steps of {}, so the engine does too, from {} to {}", symbol.name,
          assumption.step, symbol.min, symbol.max);
    } else {
      continue;
    }
    has_found = true;
  }
  return has_found;
}

void warn_of_usual_sizes(const ir::Graph& graph, const Logger& logger) {
  const Shape sizes = usual_sizes(graph);
  const auto failed =
      std::ranges::find_if(graph.size_checks, [&](const auto& check) { return !passes(check, sizes); });
  if (failed == graph.size_checks.end()) return;
  log(logger, LogLevel::Warning,
      "give OPT sizes that the model takes, since kernels are chosen for them. There, {}",
      broken_rule_text(failed->rule, ir::evaluate_size(failed->size, sizes),
                       ir::evaluate_size(failed->limit, sizes), failed->node, failed->reason));
}

}  // namespace

ir::Graph import_with_assumptions(const Bytes& model, const ImportOptions& options) {
  ir::Graph graph = import_model(model, options);
  ImportOptions narrowed = options;
  for (const bool as_steps : {false, true}) {
    if (!graph.size_checks.empty() && add_assumptions(graph, as_steps, narrowed))
      graph = import_model(model, narrowed);
  }
  warn_of_usual_sizes(graph, options.logger);
  return graph;
}

}  // namespace tare::onnx
