#include "ir/eval/evaluate.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/core/regions.h"
#include "ir/eval/evaluate_body.h"
#include "ir/routines/host_sizes.h"

namespace tare::ir {
namespace {

std::int64_t fix(const Dim& dim, std::span<const std::int64_t> symbols) {
  return dim.evaluate([&](const Atom& leaf) {
    ensure(leaf.kind == Atom::Kind::Symbol && leaf.id < symbols.size(), "every symbol has a value");
    return symbols[leaf.id];
  });
}

Shape fix(const Dims& dims, std::span<const std::int64_t> symbols) {
  Shape sizes;
  for (const Dim& dim : dims) sizes.push_back(fix(dim, symbols));
  return sizes;
}

std::int64_t count_of(std::span<const std::int64_t> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), std::int64_t{1}, std::multiplies<>());
}

Shape position_of(std::int64_t flat, std::span<const std::int64_t> sizes) {
  Shape position(sizes.size());
  for (std::size_t axis = sizes.size(); axis-- > 0; flat /= sizes[axis]) position[axis] = flat % sizes[axis];
  return position;
}

// A view, with its value's elements decoded.
struct Operand {
  Shape shape, strides;
  std::int64_t offset = 0;
  std::vector<Scalar> elements;

  // Axes beyond `position` are at 0.
  std::int64_t start(std::span<const std::int64_t> position) const {
    return std::inner_product(position.begin(), position.end(), strides.begin(), offset);
  }
  Scalar at(std::int64_t matrix, std::int64_t row, std::int64_t column) const {
    return elements.at(matrix + row * strides[strides.size() - 2] + column * strides.back());
  }
};

// A Scalar uses one member and leaves the other 0, so this serves floats and integers alike.
void multiply_add(Scalar& sum, Scalar a, Scalar b) {
  sum.real += a.real * b.real;
  sum.integer = static_cast<std::int64_t>(sum.integer + static_cast<std::uint64_t>(a.integer) * b.integer);
}

using Targets = std::map<ValueId, std::vector<std::byte>>;

class NodeEvaluator {
 public:
  NodeEvaluator(const Graph& graph, const Node& node, const std::function<Bytes(ValueId)>& contents,
                std::span<const std::int64_t> symbols)
      : graph_(graph), node_(node), symbols_(symbols), axes_(fix(node.axes, symbols)) {
    for (const ValueId input : node.inputs()) inputs_[input] = contents(input);
    for (const View* view : node.views()) operands_.push_back(decode(*view));
  }

  // Fills this node's part of each target.
  void run(Targets& targets) {
    for (const ValueId output : node_.outputs())
      targets[output].resize(fix(graph_[output].bytes(), symbols_));
    BodyEvaluator body(graph_, node_.body, axes_, inputs_, symbols_);
    const std::int64_t total = count_of(axes_), step = run_length();
    for (std::int64_t first = 0; first < total; first += step) {
      body.run(first, std::min(step, total - first), result_row(first));
      for (const Store& store : node_.body.stores) write(body, store, targets[store.target]);
    }
  }

 private:
  Operand decode(const View& view) const {
    Operand operand{fix(view.shape, symbols_), fix(view.strides, symbols_), fix(view.offset, symbols_)};
    const Value& value = graph_[view.value];
    const DataType summed = compute_type(graph_[node_.views().front()->value].type);
    const Bytes& data = inputs_.at(view.value);
    for (std::size_t i = 0; i < data.size() / size_of(value.type); ++i) {
      Scalar& element = operand.elements.emplace_back(convert(
          read_scalar(data.data() + i * size_of(value.type), value.type), compute_type(value.type), summed));
      if (value.blocks == nullptr) continue;
      const auto& [block, scales, zeros] = *value.blocks;
      element.real = (element.real - (zeros.empty() ? 0 : zeros[i / block])) * scales[i / block];
    }
    return operand;
  }

  std::int64_t run_length() const {
    if (const auto* reduce = node_.as<Reduce>()) return count_of(std::span(axes_).subspan(reduce->kept));
    return node_.views().empty() ? 1024 : axes_.back();
  }

  void write(const BodyEvaluator& body, const Store& store, std::vector<std::byte>& output) const {
    const DataType type = graph_[store.target].type;
    const auto offsets = body.indices(store.offset);
    for (std::size_t i = 0; i < offsets.size(); ++i) {
      ensure(offsets[i] >= 0 && offsets[i] * size_of(type) < output.size(), "a store is in bounds");
      write_scalar(&output[offsets[i] * size_of(type)], type, body.values(store.value)[i]);
    }
  }

  // The primitive's results along the last axis, from flat position `first`.
  std::vector<Scalar> result_row(std::int64_t first) const {
    if (operands_.empty()) return {};
    const Shape position = position_of(first, axes_);
    if (const auto* conv = node_.as<Conv>()) return rounded(convolve(*conv, position));
    if (const auto* attention = node_.as<Attention>()) return rounded(attend(*attention, position, first));
    return rounded(multiply(position, false));
  }

