// A model states each quantised tensor as floats, which a dequantisation gives. This moves quantisations up
// and dequantisations down, into the nodes that read them, so that only the codes are stored in between.
#include <algorithm>

#include "ir/core/indexing.h"
#include "ir/eval/evaluate.h"
#include "passes/editing.h"
#include "passes/quantization/narrow_products.h"

namespace tare::passes {
namespace {

using namespace ir;

// A value that equals dequantised codes, which lie in the same order. The parameters are over `axes`.
struct Coded {
  ValueId codes = kNoValue;
  Dims axes;
  Parameter scale, zero;

  Coded at(const Dim& offset, const Dims& over) const {
    const Dims position = unflatten(offset, axes);
    return {codes, over, scale.at(position), zero.at(position)};
  }
};

// One way to quantise a whole tensor.
struct Grid {
  DataType type{};
  double scale = 1, zero = 0;
  auto operator<=>(const Grid&) const = default;
};

// Whether each result is one of the node's loads or constants of `type`, chosen by position or by size, as in
// a Concat, a Pad or a MaxPool. Such a node may come before or after a quantisation.
bool only_selects(const Node& node, DataType type) {
  if (!node.is_map_or_reduce() || !has_dense_result(node)) return false;
  const std::vector<Instr>& code = node.body.code;
  std::vector<bool> is_data;
  for (const Instr& instr : code) {
    const bool inherits = std::ranges::any_of(instr.dependencies(), [&](Ref ref) { return is_data[ref]; });
    const bool selects = (instr.op == Op::Select && !is_data[instr.args[0]]) || instr.op == Op::ReduceMax ||
                         instr.op == Op::ReduceMin;
    if (inherits && !selects) return false;
    const auto is_choice = [&](Ref ref) { return is_data[ref] || code[ref].op == Op::Constant; };
    if (inherits && instr.op == Op::Select && !(is_choice(instr.args[1]) && is_choice(instr.args[2])))
      return false;
    is_data.push_back(inherits || (instr.op == Op::Load && instr.type == type));
    if (instr.op == Op::Load && !instr.dependencies().empty()) return false;
  }
  return is_data[node.body.stores[0].value];
}

class CodeKeeper {
 public:
  CodeKeeper(Graph& graph, const NarrowProducts& target)
      : graph_(graph), target_(target), uses_(graph), old_(std::exchange(graph.nodes, {})) {}

  void run() {
    for (Node node : old_) {
      builder_.set_origin(node.origins.empty() ? "" : node.origins.front());
      if (node.as<Matmul>() != nullptr || node.as<Conv>() != nullptr) {
        if (!graph_[node.views()[0]->value].is_pinned || !graph_[node.views()[1]->value].is_pinned)
          narrow_product(builder_, constants_, target_, node, operand(node, 0), operand(node, 1));
      } else if (!rewrite_quantization(node) && !note_dequantization(node) && !move_codes(node) &&
                 !pool_codes(node)) {
        dequantize_loads(node);
      }
      graph_.nodes.push_back(std::move(node));
    }
  }

 private:
  static ValueId result_of(const Node& node) { return node.body.stores[0].target; }

  std::optional<CodedView> operand(const Node& node, int side) const {
    View view = *node.views()[side];
    if (!coded_.contains(view.value)) return std::nullopt;
    const Coded coded = coded_.at(view.value).at(view.offset_at(axis_variables(view.shape)), view.shape);
    view.value = coded.codes;
    return CodedView{view, coded.scale, coded.zero};
  }

  Parameter fold_scale(const Parameter& scale) {
    const Parameter folded = constants_.fold(scale);
    if (folded.source != kNoValue && graph_[folded.source].type == DataType::Float32)
      graph_.values[folded.source].is_pinned = true;
    return folded;
  }

  bool reaches_convolution(ValueId value, int depth = 0) const {
    constexpr int kDeepest = 4;
    return depth < kDeepest && std::ranges::any_of(uses_.readers(value), [&](int place) {
             const Node& reader = old_[place];
             const bool passes_on =
                 as_dequantization(graph_, reader) || only_selects(reader, DataType::Float32);
             return reader.as<Conv>() != nullptr ||
                    (passes_on && reaches_convolution(result_of(reader), depth + 1));
           });
  }

