#include "passes/quantization/layers.h"

#include <algorithm>

namespace tare::passes {
namespace {

using namespace ir;

bool is_plain_float(DataType type) { return type == DataType::Float32 || is_half(type); }

// A tensor core multiplies 32 codes at a time, and a narrow result leaves most of a tile idle.
bool gains_from_8_bits(const Node& node) {
  const View& weights = *node.views()[1];
  const auto* conv = node.as<Conv>();
  if (conv == nullptr)
    return node.views()[0]->shape.back().constant() >= 64 && node.axes.back().constant() >= 16;
  const bool is_depthwise = conv->groups > 1 && weights.shape.back() == 1 && weights.shape[0] == conv->groups;
  return is_depthwise || product(std::span(weights.shape).subspan(1)).constant() >=
                             (weights.shape.back().constant() < 16 ? 32 : 16);
}

}  // namespace

Layers::Layers(Graph& graph)
    : graph_(graph), uses_(graph), is_coded_(graph.values.size()), is_never_negative_(graph.values.size()) {
  LazyConstants constants(graph);
  for (ValueId id = 0; id < graph.values.size(); ++id) is_fixed_.push_back(constants.can_fold(id));
  for (int place = 0; place < graph.nodes.size(); ++place) {
    const Node& node = graph.nodes[place];
    follow_signs(node);
    const auto is_coded = [&](ValueId id) { return is_coded_[id] || is_narrow(graph[id].type); };
    for (const ValueId output : node.outputs())
      is_coded_[output] = is_fixed_[output] && std::ranges::any_of(node.inputs(), is_coded);
    if (node.as<Matmul>() == nullptr && node.as<Conv>() == nullptr) continue;
    const View &a = *node.views()[0], &b = *node.views()[1];
    const bool is_conv = node.as<Conv>() != nullptr;
    bool is_one_matrix = true;
    for (std::size_t axis = 0; !is_conv && axis + 2 < b.shape.size(); ++axis)
      is_one_matrix = is_one_matrix && (b.shape[axis] == 1 || b.strides[axis] == 0);
    // Weights that the model has quantised itself stay as they are.
    if (is_fixed_[a.value] || !is_fixed_[b.value] || is_coded_[b.value] || !is_one_matrix ||
        !is_plain_float(graph[a.value].type) || graph[b.value].is_pinned)
      continue;
    layers_.push_back({place, node.origins.empty() ? "" : node.origins.front(), first_tensor(a.value),
                       is_conv, gains_from_8_bits(node)});
  }
}

const Node* Layers::writer(ValueId value) const {
  return uses_.writer(value) < 0 ? nullptr : &graph_.nodes[uses_.writer(value)];
}

std::vector<ValueId> Layers::computed_inputs(const Node& node) const {
  std::vector<ValueId> inputs = node.inputs();
  std::erase_if(inputs, [&](ValueId id) { return is_fixed_[id]; });
  return inputs;
}

ValueId Layers::first_tensor(ValueId operand) const {
  ValueId first = kNoValue;
  for (;;) {
    if (!graph_[operand].tensor.empty()) first = operand;
    const Node* node = writer(operand);
    if (node == nullptr || node->as<Map>() == nullptr || node->body.code.size() != 1) return first;
    const Instr& load = node->body.code[0];
    if (load.op != Op::Load || graph_[load.source].type != graph_[operand].type ||
        graph_[load.source].count() != graph_[operand].count())
      return first;
    operand = load.source;
  }
}

void Layers::follow_signs(const Node& node) {
  std::vector<bool> signs;
  for (const Instr& instr : node.body.code) {
    const auto holds = [&](Ref ref) { return signs[ref]; };
    bool is_positive = false;
    switch (instr.op) {
      case Op::Constant: is_positive = instr.constant.real >= 0 && instr.constant.integer >= 0; break;
      case Op::Load: is_positive = is_never_negative_[instr.source]; break;
      case Op::Abs:
      case Op::Exp:
      case Op::Sigmoid: is_positive = true; break;
      case Op::Max: is_positive = std::ranges::any_of(instr.operands(), holds); break;
      case Op::Select: {
        // A pool's padding is minus infinity, and never wins.
        const Instr& other = node.body.code[instr.args[2]];
        const bool is_padding =
            node.as<Reduce>() != nullptr && other.op == Op::Constant && std::isinf(other.constant.real);
        is_positive = holds(instr.args[1]) && (is_padding || holds(instr.args[2]));
        break;
      }
      case Op::Add:
      case Op::Mul:
      case Op::Div:
      case Op::Min:
      case Op::ReduceSum:
      case Op::ReduceMax:
        is_positive = is_float(instr.type) && std::ranges::all_of(instr.operands(), holds);
        break;
      case Op::Narrow: is_positive = is_float(instr.type) && holds(instr.args[0]); break;
      default: break;
    }
    signs.push_back(is_positive);
  }
  for (const Store& store : node.body.stores) is_never_negative_[store.target] = signs[store.value];
}

// The place of the Conv whose epilogue would give the value, or -1.
int Layers::conv_behind(ValueId value) const {
  for (const Node* node = writer(value); node != nullptr && uses_.readers(value).size() == 1;
       node = writer(value)) {
    if (node->as<Conv>() != nullptr) return uses_.writer(value);
    const std::vector<ValueId> inputs = computed_inputs(*node);
    if (node->as<Map>() == nullptr || inputs.size() != 1) break;
    value = inputs[0];
  }
  return -1;
}

std::vector<Layers::Shortcut> Layers::shortcuts() const {
  std::vector<Shortcut> found;
  for (const Node& node : graph_.nodes) {
    std::vector<ValueId> inputs = computed_inputs(node);
    if (node.as<Map>() == nullptr || inputs.size() != 2 || graph_[inputs[0]].shape != node.axes ||
        graph_[inputs[1]].shape != node.axes)
      continue;
    if (conv_behind(inputs[0]) < 0 || conv_behind(inputs[1]) < 0) continue;
    std::ranges::sort(inputs, {}, [&](ValueId input) { return claim_of(graph_, conv_behind(input)); });
    if (!graph_[inputs[0]].tensor.empty())
      found.push_back({inputs[0], {conv_behind(inputs[0]), conv_behind(inputs[1])}});
  }
  return found;
}

}  // namespace tare::passes
