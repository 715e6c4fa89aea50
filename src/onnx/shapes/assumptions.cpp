#include "onnx/shapes/assumptions.h"

#include <algorithm>
#include <cctype>
#include <numeric>

#include "base/log.h"
#include "base/text.h"
#include "onnx/import/inputs.h"

namespace tare::onnx {
namespace {

// The inputs and their symbols, with no assumption.
ir::Graph inputs_alone(const Bytes& model, const ImportOptions& options) {
  ir::Graph graph;
  ir::GraphBuilder builder(graph);
  add_inputs(builder, read_model(model).graph, options);
  return graph;
}

// The first input that uses the symbol, and the axis.
std::pair<std::size_t, std::size_t> place_of(const ir::Graph& graph, std::size_t symbol) {
  for (std::size_t input = 0; input < graph.inputs.size(); ++input) {
    const Dims& shape = graph[graph.inputs[input]].shape;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis].any_atom([&](const Atom& atom) { return atom.is_leaf() && atom.id == symbol; }))
        return {input, axis};
    }
  }
  return {graph.inputs.size(), 0};
}

// An earlier symbol of another input with the same range; if there are several, one on the same axis.
std::optional<std::size_t> find_twin(const ir::Graph& graph, std::size_t symbol) {
  const ir::Symbol& own = graph.symbols[symbol];
  const auto [input, axis] = place_of(graph, symbol);
  std::optional<std::size_t> twin;
  for (std::size_t earlier = 0; earlier < symbol; ++earlier) {
    const ir::Symbol& other = graph.symbols[earlier];
    const auto [other_input, other_axis] = place_of(graph, earlier);
    if (other_input == input || other.min != own.min || other.opt != own.opt || other.max != own.max)
      continue;
    if (other_axis == axis) return earlier;
    if (!twin) twin = earlier;
  }
  return twin;
}

std::vector<std::int64_t> prime_factors(std::int64_t number) {
  std::vector<std::int64_t> primes;
  for (std::int64_t prime = 2; prime * prime <= number; ++prime) {
    if (number % prime == 0) primes.push_back(prime);
    while (number % prime == 0) number /= prime;
  }
  if (number > 1) primes.push_back(number);
  return primes;
}

bool is_about_the_model(const Error& error) {
  return error.code() == ErrorCode::Unsupported || error.code() == ErrorCode::InvalidModel;
}

// Relaxes each assumption as far as the model still imports.
void relax(const Bytes& model, ImportOptions& options) {
  const auto try_instead = [&](Assumption& assumption, const Assumption& weaker) {
    const Assumption before = std::exchange(assumption, weaker);
    try {
      import_model(model, options);
      return true;
    } catch (const Error& error) {
      if (!is_about_the_model(error)) throw;
      assumption = before;
      return false;
    }
  };
  // Later ones first, since they may lean on earlier ones.
  for (auto entry = options.assumptions.rbegin(); entry != options.assumptions.rend(); ++entry) {
    if (entry->same_as && !try_instead(*entry, {entry->step})) continue;
    if (entry->step == 1 || try_instead(*entry, {})) continue;
    for (const std::int64_t prime : prime_factors(entry->step)) {
      while (entry->step % prime == 0 && try_instead(*entry, {entry->step / prime})) continue;
    }
  }
}

void warn(const std::vector<ir::Symbol>& symbols, const ImportOptions& options) {
  for (std::size_t number = 0; number < symbols.size(); ++number) {
    const auto [step, same_as] = options.assumptions[number];
    const ir::Symbol& symbol = symbols[number];
    if (same_as) {
      log(options.logger, LogLevel::Warning, "the model needs '{}' to equal '{}', so the engine does too",
          symbol.name, symbols[*same_as].name);
    } else if (step > 1) {
      log(options.logger, LogLevel::Warning,
          "the model's shapes do not agree at every '{}', so the engine takes it from {} to {} in steps of "
          "{}",
          symbol.name, symbol.min, symbol.max, step);
    }
  }
}

bool has_ranges(const ImportOptions& options) {
  const auto varies = [](const auto& entry) { return entry.second.min != entry.second.max; };
  return std::ranges::any_of(options.shapes, varies) || std::ranges::any_of(options.dims, varies);
}

bool has_word(std::string_view text, std::string_view word) {
  // Shapes are written as "s0xs1".
  const auto is_in_word = [&](std::size_t at) {
    return at < text.size() && text[at] != 'x' && std::isalnum(static_cast<unsigned char>(text[at])) != 0;
  };
  for (std::size_t at = text.find(word); at != std::string_view::npos; at = text.find(word, at + 1)) {
    if (!is_in_word(at - 1) && !is_in_word(at + word.size())) return true;
  }
  return false;
}

// Messages call the symbols s0, s1, and so on.
ir::Graph import_or_explain(const Bytes& model, const ImportOptions& options) {
  try {
    return import_model(model, options);
  } catch (const Error& error) {
    const std::string_view message = error.what();
    std::vector<std::string> meanings;
    const ir::Graph inputs = inputs_alone(model, options);
    for (int number = 0; const ir::Symbol& symbol : inputs.symbols) {
      const std::string code = fmt::format("s{}", number++);
      if (has_word(message, code)) meanings.push_back(fmt::format("{} is '{}'", code, symbol.name));
    }
    if (meanings.empty()) throw;
    fail(error.code(),
         "{}. Here {}. If the model takes only multiples of some number, give such multiples as MIN, OPT and "
         "MAX",
         message, join(meanings, ", "));
  }
}

}  // namespace

ir::Graph import_with_assumptions(const Bytes& model, const ImportOptions& options) {
  try {
    return import_model(model, options);
  } catch (const Error& error) {
    if (!is_about_the_model(error) || !has_ranges(options)) throw;
  }
  const ir::Graph inputs = inputs_alone(model, options);
  ImportOptions narrowed = options;
  narrowed.logger = [](LogLevel, std::string_view) {};
  for (const ir::Symbol& symbol : inputs.symbols) {
    narrowed.assumptions.push_back({std::gcd(symbol.opt - symbol.min, symbol.max - symbol.min),
                                    find_twin(inputs, narrowed.assumptions.size())});
  }
  import_or_explain(model, narrowed);
  relax(model, narrowed);
  narrowed.logger = options.logger;
  warn(inputs.symbols, narrowed);
  return import_model(model, narrowed);
}

}  // namespace tare::onnx
