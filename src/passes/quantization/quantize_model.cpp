#include "passes/quantization/quantize_model.h"

#include <algorithm>

#include "base/float8.h"
#include "base/log.h"
#include "base/text.h"
#include "ir/core/indexing.h"
#include "ir/core/matrices.h"
#include "ir/core/regions.h"
#include "passes/passes.h"
#include "passes/precision/ranges.h"
#include "passes/quantization/layers.h"
#include "passes/quantization/round_weights.h"

namespace tare::passes {
namespace {

using namespace ir;

std::optional<float> range_of(const Graph& graph, ValueId value, const Quantization& options) {
  const auto found = value == kNoValue ? options.ranges.end() : options.ranges.find(graph[value].tensor);
  return found == options.ranges.end() ? std::nullopt : std::optional(found->second);
}

// Each ONNX node that reads such a tensor is pinned, as --keep-fp32 would do. The one that writes it keeps
// its operands as they are.
void pin_overflow(Graph& graph, const Quantization& options, const Logger& logger) {
  const auto overflows = [&](ValueId id) {
    return range_of(graph, id, options).value_or(0) > kLargestFp16Range;
  };
  if (std::ranges::none_of(options.ranges,
                           [](const auto& entry) { return entry.second > kLargestFp16Range; }))
    return;
  // Masks and squares stay FP32 by themselves, and a pin would keep attention from being fused.
  const Ranges ranges(graph, DataType::Float16);
  std::set<std::string> products, readers, writers;
  for (const Node& node : graph.nodes) {
    if (!node.views().empty()) products.insert(node.origins.begin(), node.origins.end());
  }
  std::vector<std::string> tensors;
  for (const Node& node : graph.nodes) {
    if (node.origins.empty()) continue;
    for (const ValueId input : node.inputs()) {
      if (overflows(input) && (!ranges.is_fragile(input) || products.contains(node.origins[0])))
        readers.insert(node.origins[0]);
    }
    for (const ValueId output : node.outputs()) {
      if (!overflows(output) || ranges.is_fragile(output)) continue;
      writers.insert(node.origins[0]);
      tensors.push_back(graph[output].tensor);
    }
  }
  for (const Node& node : graph.nodes) {
    if (node.origins.empty()) continue;
    const std::string& origin = node.origins[0];
    if (!node.views().empty()) products.erase(origin);  // the nodes that follow make its result
    const bool is_reader = readers.contains(origin);
    for (const ValueId input : node.inputs())
      graph.values[input].is_pinned |= is_reader && (overflows(input) || !node.views().empty());
    for (const ValueId output : node.outputs()) {
      const bool is_inner = graph[output].tensor.empty();
      graph.values[output].is_pinned |=
          (is_reader && is_inner) || (writers.contains(origin) && !products.contains(origin));
    }
  }
  if (!tensors.empty())
    log(logger, LogLevel::Info, "kept in FP32, as they would overflow FP16: '{}'", join(tensors, "', '"));
}

// A large constant of which a Map takes whole rows by computed indices.
bool is_table(const Graph& graph, const Node& node, const Instr& load) {
  if (load.op != Op::Load || node.as<Map>() == nullptr || load.dependencies().empty()) return false;
  const Value& table = graph[load.source];
  return table.data && compute_type(table.type) == DataType::Float32 && !is_narrow(table.type) &&
         !table.is_pinned && table.shape.size() == 2 && table.count().constant() >= kLeastNarrowElements &&
         table.shape[1] == node.axes.back() && table.shape[1].constant() >= 64 &&
         floor_mod(load.index, table.shape[1]) == axis_variables(node.axes).back();
}

bool has_large_weights(const Graph& graph, const Layer& layer) {
  const Node& node = graph.nodes[layer.place];
  const auto* conv = node.as<Conv>();
  return graph[node.views()[1]->value].count().constant() >= kLeastNarrowElements &&
         (conv == nullptr || (conv->groups == 1 && conv->weights.shape.back().constant() >= 16));
}

class Quantizer {
 public:
  Quantizer(Graph& graph, const Quantization& options) : graph_(graph), options_(options) {}

