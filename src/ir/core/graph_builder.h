#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "ir/core/body_builder.h"
#include "ir/core/size_facts.h"

namespace tare::ir {

// Gives one element of a result, at a position.
using ElementFunction = std::function<Ref(BodyBuilder& body, const Dims& position)>;

struct ConvGeometry {
  std::int64_t groups = 1;
  std::vector<std::int64_t> strides, dilations;  // one for each spatial axis
  Dims pads_before, pads_after;
};

struct ResultType {
  DataType type{};
  Dims shape;
};

// Appends nodes to a graph, with dense results. This is where the primitives' shape rules live:
// operands that break them throw InvalidModel. An empty result becomes a constant, and its function is not
// called. The graph must outlive the builder.
class GraphBuilder {
 public:
  explicit GraphBuilder(Graph& graph) : graph_(graph), facts_(graph) {}

  Graph& graph() { return graph_; }
  // By value, since adding a value moves the others.
  Dims shape(ValueId value) const { return graph_[value].shape; }
  DataType type(ValueId value) const { return graph_[value].type; }

  // Later nodes, and their results, are credited to this ONNX node.
  void set_origin(std::string origin) { origin_ = std::move(origin); }

  const std::string& origin() const { return origin_; }

  Dim add_symbol(const Symbol& symbol);
  ValueId input(std::string name, DataType type, Dims shape);
  ValueId constant(std::string name, DataType type, Dims shape, Bytes data);
  // Makes a copy of `value` an output. Fusion removes the copy.
  void output(std::string name, ValueId value);

  SizeFacts& facts() { return facts_; }
  // Whether the size can obey the rule. Unless that is proved, it is taken to be so, and the run checks it.
  bool require(SizeRule rule, const Dim& size, const Dim& limit, std::string reason = {});
  // The size, in a form that is seen to be `least` or more. Throws InvalidModel if it never is.
  Dim at_least(const Dim& size, std::int64_t least);
  bool same_size(const Dim& a, const Dim& b) { return require(SizeRule::Equal, a, b); }
  // Of two sizes that must be equal, the one that is better to go on with.
  Dim better_of(const Dim& a, const Dim& b) const;
  bool same_shape(const Dims& a, const Dims& b);
  // The shape that two shapes broadcast to. Throws InvalidModel if there is none.
  Dims broadcast(const Dims& a, const Dims& b);

  // The function's result must have the compute type of `type`.
  ValueId map(DataType type, const Dims& shape, const ElementFunction& element);
  // `element` is given a position in `shape` followed by one in `window`.
  ValueId reduce(Op reduction, DataType type, const Dims& shape, const Dims& window,
                 const ElementFunction& element);
  // Reduces the listed axes of `value`, which stay as size 1. The result has type `type`.
  ValueId reduce_axes(Op reduction, DataType type, ValueId value, const std::vector<int>& axes);

  // A Check node, for what no result's body can check. The function calls BodyBuilder::check().
  void check(const Dims& axes, const ElementFunction& element);

  ValueId reshape(ValueId value, const Dims& shape);
  // For a shape that the value's own is known to broadcast to. Returns the value itself if that is its own.
  ValueId expand(ValueId value, const Dims& shape);
  // Axis k of the result is axis order[k] of `value`.
  ValueId transpose(ValueId value, const std::vector<int>& order);
  // Over a run of adjacent axes [first_axis, end_axis).
  ValueId softmax(ValueId value, int first_axis, int end_axis);

  // (batch..., M, K) by (batch..., K, N), both of rank 2 or more; the batch axes broadcast.
  ValueId matmul(ValueId a, ValueId b);
  // In ONNX's layout: (N, C, spatial...) with weights (outputs, C / groups, window...).
  ValueId conv(ValueId input, ValueId weights, const ConvGeometry& geometry);

  // `sizes` become the node's axes. None may be the constant 0.
  std::vector<ValueId> invoke(std::shared_ptr<const Routine> routine, const Dims& sizes,
                              std::vector<ValueId> operands, const std::vector<ResultType>& results);

 private:
  void admit_shape(const Dims& shape);
  std::optional<Dim> broadcast_size(const Dim& a, const Dim& b);
  ValueId add_empty(DataType type, const Dims& shape);
  ValueId add_node(Primitive primitive, const Dims& axes, DataType type, const Dims& shape,
                   const ElementFunction& element);

  Graph& graph_;
  SizeFacts facts_;
  std::string origin_;
};

}  // namespace tare::ir