  std::vector<Scalar> rounded(std::vector<Scalar> row) const {
    const DataType type = compute_type(graph_[node_.views().front()->value].type);
    for (Scalar& element : row) element = narrow(element, type);
    return row;
  }

  std::vector<Scalar> multiply(const Shape& position, bool second_is_transposed) const {
    const Operand &a = operands_[0], &b = operands_[1];
    const auto batch = std::span(position).first(position.size() - 2);
    const std::int64_t left = a.start(batch), right = b.start(batch), row = position[batch.size()];
    std::vector<Scalar> sums(b.shape[batch.size() + (second_is_transposed ? 0 : 1)]);
    for (std::int64_t n = 0; n < sums.size(); ++n) {
      for (std::int64_t k = 0; k < a.shape.back(); ++k) {
        multiply_add(sums[n], a.at(left, row, k),
                     second_is_transposed ? b.at(right, n, k) : b.at(right, k, n));
      }
    }
    return sums;
  }

  std::vector<Scalar> convolve(const Conv& conv, const Shape& position) const {
    const Operand &image = operands_[0], &filter = operands_[1];
    const auto window = std::span(filter.shape).subspan(1, conv.strides.size());
    const Shape pads = fix(conv.pads, symbols_);
    const std::int64_t depth = filter.shape.back(), group_outputs = axes_.back() / conv.groups;
    std::vector<Scalar> sums(axes_.back());
    for (std::int64_t tap = 0; tap < count_of(window); ++tap) {
      Shape pixel{position[0]}, weight = position_of(tap, window);
      bool inside = true;
      for (std::size_t i = 0; i < window.size(); ++i) {
        pixel.push_back(position[i + 1] * conv.strides[i] + weight[i] * conv.dilations[i] - pads[i]);
        inside = inside && pixel.back() >= 0 && pixel.back() < image.shape[i + 1];
      }
      if (!inside) continue;
      weight.insert(weight.begin(), 0);
      const std::int64_t x = image.start(pixel), w = filter.start(weight);
      for (std::int64_t out = 0; out < axes_.back(); ++out) {
        for (std::int64_t c = 0; c < depth; ++c) {
          multiply_add(sums[out],
                       image.elements.at(x + (out / group_outputs * depth + c) * image.strides.back()),
                       filter.elements.at(w + out * filter.strides.front() + c * filter.strides.back()));
        }
      }
    }
    return sums;
  }

  std::vector<Scalar> attend(const Attention& attention, const Shape& position, std::int64_t first) const {
    const std::vector<Scalar> products = rounded(multiply(position, true));
    Shape score_axes = axes_;
    const std::int64_t keys = score_axes.back() = static_cast<std::int64_t>(products.size());
    BodyEvaluator score(graph_, attention.score, score_axes, inputs_, symbols_);
    score.run(first / axes_.back() * keys, keys, products);
    const std::vector<Scalar>& scores = score.values(attention.score.stores.front().value);

    double peak = -std::numeric_limits<double>::infinity(), total = 0;
    for (const Scalar element : scores) peak = std::max(peak, element.real);
    const Operand& v = operands_[2];
    const std::int64_t matrix = v.start(std::span(position).first(position.size() - 2));
    std::vector<Scalar> sums(axes_.back());
    std::vector<Scalar> weights;
    for (const Scalar element : scores)
      total += weights.emplace_back(Scalar{std::exp(element.real - peak)}).real;
    for (Scalar& weight : weights) weight.real /= total;
    if (!attention.weight.code.empty()) {
      BodyEvaluator quantizer(graph_, attention.weight, {keys}, inputs_, symbols_);
      quantizer.run(0, keys, rounded(weights));
      weights = quantizer.values(attention.weight.stores.front().value);
    }
    for (std::int64_t key = 0; key < keys; ++key) {
      for (std::int64_t d = 0; d < axes_.back(); ++d)
        sums[d].real += weights[key].real * v.at(matrix, key, d).real;
    }
    const bool is_masked =
        std::ranges::all_of(scores, [](Scalar s) { return std::isinf(s.real) && s.real < 0; });
    const bool is_zero =
        (attention.zeroes_nan_rows && std::isnan(total)) || (attention.zeroes_masked_rows && is_masked);
    return is_zero ? std::vector<Scalar>(sums.size()) : sums;
  }

  const Graph& graph_;
  const Node& node_;
  std::span<const std::int64_t> symbols_;
  Shape axes_;
  std::map<ValueId, Bytes> inputs_;
  std::vector<Operand> operands_;
};

