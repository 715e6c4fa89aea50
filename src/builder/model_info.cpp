#include "tare/model_info.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "base/file.h"
#include "base/size_rule.h"
#include "onnx/import/import.h"
#include "onnx/import/support.h"
#include "onnx/import/tensor.h"

namespace tare {
namespace {

ModelTensor describe(const onnx::ValueInfo& declared) {
  ModelTensor tensor{declared.name};
  const auto type = static_cast<DataType>(declared.element_type);
  if (static_cast<std::int64_t>(type) == declared.element_type && size_of(type) > 0) tensor.type = type;
  if (!declared.shape) return tensor;
  tensor.shape.emplace();
  for (const onnx::DeclaredDim& dim : *declared.shape) {
    tensor.shape->push_back(dim.size.value_or(-1));
    tensor.dim_names.push_back(dim.name);
  }
  if (std::ranges::all_of(tensor.dim_names, &std::string::empty)) tensor.dim_names.clear();
  return tensor;
}

bool is_fixed(const ModelTensor& input) { return input.shape && std::ranges::count(*input.shape, -1) == 0; }

// Exporters often leave an output's sizes open though the inputs decide them.
void settle_outputs(std::vector<ModelTensor>& outputs, const ir::Graph& graph) {
  ensure(outputs.size() == graph.outputs.size(), "each output is imported once");
  for (std::size_t number = 0; number < outputs.size(); ++number) {
    const ir::Value& value = graph[graph.outputs[number]];
    outputs[number].type = value.type;
    Shape& shape = outputs[number].shape.emplace();
    for (const Dim& size : value.shape) shape.push_back(size.is_constant() ? size.constant() : -1);
    if (outputs[number].dim_names.size() != shape.size()) outputs[number].dim_names.clear();
  }
}

// The tensors from which integer arithmetic alone leads to a size that nothing else limits.
std::set<std::string_view> sources_of_sizes(const onnx::Graph& graph) {
  static const std::map<std::string_view, std::vector<std::size_t>> kSizes{
      {"ConstantOfShape", {0}}, {"Expand", {1}}, {"Pad", {1}},   {"Range", {0, 1, 2}},
      {"Reshape", {1}},         {"Resize", {3}}, {"Split", {1}}, {"Tile", {1}}};
  static const std::set<std::string_view> kArithmetic{
      "Add", "Cast", "Concat",  "Div",   "Equal", "Gather",  "Identity", "Max",       "Min",
      "Mod", "Mul",  "Reshape", "Slice", "Split", "Squeeze", "Sub",      "Unsqueeze", "Where"};
  std::set<std::string_view> sources;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const auto is_source = [&](const std::string& name) { return sources.contains(name); };
    if (kArithmetic.contains(node->op_type) && std::ranges::any_of(node->outputs, is_source))
      sources.insert(node->inputs.begin(), node->inputs.end());
    const auto sizes = kSizes.find(node->op_type);
    if (sizes == kSizes.end()) continue;
    for (const std::size_t k : sizes->second) {
      if (k < node->inputs.size()) sources.insert(node->inputs[k]);
    }
  }
  return sources;
}

bool is_short_list(const ModelTensor& input) {
  constexpr std::int64_t kMostValues = 8;
  return (input.type == DataType::Int64 || input.type == DataType::Int32) && is_fixed(input) &&
         (input.shape->empty() || (input.shape->size() == 1 && input.shape->front() <= kMostValues));
}

void check_input_type(const onnx::ValueInfo& input) {
  with_context(fmt::format("input '{}'", input.name), [&] {
    if (!input.is_tensor)
      fail(ErrorCode::Unsupported, "sequences, maps and optionals are not supported as inputs");
    onnx::data_type(input.element_type);
  });
}

ModelInfo describe_model(const Bytes& bytes, const std::optional<std::filesystem::path>& file,
                         const std::vector<PluginSource>& plugins) {
  onnx::ImportOptions options{.logger = [](LogLevel, std::string_view) {},
                              .plugins = plugin::Catalog(plugins)};
  options.external = std::make_shared<onnx::ExternalData>(file);
  const std::string place = file ? file->string() : "the model";
  const onnx::Model model = with_context(place, [&] { return onnx::read_model(bytes); });

  ModelInfo info;
  std::set<std::string_view> initialized, listed;
  for (const onnx::EncodedTensor& tensor : model.graph.initializers) initialized.insert(tensor.name);
  for (const onnx::ValueInfo& input : model.graph.inputs) {
    if (!initialized.contains(input.name)) info.inputs.push_back(describe(input));
  }
  const std::set<std::string_view> sources = sources_of_sizes(model.graph);
  for (ModelTensor& input : info.inputs)
    input.is_shape_tensor = is_short_list(input) && sources.contains(input.name);
  for (const onnx::ValueInfo& output : model.graph.outputs) {
    if (listed.insert(output.name).second) info.outputs.push_back(describe(output));
  }
  for (const onnx::Node& node : model.graph.nodes)
    info.nodes.push_back({node.label(), node.op_type, node.inputs, node.outputs});
  info.is_quantized = std::ranges::any_of(info.nodes, [](const ModelNode& node) {
    const std::string& type = node.op_type;
    return type.find("uantize") != std::string::npos || type.starts_with("QLinear") ||
           type.ends_with("Integer") || type == "QGemm" || type == "MatMulNBits";
  });

  try {
    if (std::ranges::all_of(info.inputs, is_fixed)) {
      settle_outputs(info.outputs, onnx::import_model(bytes, options));
    } else {
      onnx::check_support(model, onnx::FunctionIndex(model), options.plugins);
      for (const onnx::ValueInfo& input : model.graph.inputs) {
        if (!initialized.contains(input.name)) check_input_type(input);
      }
    }
  } catch (Error& error) {
    error.add_context(place);
    if (!asks_for_bound(error.what())) info.obstacle = error;
  }
  return info;
}

}  // namespace

ModelInfo inspect_model(const std::filesystem::path& onnx_file, const std::vector<PluginSource>& plugins) {
  return at_api_boundary([&] { return describe_model(snapshot_file(onnx_file), onnx_file, plugins); });
}

ModelInfo inspect_model(std::span<const std::byte> onnx_bytes, const std::vector<PluginSource>& plugins) {
  return at_api_boundary([&] { return describe_model(Bytes::borrow(onnx_bytes), std::nullopt, plugins); });
}

}  // namespace tare