  void run(const Logger& logger) {
    plan(Layers(graph_), logger);
    std::vector<Node> nodes = std::exchange(graph_.nodes, {});
    for (const ValueId input : graph_.inputs) add_conversions(input);
    for (int place = 0; place < nodes.size(); ++place) {
      Node& node = nodes[place];
      builder_.set_origin(node.origins.empty() ? "" : node.origins.front());
      if (weight_types_.contains(place)) narrow_weights(node, weight_types_.at(place));
      if (options_.weights && !options_.only_weights_of) narrow_tables(node);
      read_quantized(node, layers_.contains(place));
      const std::vector<ValueId> outputs = node.outputs();
      graph_.nodes.push_back(std::move(node));
      for (const ValueId output : outputs) add_conversions(output);
    }
  }

 private:
  struct Activation {
    DataType type{};
    float range = 0;
    bool is_for_all_readers = false;
  };

  bool add_activation(const Layers& layers, ValueId value, bool is_for_all_readers) {
    const auto range = range_of(graph_, value, options_);
    // A tensor that was 0 in every sample shows nothing of its range.
    if (!range || *range < 1e-12F || graph_[value].is_pinned) return false;
    const bool is_unsigned = options_.layers == DataType::Int8 && layers.is_never_negative(value);
    Activation& activation = activations_[value];
    activation = {is_unsigned ? DataType::UInt8 : *options_.layers, *range,
                  activation.is_for_all_readers || is_for_all_readers};
    return true;
  }

  void plan(const Layers& layers, const Logger& logger) {
    std::vector<std::string> small, without_range;
    for (const Layer& layer : layers.all()) {
      // A transformer's residual stream has outliers, so only its products read the codes.
      if (options_.layers && layer.gains_speed && add_activation(layers, layer.input, layer.is_conv)) {
        layers_.insert(layer.place);
        weight_types_[layer.place] = *options_.layers;
        continue;
      }
      (layer.gains_speed ? without_range : small).push_back(layer.name);
      if (options_.weights && has_large_weights(graph_, layer) &&
          options_.only_weights_of.value_or(layer.name) == layer.name)
        weight_types_[layer.place] = layer.is_conv ? DataType::Int8 : *options_.weights;
    }
    if (!options_.layers || layers.all().empty()) return;
    for (const Layers::Shortcut& shortcut : layers.shortcuts()) {
      if (layers_.contains(shortcut.convs[0]) && layers_.contains(shortcut.convs[1]))
        add_activation(layers, shortcut.value, true);
    }
    log(logger, LogLevel::Info, "{} of {} layers run in {}", layers_.size(), layers.all().size(),
        name_of(*options_.layers));
    if (!small.empty())
      log(logger, LogLevel::Info, "not quantised, as they would gain no speed: '{}'", join(small, "', '"));
    if (!without_range.empty())
      log(logger, LogLevel::Info, "not quantised, as their inputs have no range: '{}'",
          join(without_range, "', '"));
  }

  void add_conversions(ValueId value) {
    if (!activations_.contains(value)) return;
    const auto [type, range, is_for_all_readers] = activations_.at(value);
    const float top = is_float8(type) ? largest_float8(type) : static_cast<float>(highest_of(type));
    const double scale = range / top;
    const Dims shape = graph_[value].shape;
    const ValueId codes = builder_.map(type, shape, [&](BodyBuilder& body, const Dims& at) {
      const Ref x = body.load(value, at), step = body.number(DataType::Float32, scale);
      return quantize(body, x, step, body.number(DataType::Float32, 0), type);
    });
    rounded_[value] = builder_.map(graph_[value].type, shape, [&](BodyBuilder& body, const Dims& at) {
      const Ref code = body.load(codes, at), step = body.number(DataType::Float32, scale);
      return dequantize(body, code, step, body.number(DataType::Float32, 0));
    });
    if (is_for_all_readers) for_all_readers_.insert(value);
  }

  void read_quantized(Node& node, bool is_layer) {
    if (is_layer && rounded_.contains(node.views()[0]->value))
      node.views()[0]->value = rounded_.at(node.views()[0]->value);
    if (!node.is_map_or_reduce()) return;
    const ValueId result = node.body.stores[0].target;
    const bool only_moves = node.body.code.size() == 1 && rounded_.contains(node.body.code[0].source);
    if (only_moves) {
      // Both forms go on, and the one that nobody reads is dropped.
      const ValueId source = node.body.code[0].source, moved = graph_.add_value(Value(graph_[result]));
      Node twin = node;
      renumber_values(twin, [&](ValueId id) { return id == source ? rounded_.at(id) : moved; });
      graph_.nodes.push_back(std::move(twin));
      rounded_[result] = moved;
      if (for_all_readers_.contains(source)) for_all_readers_.insert(result);
    } else {
      for (Instr& instr : node.body.code) {
        if (for_all_readers_.contains(instr.source)) instr.source = rounded_.at(instr.source);
      }
    }
  }