  // With a zero point of 0, a convolution's padding costs nothing, and the other sign may give that.
  bool prefers_other_sign(ValueId codes, const Parameter& zero) const {
    const DataType type = graph_[codes].type;
    if (zero.source != kNoValue || (type != DataType::Int8 && type != DataType::UInt8)) return false;
    if (!target_.has_signed_input) return type == DataType::Int8;
    return zero.number == -shift_to_other_sign(type) && reaches_convolution(codes);
  }

  Ref load_real(BodyBuilder& body, ValueId value, const Dim& offset) {
    const auto found = coded_.find(value);
    const bool is_inlined =
        found != coded_.end() && is_float(graph_[value].type) &&
        (!constants_.can_fold(value) || graph_[value].count().constant() >= kLeastNarrowElements);
    return is_inlined ? dequantized(body, found->second, offset) : body.load_flat(value, offset);
  }

  static Ref dequantized(BodyBuilder& body, const Coded& coded, const Dim& offset) {
    const Coded element = coded.at(offset, {});
    const Ref code = body.load_flat(coded.codes, offset), scale = element.scale.load(body);
    return dequantize(body, code, scale, element.zero.load(body));
  }

  // Integer codes with a fixed scale stand for no NaN.
  bool tests_codes_for_nan(const Body& body, const Instr& instr) const {
    if (instr.op != Op::Equal || instr.args[0] != instr.args[1]) return false;
    const auto found = coded_.find(body.code[instr.args[0]].source);
    return found != coded_.end() && is_integer(graph_[found->second.codes].type) &&
           found->second.scale.source == kNoValue;
  }

  // After a MatMulInteger, a model multiplies the input's scale by the weights'. That costs an epilogue
  // nothing.
  bool multiplies_scales(const Node& node) const {
    const std::vector<Instr>& code = node.body.code;
    const auto is_factor = [&](const Instr& instr) {
      return instr.op == Op::Constant ||
             (instr.op == Op::Load && (graph_[instr.source].data || computed_scales_.contains(instr.source)));
    };
    return node.as<Map>() != nullptr && has_dense_result(node) && code.size() == 3 && code[2].op == Op::Mul &&
           is_factor(code[0]) && is_factor(code[1]) && !reads_only_constants(graph_, node);
  }

  void dequantize_loads(Node& node) {
    const auto changes = [&](const Instr& instr) {
      return coded_.contains(instr.source) || scale_products_.contains(instr.source);
    };
    if (multiplies_scales(node)) scale_products_.emplace(result_of(node), node);
    if (std::ranges::none_of(node.body.code, changes)) return;
    BodyBuilder body(graph_);
    body.append_with_stores(
        node.body, axis_variables(node.axes), [&](const Instr& instr, Ref original) -> std::optional<Ref> {
          if (tests_codes_for_nan(node.body, node.body.code[original])) return body.number(DataType::Bool, 1);
          if (scale_products_.contains(instr.source))
            return inline_element(graph_, body, scale_products_.at(instr.source), instr.index);
          return changes(instr) ? std::optional(load_real(body, instr.source, instr.index)) : std::nullopt;
        });
    node.body = body.finish();
  }

  // The same selection among codes. A Reduce compares them as floats, which is quicker.
  ValueId select_codes(const Node& node, DataType type, const std::function<ValueId(ValueId)>& codes_of,
                       const std::function<Ref(BodyBuilder&, Ref)>& code_of) {
    const DataType old_type = compute_type(graph_[result_of(node)].type),
                   working = node.as<Reduce>() != nullptr ? DataType::Float32 : compute_type(type);
    std::map<ValueId, ValueId> sources;
    for (const Instr& instr : node.body.code) {
      if (instr.op == Op::Load && instr.type == old_type) sources[instr.source] = codes_of(instr.source);
    }
    const ValueId result =
        graph_.add_value({graph_[result_of(node)].name, type, graph_[result_of(node)].shape});
    BodyBuilder body(graph_);
    std::vector<bool> is_data;
    const auto moved =
        body.append(node.body, axis_variables(node.axes), [&](const Instr& instr, Ref original) {
          const auto& args = node.body.code[original].args;
          const bool selects = instr.op == Op::Select && (is_data[args[1]] || is_data[args[2]]);
          is_data.push_back(sources.contains(instr.source) || selects || is_reduction(instr.op));
          if (sources.contains(instr.source))
            return std::optional(
                body.convert(body.load_flat(sources.at(instr.source), instr.index), working));
          if (!selects) return std::optional<Ref>();
          const auto choice = [&](int k) {
            return is_data[args[k]] ? instr.args[k] : body.convert(code_of(body, instr.args[k]), working);
          };
          const Ref yes = choice(1);
          return std::optional(body.select(instr.args[0], yes, choice(2)));
        });
    Ref code = moved[node.body.stores[0].value];
    if (node.as<Reduce>() != nullptr) code = body.convert(body.narrow(code, type), type);
    body.store(result, node.body.stores[0].offset, code);
    graph_.nodes.push_back({node.primitive, node.axes, body.finish(), node.origins});
    return result;
  }

