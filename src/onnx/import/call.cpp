#include "onnx/import/call.h"

#include <algorithm>

#include "base/dim_table.h"
#include "base/text.h"
#include "onnx/import/known_values.h"
#include "onnx/import/operator_table.h"
#include "onnx/import/tensor.h"
#include "onnx/proto/model_limits.h"

namespace tare::onnx {

Call::Call(const Node& node, std::int64_t opset, std::vector<ValueId> inputs, Attributes attributes,
           Services services)
    : node_(node),
      opset_(opset),
      inputs_(std::move(inputs)),
      attributes_(std::move(attributes)),
      services_(std::move(services)) {}

std::string Call::describe_input(std::size_t k) const {
  return fmt::format("input {} ('{}')", k, node_.inputs[k]);
}

ValueId Call::tensor_or_sequence(std::size_t k) {
  if (!has_input(k)) invalid("input {} is missing", k);
  inputs_read_.insert(k);
  return inputs_[k];
}

ValueId Call::input(std::size_t k) {
  const ValueId value = tensor_or_sequence(k);
  if (services_.emitter.as_sequence(value) != nullptr)
    unsupported("{} is a sequence, which is not supported here", describe_input(k));
  return value;
}

std::vector<ValueId> Call::sequence_input(std::size_t k) {
  const std::vector<ValueId>* tensors = services_.emitter.as_sequence(tensor_or_sequence(k));
  if (tensors == nullptr)
    unsupported("{} is not supported: it must be a sequence that is settled at build time",
                describe_input(k));
  return *tensors;
}

std::optional<ValueId> Call::optional_input(std::size_t k) {
  return has_input(k) ? std::optional(input(k)) : std::nullopt;
}

std::vector<ValueId> Call::all_inputs() {
  std::vector<ValueId> values{input(0)};
  while (values.size() < inputs_.size()) values.push_back(input(values.size()));
  return values;
}

ValueId Call::checked_input(std::size_t k, bool (*accepts)(DataType), std::string_view expected) {
  const DataType type = services_.emitter.type(input(k));
  if (!accepts(type)) invalid("{} is {}, but must be {}", describe_input(k), name_of(type), expected);
  return input(k);
}

ValueId Call::float_input(std::size_t k) { return checked_input(k, is_float, "a float"); }
ValueId Call::integer_input(std::size_t k) { return checked_input(k, is_integer, "an integer"); }

ValueId Call::numeric_input(std::size_t k) {
  return checked_input(
      k, [](DataType type) { return type != DataType::Bool; }, "a number");
}

ValueId Call::input_of(std::size_t k, DataType type) {
  const DataType actual = services_.emitter.type(input(k));
  if (actual != type) invalid("{} is {}, but must be {}", describe_input(k), name_of(actual), name_of(type));
  return input(k);
}

void Call::require_rank(ValueId value, int least, int most) const {
  const int rank = services_.emitter.rank(value);
  if (rank >= least && rank <= most) return;
  invalid("an input has shape {}, but its rank must be {} {}", shape_text(services_.emitter.shape(value)),
          least == most ? "exactly" : (rank < least ? "at least" : "at most"), rank < least ? least : most);
}

void Call::require_shape(ValueId value, const Dims& shape) const {
  const Dims actual = services_.emitter.shape(value);
  if (!services_.emitter.same_shape(actual, shape))
    invalid("an input has shape {}, but must have {}", shape_text(actual), shape_text(shape));
}

void Call::require_broadcast(ValueId value, const Dims& shape) const {
  const Dims actual = services_.emitter.shape(value);
  if (!services_.emitter.same_shape(services_.emitter.broadcast(shape, actual), shape)) {
    invalid("an input of shape {} does not broadcast to {}", shape_text(actual), shape_text(shape));
  }
}

bool Call::is_constant(std::size_t k) { return services_.known.is_constant(input(k)); }
bool Call::is_known(std::size_t k) { return is_constant(k) || services_.known.symbolic(input(k)) != nullptr; }

std::optional<Dim> Call::known_element(ValueId value) const {
  if (const std::vector<Symbolic>* elements = services_.known.symbolic(value))
    return to_dim(elements->front());
  if (!services_.known.is_constant(value)) return std::nullopt;
  return ir::read_scalar(services_.known.contents(value).data(), services_.emitter.type(value)).integer;
}

std::vector<ir::Scalar> Call::known_scalars(std::size_t k) {
  const ValueId value = input(k);
  if (!is_constant(k)) {
    // Only a few numbers can be a setting. More are the model's real input.
    constexpr std::int64_t kLargestSetting = 64;
    std::vector<std::string> flags;
    for (const ValueId behind : services_.known.inputs_behind(value)) {
      const ir::Value& given = services_.emitter.graph()[behind];
      if (!given.count().is_constant() || given.count().constant() > kLargestSetting)
        unsupported("{} must be a constant, but depends on the data of '{}'; export the model with it fixed",
                    describe_input(k), given.name);
      flags.push_back(fmt::format("--constant {}=FILE.npy", given.name));
    }
    if (flags.empty())
      unsupported("{} depends on the sizes of the model's inputs; give fixed shapes with --shape",
                  describe_input(k));
    unsupported(
        "{} must be known when the engine is built, but depends on the model's inputs; fix them with {}",
        describe_input(k), join(flags, " "));
  }
  const DataType type = services_.emitter.type(value);
  if (product(services_.emitter.shape(value)).constant() > kMaxNodes) {
    fail(ErrorCode::LimitExceeded, "{} is a list of more than {} numbers", describe_input(k), kMaxNodes);
  }
  const Bytes bytes = services_.known.contents(value);
  std::vector<ir::Scalar> scalars;
  for (std::size_t at = 0; at < bytes.size(); at += size_of(type)) {
    scalars.push_back(ir::read_scalar(bytes.data() + at, type));
  }
  return scalars;
}

Dims Call::known_dims(std::size_t k) {
  const ValueId value = checked_input(
      k, [](DataType type) { return !is_float(type); }, "an integer");
  Dims dims;
  if (const std::vector<Symbolic>* elements = services_.known.symbolic(value)) {
    for (const Symbolic& element : *elements) dims.push_back(to_dim(element));
  } else {
    for (const ir::Scalar& element : known_scalars(k)) dims.emplace_back(element.integer);
  }
  return dims;
}

Dims Call::sizes(std::size_t k, const SizeLimits& limits) {
  if (is_known(k)) return known_dims(k);
  const ValueId list = integer_input(k);
  const Dim count = product(services_.emitter.shape(list));
  if (!count.is_constant()) {
    unsupported(
        "{} has {} elements, which is not supported, since a rank would follow from that; give that "
        "dimension one value",
        describe_input(k), count.text());
  }
  if (count.constant() > kMaxSequence)
    fail(ErrorCode::LimitExceeded, "{} is a list of more than {} sizes", describe_input(k), kMaxSequence);
  Dims dims;
  while (std::ssize(dims) < count.constant())
    dims.push_back(services_.sizes.read({list, std::ssize(dims)}, limits));
  return dims;
}

std::vector<double> Call::known_reals(std::size_t k) {
  const DataType type = compute_type(services_.emitter.type(input(k)));
  std::vector<double> reals;
  for (const ir::Scalar& element : known_scalars(k)) {
    reals.push_back(ir::convert(element, type, DataType::Float64).real);
  }
  return reals;
}

Dim Call::known_dim(std::size_t k) {
  const Dims dims = known_dims(k);
  if (dims.size() != 1) invalid("{} must have one element", describe_input(k));
  return dims.front();
}

double Call::known_real(std::size_t k) {
  const std::vector<double> reals = known_reals(k);
  if (reals.size() != 1) invalid("{} must have one element", describe_input(k));
  return reals.front();
}

std::optional<Dims> Call::attribute_or_input(std::string_view name, std::size_t k, std::int64_t opset) {
  if (opset_ >= opset) return has_input(k) ? std::optional(known_dims(k)) : std::nullopt;
  const std::optional<Integers> list = attribute<Integers>(name);
  return list ? std::optional(Dims(list->begin(), list->end())) : std::nullopt;
}

const Attribute* Call::find_attribute(std::string_view name) {
  const auto found = attributes_.find(name);
  if (found == attributes_.end()) return nullptr;
  attributes_read_.insert(found->first);
  return found->second;
}

std::int64_t Call::integer(std::string_view name, std::int64_t fallback) {
  return attribute<std::int64_t>(name).value_or(fallback);
}

std::int64_t Call::positive(std::string_view name, std::optional<std::int64_t> fallback) {
  const std::int64_t value = fallback ? integer(name, *fallback) : required<std::int64_t>(name);
  if (value < 1 || value > std::numeric_limits<std::int32_t>::max()) {
    invalid("attribute '{}' is {}, which is out of range", name, value);
  }
  return value;
}

bool Call::flag(std::string_view name, bool fallback) {
  const std::int64_t value = integer(name, fallback ? 1 : 0);
  if (value != 0 && value != 1) invalid("attribute '{}' is {}, but must be 0 or 1", name, value);
  return value == 1;
}

double Call::real(std::string_view name, float fallback) { return attribute<float>(name).value_or(fallback); }

std::string_view Call::choice(std::string_view name, std::initializer_list<std::string_view> choices) {
  const std::optional<std::string> text = attribute<std::string>(name);
  if (!text || text->empty()) return *choices.begin();
  if (const auto* found = std::ranges::find(choices, *text); found != choices.end()) return *found;
  const std::vector<std::string> known(choices.begin(), choices.end());
  unsupported("attribute {}='{}' is not supported; {}", name, *text, suggest(*text, known));
}

int Call::axis(int rank, std::int64_t fallback) { return resolve_axis(integer("axis", fallback), rank); }

std::optional<std::vector<int>> Call::axes(int rank) {
  const std::optional<Integers> listed = attribute<Integers>("axes");
  if (!listed) return std::nullopt;
  return resolve_axes({listed->begin(), listed->end()}, rank);
}

std::optional<ValueId> Call::tensor(std::string_view name) {
  const std::optional<EncodedTensor> encoded = attribute<EncodedTensor>(name);
  if (!encoded) return std::nullopt;
  const ir::Value value = decode_tensor(*encoded, services_.external);
  return services_.emitter.constant(node_.label(), value.type, value.shape, *value.data);
}

std::vector<ValueId> Call::subgraph(std::string_view name, const std::vector<ValueId>& inputs) {
  return services_.import_subgraph(*required<std::shared_ptr<const Graph>>(name), inputs);
}

std::vector<ValueId> Call::given_inputs() {
  for (std::size_t k = 0; k < inputs_.size(); ++k) optional_input(k);
  return inputs_;
}

std::vector<ValueId> Call::lower_to(std::string_view op, std::vector<ValueId> inputs,
                                    std::vector<Attribute> attributes, std::size_t outputs,
                                    std::int64_t opset) const {
  Node node{.name = node_.label(), .op_type = node_.op_type, .attributes = std::move(attributes)};
  node.outputs.assign(outputs, "result");
  for (const ValueId input : inputs) {
    const std::size_t own = std::ranges::find(inputs_, input) - inputs_.begin();
    node.inputs.push_back(own < inputs_.size() ? node_.inputs[own] : "computed");
  }
  Attributes by_name;
  for (const Attribute& attribute : node.attributes) by_name.try_emplace(attribute.name, &attribute);
  Call inner(node, opset, std::move(inputs), std::move(by_name), services_);
  std::vector<ValueId> results = find_operator(op, opset)->import(services_.emitter, inner);
  inner.check_all_read();
  return results;
}

std::vector<ValueId> Call::forward_to(std::string_view op, std::vector<ValueId> inputs,
                                      std::vector<Attribute> attributes, std::int64_t opset) {
  for (const auto& [name, attribute] : attributes_) {
    if (attributes_read_.insert(name).second) attributes.push_back(setting(name, attribute->value));
  }
  std::size_t outputs = output_count();
  while (outputs > 1 && !wants_output(outputs - 1)) --outputs;
  return lower_to(op, std::move(inputs), std::move(attributes), outputs, opset);
}

void Call::check_all_read() const {
  for (std::size_t k = 0; k < inputs_.size(); ++k) {
    if (has_input(k) && !inputs_read_.contains(k)) {
      unsupported("{} is not supported at opset {}", describe_input(k), opset_);
    }
  }
  for (const auto& [name, attribute] : attributes_) {
    if (!attributes_read_.contains(name))
      unsupported("attribute '{}' is not supported at opset {}", name, opset_);
  }
}

int resolve_axis(std::int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) invalid("axis {} is out of range for rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::vector<int> resolve_axes(const Dims& axes, int rank) {
  std::vector<int> resolved;
  for (const Dim& given : axes) {
    const int axis = resolve_axis(given.constant(), rank);
    if (std::ranges::count(resolved, axis) > 0) invalid("axis {} is listed twice", axis);
    resolved.push_back(axis);
  }
  return resolved;
}

}  // namespace tare::onnx