void run_node(const Graph& graph, const Node& node, const std::function<Bytes(ValueId)>& contents,
              std::vector<std::int64_t>& symbols, Targets& targets) {
  const auto* invoke = node.as<Invoke>();
  if (invoke == nullptr) return NodeEvaluator(graph, node, contents, symbols).run(targets);
  RoutineCall call{graph, *invoke, fix(node.axes, symbols), {}, symbols};
  for (const ValueId operand : invoke->operands) call.operands.push_back(contents(operand));
  const std::vector<Bytes> results = invoke->routine->evaluate(call);
  for (std::size_t k = 0; k < invoke->results.size(); ++k) {
    ensure(results.at(k).size() == fix(graph[invoke->results[k]].bytes(), symbols),
           "a routine fills its results");
    targets[invoke->results[k]].assign(results[k].span().begin(), results[k].span().end());
  }
}

// Runs, or only passes over, the nodes from `place` to the end of their region. Returns the place of that
// end.
std::size_t run_region(const Graph& graph, std::size_t place, bool runs,
                       const std::function<Bytes(ValueId)>& contents, std::vector<std::int64_t>& symbols,
                       Targets& targets) {
  for (; place < graph.nodes.size() && graph.nodes[place].routine<RegionEnd>() == nullptr; ++place) {
    const Node& node = graph.nodes[place];
    const auto* start = node.routine<RegionStart>();
    if (start == nullptr) {
      if (runs) run_node(graph, node, contents, symbols, targets);
      continue;
    }
    for (const ValueId result : node.outputs()) targets.try_emplace(result);
    for (std::int64_t round = 0; runs && round < fix(start->count, symbols); ++round) {
      if (start->counter) symbols.at(*start->counter) = round;
      run_region(graph, place + 1, true, contents, symbols, targets);
    }
    place = run_region(graph, place + 1, false, contents, symbols, targets);
  }
  return place;
}

}  // namespace

std::vector<Bytes> evaluate(const Graph& graph, const Node& node,
                            const std::function<Bytes(ValueId)>& contents,
                            std::span<const std::int64_t> symbols) {
  Targets targets;
  std::vector<std::int64_t> values(symbols.begin(), symbols.end());
  run_node(graph, node, contents, values, targets);
  std::vector<Bytes> results;
  for (const ValueId output : node.outputs()) results.emplace_back(std::move(targets[output]));
  return results;
}

std::vector<Bytes> evaluate(const Graph& graph, std::span<const Bytes> inputs,
                            std::span<const std::int64_t> symbols) {
  std::vector<std::int64_t> values(symbols.begin(), symbols.end());
  return evaluate_setting_symbols(graph, inputs, values);
}

std::vector<Bytes> evaluate_setting_symbols(const Graph& graph, std::span<const Bytes> inputs,
                                            std::vector<std::int64_t>& symbols) {
  ensure(inputs.size() == graph.inputs.size(), "every input is given");
  while (symbols.size() < graph.symbols.size() && !graph.symbols[symbols.size()].is_from_inputs()) {
    const Symbol& symbol = graph.symbols[symbols.size()];
    symbols.push_back(symbol.is_internal ? symbol.min : symbol.opt);
  }
  for (const SizeCheck& check : graph.size_checks) enforce(check, symbols);
  std::map<ValueId, Bytes> known;
  for (std::size_t i = 0; i < inputs.size(); ++i) known[graph.inputs[i]] = inputs[i];
  Targets targets;
  const auto contents = [&](ValueId id) {
    return graph[id].data ? *graph[id].data : known.contains(id) ? known[id] : Bytes::borrow(targets.at(id));
  };
  run_region(graph, 0, true, contents, symbols, targets);
  std::vector<Bytes> outputs;
  outputs.reserve(graph.outputs.size());
  for (const ValueId output : graph.outputs) outputs.push_back(Bytes::copy_of(contents(output).span()));
  return outputs;
}

std::int64_t evaluate_size(const Dim& size, std::span<const std::int64_t> symbols) {
  return fix(size, symbols);
}

Dims dims_in(const Node& node) {
  Dims dims = node.axes;
  for (const View* view : node.views()) {
    dims.push_back(view->offset);
    for (const Dims* list : {&view->shape, &view->strides})
      dims.insert(dims.end(), list->begin(), list->end());
  }
  if (const auto* conv = node.as<Conv>()) dims.insert(dims.end(), conv->pads.begin(), conv->pads.end());
  for (const Body* body : node.bodies()) {
    for (const Instr& instr : body->code) dims.push_back(instr.index);
  }
  return dims;
}

bool is_static(const Node& node) {
  return std::ranges::none_of(dims_in(node), [](const Dim& dim) {
    return dim.any_atom([](const Atom& atom) { return atom.kind == Atom::Kind::Symbol; });
  });
}

bool reads_only_constants(const Graph& graph, const Node& node) {
  return std::ranges::all_of(node.inputs(), [&](ValueId id) { return graph[id].data.has_value(); });
}

std::vector<Bytes> evaluate_constants(const Graph& graph, const Node& node) {
  return evaluate(graph, node, [&](ValueId id) { return *graph[id].data; });
}

}  // namespace tare::ir