  bool gains_from_quantizing_first(ValueId value) const {
    if (uses_.writer(value) < 0 || uses_.readers(value).size() != 1 || uses_.is_output(value)) return false;
    const Node& writer = old_[uses_.writer(value)];
    if (graph_[value].is_pinned || !only_selects(writer, DataType::Float32)) return false;
    // A Where's condition counts too, since it is no Concat, and costs nothing where its operands are
    // computed.
    std::int64_t read = 0;
    for (const ValueId input : writer.inputs()) read += graph_[input].count().typical();
    return writer.as<Reduce>() != nullptr || read <= graph_[value].count().typical();
  }

  ValueId quantized(ValueId value, const Grid& grid, int depth = 0) {
    constexpr int kDeepest = 32;
    if (const auto known = quantized_.find({value, grid}); known != quantized_.end()) return known->second;
    if (const auto found = coded_.find(value); found != coded_.end()) {
      const Coded& coded = found->second;
      if (graph_[coded.codes].type == grid.type && coded.scale.is(grid.scale) && coded.zero.is(grid.zero))
        return coded.codes;
    }
    const auto code_of = [&](BodyBuilder& body, Ref x) {
      const Ref scale = body.number(DataType::Float32, grid.scale);
      return quantize(body, body.convert(x, DataType::Float32), scale,
                      body.number(DataType::Float32, grid.zero), grid.type);
    };
    ValueId codes = kNoValue;
    if (depth < kDeepest && !coded_.contains(value) && gains_from_quantizing_first(value)) {
      codes = select_codes(
          old_[uses_.writer(value)], grid.type,
          [&](ValueId source) { return quantized(source, grid, depth + 1); }, code_of);
    } else {
      const Dims shape = graph_[value].shape;
      codes = builder_.map(grid.type, shape, [&](BodyBuilder& body, const Dims& at) {
        return code_of(body, load_real(body, value, flatten(at, shape)));
      });
    }
    return quantized_[{value, grid}] = codes;
  }

  bool rewrite_quantization(Node& node) {
    const auto conversion = as_quantization(graph_, node);
    if (!conversion || constants_.can_fold(conversion->source)) return false;
    const Parameter scale = fold_scale(conversion->scale), zero = constants_.fold(conversion->zero);
    if (scale.source != kNoValue && !graph_[scale.source].data) computed_scales_.insert(scale.source);
    const ValueId result = result_of(node);
    Grid grid{graph_[result].type, scale.number, zero.number};
    // E5M2 is clamped first, which the match would not have taken, unless it is meant to overflow.
    if (scale.source != kNoValue || zero.source != kNoValue || !(scale.number > 0) ||
        grid.type == DataType::Float8E5M2)
      return false;
    const bool changes_sign = prefers_other_sign(result, zero);
    if (changes_sign) grid = {other_sign(grid.type), grid.scale, grid.zero + shift_to_other_sign(grid.type)};
    ValueId codes = quantized(conversion->source, grid);
    if (changes_sign) {
      other_signs_[result] = codes;
      codes = with_other_sign(builder_, codes);
    }
    same_codes_[result] = codes;
    node.body = copy_node(graph_, {codes, node.axes, dense_strides(node.axes)}, result).body;
    return true;
  }