  std::optional<ValueId> rounded_constant(const View& view, DataType type) {
    const auto is_same = [&](const auto& entry) {
      return std::get<View>(entry) == view && std::get<DataType>(entry) == type;
    };
    if (const auto known = std::ranges::find_if(constants_done_, is_same); known != constants_done_.end())
      return std::get<2>(*known);
    return std::get<2>(constants_done_.emplace_back(view, type, round_weights(builder_, view, type)));
  }

  // Tied weights are seen through their transposes, so that they share their codes with the table.
  View source_of(View view) {
    while (!graph_[view.value].data) {
      const auto writes_it = [&](const Node& node) { return node.outputs() == std::vector{view.value}; };
      const Node& writer = *std::find_if(graph_.nodes.rbegin(), graph_.nodes.rend(), writes_it);
      if (writer.as<Map>() == nullptr || writer.body.code.size() != 1 || writer.body.code[0].op != Op::Load)
        break;
      const Instr& load = writer.body.code[0];
      const Dims position = unflatten(view.offset_at(axis_variables(view.shape)), writer.axes);
      const auto direct = as_view(load.source, view.shape, at_position(load.index, position));
      if (!direct || graph_[load.source].type != graph_[view.value].type) break;
      view = *direct;
    }
    constants_.fold(view.value);
    return view;
  }

  void narrow_weights(Node& node, DataType type) {
    View& weights = *node.views()[1];
    const bool is_conv = node.as<Conv>() != nullptr;
    const View columns = transposed(weights);
    const View matrix{weights.value, Dims(columns.shape.end() - 2, columns.shape.end()),
                      Dims(columns.strides.end() - 2, columns.strides.end()), weights.offset};
    const auto rounded = rounded_constant(source_of(is_conv ? weights : matrix), type);
    if (!rounded) return;
    Dims strides(weights.shape.size() - 2);
    strides.insert(strides.end(), {1, matrix.shape[1]});
    weights = is_conv ? graph_.view_of(*rounded) : View{*rounded, weights.shape, strides};
  }

  // A row of a table is one token's whole meaning, so it keeps 8 bits.
  void narrow_tables(Node& node) {
    for (Instr& instr : node.body.code) {
      if (is_table(graph_, node, instr))
        instr.source = rounded_constant(graph_.view_of(instr.source), DataType::Int8).value_or(instr.source);
    }
  }

  Graph& graph_;
  const Quantization& options_;
  GraphBuilder builder_{graph_};
  LazyConstants constants_{graph_};
  std::set<int> layers_;  // by place, as are the types
  std::map<int, DataType> weight_types_;
  std::map<ValueId, Activation> activations_;
  std::map<ValueId, ValueId> rounded_;  // a value's twin, which has been quantised and dequantised
  std::set<ValueId> for_all_readers_;
  std::vector<std::tuple<View, DataType, std::optional<ValueId>>> constants_done_;
};

}  // namespace

std::vector<LayerInput> find_layer_inputs(Graph& graph) {
  const Layers layers(graph);
  std::vector<LayerInput> inputs;
  const auto entry = [&](ValueId value) -> LayerInput& {
    const auto known = std::ranges::find(inputs, value, &LayerInput::value);
    return known != inputs.end() ? *known
                                 : inputs.emplace_back(LayerInput{value, layers.is_never_negative(value)});
  };
  for (const Layer& layer : layers.all()) {
    if (layer.gains_speed && layer.input != kNoValue) entry(layer.input).layers.push_back(layer.name);
  }
  for (const Layers::Shortcut& shortcut : layers.shortcuts()) entry(shortcut.value);
  return inputs;
}

std::vector<std::string> find_weighted_layers(Graph& graph) {
  const Layers layers(graph);
  std::vector<std::string> names;
  for (const Layer& layer : layers.all()) {
    if (has_large_weights(graph, layer) && std::ranges::count(names, layer.name) == 0)
      names.push_back(layer.name);
  }
  return names;
}

void quantize_model(Graph& graph, const Quantization& options, const Logger& logger) {
  if (options.pins_overflow) pin_overflow(graph, options, logger);
  if (!options.layers && !options.weights) return;
  Quantizer(graph, options).run(logger);
  remove_dead_code(graph);
}

}  // namespace tare::passes
