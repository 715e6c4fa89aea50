#pragma once

#include <functional>
#include <initializer_list>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "onnx/import/emitter.h"
#include "onnx/proto/errors.h"
#include "onnx/proto/model.h"
#include "onnx/shapes/data_sizes.h"

namespace tare::onnx {

class ExternalData;
class RandomSeeds;

using Integers = std::vector<std::int64_t>;
using Attributes = std::map<std::string, const Attribute*, std::less<>>;

// One node, as its importer sees it. It notes which inputs and attributes were read, so that none can be
// ignored by accident.
class Call {
 public:
  struct Services {
    Emitter& emitter;
    KnownValues& known;
    ExternalData& external;
    RandomSeeds& seeds;
    DataSizes& sizes;
    bool keeps_rank;  // for a Squeeze whose rank data would change, up to an output of the model
    // Imports a subgraph in the node's scope, with these as its inputs, and gives its outputs.
    std::function<std::vector<ValueId>(const Graph&, const std::vector<ValueId>&)> import_subgraph;
  };

  Call(const Node& node, std::int64_t opset, std::vector<ValueId> inputs, Attributes attributes,
       Services services);

  // "Gather node 'embed'"
  std::string place() const { return node_.op_type + " node '" + origin_ + "'"; }
  std::int64_t opset() const { return opset_; }
  std::size_t output_count() const { return node_.outputs.size(); }
  std::size_t input_count() const { return inputs_.size(); }
  bool wants_output(std::size_t k) const { return k < output_count() && !node_.outputs[k].empty(); }

  bool has_input(std::size_t k) const { return k < inputs_.size() && inputs_[k] != ir::kNoValue; }
  ValueId input(std::size_t k);
  std::optional<ValueId> optional_input(std::size_t k);
  // Only these two accept a sequence.
  ValueId tensor_or_sequence(std::size_t k);
  std::vector<ValueId> sequence_input(std::size_t k);
  // At least one.
  std::vector<ValueId> all_inputs();
  // These check the input's type.
  ValueId float_input(std::size_t k);
  ValueId integer_input(std::size_t k);
  ValueId numeric_input(std::size_t k);
  ValueId input_of(std::size_t k, DataType type);
  // Throws unless the value's rank lies in [least, most].
  void require_rank(ValueId value, int least, int most = std::numeric_limits<int>::max()) const;
  void require_shape(ValueId value, const Dims& shape) const;
  void require_broadcast(ValueId value, const Dims& shape) const;

  // Whether the input is a constant, or shape arithmetic.
  bool is_known(std::size_t k);
  bool is_constant(std::size_t k);
  // Of any integer or Bool with one element: that element, if it is known.
  std::optional<Dim> known_element(ValueId value) const;
  // The contents of an input that must be known. If it is not, the error shows how to fix it.
  Dims known_dims(std::size_t k);

  std::vector<double> known_reals(std::size_t k);
  // As those, of an input with one element.
  Dim known_dim(std::size_t k);
  double known_real(std::size_t k);
  // The elements of a list of integers. Those that are not known are read during the run.
  Dims sizes(std::size_t k, const SizeLimits& limits = {});
  // A list that was an attribute before `opset`, and is input k from then on.
  std::optional<Dims> attribute_or_input(std::string_view name, std::size_t k, std::int64_t opset);

  // Unset if the node lacks it. `Kind` is one of Attribute::value's.
  template <class Kind>
  std::optional<Kind> attribute(std::string_view name) {
    const Attribute* found = find_attribute(name);
    if (found == nullptr) return std::nullopt;
    if (!std::holds_alternative<Kind>(found->value)) invalid("attribute '{}' has the wrong type", name);
    return std::get<Kind>(found->value);
  }
  template <class Kind>
  bool has(std::string_view name) {
    const Attribute* found = find_attribute(name);
    return found != nullptr && std::holds_alternative<Kind>(found->value);
  }
  template <class Kind>
  Kind required(std::string_view name) {
    std::optional<Kind> value = attribute<Kind>(name);
    if (!value) invalid("attribute '{}' is missing", name);
    return *std::move(value);
  }
  std::int64_t integer(std::string_view name, std::int64_t fallback);
  // In [1, 2^31).
  std::int64_t positive(std::string_view name, std::optional<std::int64_t> fallback = std::nullopt);
  // 0 or 1.
  bool flag(std::string_view name, bool fallback = false);
  double real(std::string_view name, float fallback);
  // One of `choices`, of which the first is the default.
  std::string_view choice(std::string_view name, std::initializer_list<std::string_view> choices);
  // The attribute "axis", counted from the start.
  int axis(int rank, std::int64_t fallback);
  // The attribute "axes".
  std::optional<std::vector<int>> axes(int rank);
  std::optional<ValueId> tensor(std::string_view name);
  std::vector<ValueId> subgraph(std::string_view name, const std::vector<ValueId>& inputs = {});
  const Attributes& attributes() const { return attributes_; }
  RandomSeeds& seeds() const { return services_.seeds; }
  KnownValues& known() const { return services_.known; }
  DataSizes& data_sizes() const { return services_.sizes; }
  bool keeps_rank() const { return services_.keeps_rank; }
  // For an attribute that cannot change the result.
  void ignore(std::string_view name) { find_attribute(name); }

  // For a node that another operator can express. That one is imported as of `opset`, under this node's name.
  std::vector<ValueId> lower_to(std::string_view op, std::vector<ValueId> inputs,
                                std::vector<Attribute> attributes = {}, std::size_t outputs = 1,
                                std::int64_t opset = 23) const;
  // The same, with as many outputs as this node, and with its attributes that have not been read.
  std::vector<ValueId> forward_to(std::string_view op, std::vector<ValueId> inputs,
                                  std::vector<Attribute> attributes = {}, std::int64_t opset = 23);
  // With kNoValue for those that are left out.
  std::vector<ValueId> given_inputs();
  const std::string& op_type() const { return node_.op_type; }

  // Throws Unsupported if an input or an attribute was never read.
  void check_all_read() const;

 private:
  const Attribute* find_attribute(std::string_view name);
  ValueId checked_input(std::size_t k, bool (*accepts)(DataType), std::string_view expected);
  std::vector<ir::Scalar> known_scalars(std::size_t k);
  std::string describe_input(std::size_t k) const;

  const Node& node_;
  std::int64_t opset_;
  std::vector<ValueId> inputs_;
  Attributes attributes_;
  Services services_;
  std::string origin_ = services_.emitter.origin();
  std::set<std::size_t> inputs_read_;
  std::set<std::string_view> attributes_read_;
};

// An attribute for Call::lower_to().
inline Attribute setting(std::string name, decltype(Attribute::value) value) {
  return {.name = std::move(name), .value = std::move(value)};
}

// Counts a negative axis from the end, and checks its range.
int resolve_axis(std::int64_t axis, int rank);
// In the order given. None may repeat.
std::vector<int> resolve_axes(const Dims& axes, int rank);

}  // namespace tare::onnx