  bool note_dequantization(Node& node) {
    const auto conversion = as_dequantization(graph_, node);
    if (!conversion || graph_[result_of(node)].is_pinned) return false;
    Coded coded{conversion->source, node.axes, fold_scale(conversion->scale),
                constants_.fold(conversion->zero)};
    const DataType type = graph_[coded.codes].type;
    if (!constants_.can_fold(coded.codes) && prefers_other_sign(coded.codes, coded.zero)) {
      if (!other_signs_.contains(coded.codes))
        other_signs_[coded.codes] = with_other_sign(builder_, coded.codes);
      coded.codes = other_signs_.at(coded.codes);
      coded.zero.number += shift_to_other_sign(type);
    } else if (same_codes_.contains(coded.codes)) {
      coded.codes = same_codes_.at(coded.codes);
    }
    give_from_codes(node, coded);
    return true;
  }

  // For the readers that cannot take the codes. If there are none, the node is dead.
  void give_from_codes(Node& node, const Coded& coded) {
    const Store store = node.body.stores[0];
    coded_[store.target] = coded;
    if (!is_float(graph_[store.target].type)) return;
    BodyBuilder body(graph_);
    body.store(store.target, store.offset, dequantized(body, coded, store.offset));
    node.body = body.finish();
  }

  // A Map that rearranges or casts one coded value, perhaps with zeros around it.
  bool move_codes(Node& node) {
    const std::vector<Instr>& code = node.body.code;
    if (node.as<Map>() == nullptr || !has_dense_result(node) ||
        std::ranges::count(code, Op::Load, &Instr::op) != 1)
      return false;
    const Instr load = *std::ranges::find(code, Op::Load, &Instr::op);
    const Value result = graph_[result_of(node)];
    if (!coded_.contains(load.source) || !load.dependencies().empty() || result.is_pinned ||
        is_narrow(result.type))
      return false;
    const Instr& stored = code[node.body.stores[0].value];
    const bool copies =
        stored.op == Op::Load || (stored.op == Op::Narrow && is_half(stored.narrow) && code.size() == 2);
    const bool pads = stored.op == Op::Select && is_float(stored.type) && only_selects(node, stored.type) &&
                      code[stored.args[1]].op == Op::Load && code[stored.args[2]].op == Op::Constant &&
                      code[stored.args[2]].constant.real == 0;
    Coded coded = coded_.at(load.source).at(load.index, node.axes);
    const DataType type = graph_[coded.codes].type;
    const bool zero_is_code = coded.zero.source == kNoValue || graph_[coded.zero.source].type == type;
    if (!(copies || (pads && zero_is_code)) || (!is_float(result.type) && result.type != DataType::Int32))
      return false;
    if (copies) {
      const ValueId source = coded.codes;
      coded.codes = builder_.map(type, node.axes, [&](BodyBuilder& body, const Dims&) {
        return body.load_flat(source, load.index);
      });
    } else {
      coded.codes = select_codes(
          node, type, [&](ValueId) { return coded.codes; },
          [&](BodyBuilder& body, Ref) { return coded.zero.load(body); });
    }
    give_from_codes(node, coded);
    return true;
  }

  // A MaxPool of integers, as the QOperator form has.
  bool pool_codes(Node& node) {
    if (node.as<Reduce>() == nullptr || !only_selects(node, DataType::Int64)) return false;
    const DataType type = graph_[result_of(node)].type;
    if (!is_narrow(type) ||
        std::ranges::any_of(node.inputs(), [&](ValueId id) { return graph_[id].type != type; }))
      return false;
    const ValueId codes =
        select_codes(node, type, std::identity(), [](BodyBuilder&, Ref constant) { return constant; });
    node = copy_node(graph_, graph_.view_of(codes), result_of(node));
    return true;
  }

  Graph& graph_;
  const NarrowProducts& target_;
  const Uses uses_;
  const std::vector<Node> old_;
  GraphBuilder builder_{graph_};
  LazyConstants constants_{graph_};
  std::set<ValueId> computed_scales_;
  std::map<ValueId, Node> scale_products_;
  std::map<ValueId, Coded> coded_;
  std::map<std::pair<ValueId, Grid>, ValueId> quantized_;
  std::map<ValueId, ValueId> same_codes_,
      other_signs_;  // for the model's codes, those that readers should take
};

}  // namespace

void keep_codes_narrow(Graph& graph, const NarrowProducts& target) {
  if (std::ranges::none_of(graph.values, is_narrow, &Value::type)) return;
  CodeKeeper(graph, target).run();
  remove_dead_code(graph);
}

}  // namespace tare::passes
