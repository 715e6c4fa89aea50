#include "ir/core/graph_builder.h"

#include <algorithm>
#include <numeric>

#include "ir/core/indexing.h"

namespace tare::ir {
namespace {

bool is_empty(const Dims& shape) { return std::find(shape.begin(), shape.end(), Dim(0)) != shape.end(); }

// A narrow integer's extremes are its own, not Int64's.
Scalar stored_identity(Op reduction, DataType type) {
  if (!is_integer(type) || size_of(type) == 8 || reduction < Op::ReduceMin)
    return identity_of(reduction, compute_type(type));
  return {.integer = reduction == Op::ReduceMin ? highest_of(type) : lowest_of(type)};
}

void require_one_type(std::string_view primitive, DataType a, DataType b) {
  if (a != b) {
    fail(ErrorCode::InvalidModel, "a {} is given both {} and {}; its operands must have one type", primitive,
         name_of(a), name_of(b));
  }
}

Dims joined(Dims first, const Dims& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

View broadcast_batch(const View& matrices, const Dims& batch) {
  View view = matrices;
  view.shape = joined(batch, Dims(matrices.shape.end() - 2, matrices.shape.end()));
  for (std::size_t axis = 0; axis + 2 < matrices.shape.size(); ++axis) {
    if (matrices.shape[axis] == 1) view.strides[axis] = 0;
  }
  view.strides.insert(view.strides.begin(), view.shape.size() - matrices.shape.size(), 0);
  return view;
}

}  // namespace

Dim GraphBuilder::add_symbol(const Symbol& symbol) {
  graph_.symbols.push_back(symbol);
  return Dim::symbol(static_cast<int>(graph_.symbols.size()) - 1, symbol.min, symbol.opt, symbol.max,
                     symbol.name);
}

ValueId GraphBuilder::input(std::string name, DataType type, Dims shape) {
  admit_shape(shape);
  return graph_.inputs.emplace_back(graph_.add_value({std::move(name), type, std::move(shape)}));
}

ValueId GraphBuilder::constant(std::string name, DataType type, Dims shape, Bytes data) {
  Value value{std::move(name), type, std::move(shape), std::move(data)};
  ensure(value.bytes() == static_cast<std::int64_t>(value.data->size()), "a constant's data fills its shape");
  return graph_.add_value(std::move(value));
}

void GraphBuilder::output(std::string name, ValueId value) {
  const std::string origin = std::exchange(origin_, {});
  const ValueId copy = reshape(value, shape(value));
  origin_ = origin;
  graph_.values[copy].name = std::move(name);
  graph_.outputs.push_back(copy);
}

ValueId GraphBuilder::add_empty(DataType type, const Dims& shape) {
  return constant(origin_, type, shape, {});
}

ValueId GraphBuilder::add_node(Primitive primitive, const Dims& axes, DataType type, const Dims& shape,
                               const ElementFunction& element) {
  admit_shape(shape);
  if (is_empty(shape)) return add_empty(type, shape);
  admit_shape(axes);
  BodyBuilder body(graph_);
  const Ref value = element(body, axis_variables(axes));
  ensure(body.type_of(value) == compute_type(type), "an element has its tensor's compute type");
  const ValueId result = graph_.add_value({origin_, type, shape});
  body.store(result, dense_offset(shape), value);
  Node node{std::move(primitive), axes, body.finish()};
  if (!origin_.empty()) node.origins.push_back(origin_);
  graph_.nodes.push_back(std::move(node));
  return result;
}

std::vector<ValueId> GraphBuilder::invoke(std::shared_ptr<const Routine> routine, const Dims& sizes,
                                          std::vector<ValueId> operands,
                                          const std::vector<ResultType>& results) {
  std::vector<ValueId> values;
  values.reserve(results.size());
  for (const ResultType& result : results) {
    admit_shape(result.shape);
    values.push_back(graph_.add_value({origin_, result.type, result.shape}));
  }
  Node& node =
      graph_.nodes.emplace_back(Node{Invoke{std::move(routine), std::move(operands), values}, sizes});
  if (!origin_.empty()) node.origins.push_back(origin_);
  return values;
}

ValueId GraphBuilder::map(DataType type, const Dims& shape, const ElementFunction& element) {
  return add_node(Map{}, shape, type, shape, element);
}

ValueId GraphBuilder::reduce(Op reduction, DataType type, const Dims& shape, const Dims& window,
                             const ElementFunction& element) {
  const auto identity_in = [&](BodyBuilder& body) {
    return body.constant(type, stored_identity(reduction, type));
  };
  if (is_empty(window))
    return map(type, shape, [&](BodyBuilder& body, const Dims&) { return identity_in(body); });
  // A kernel's rows are never empty: one that the data empties holds the identity.
  if (may_be_empty(window)) {
    Dims padded;
    for (const Dim& size : window) padded.push_back(max(size, 1));
    return reduce(reduction, type, shape, padded, [&](BodyBuilder& body, const Dims& at) {
      const Ref value = element(body, at);
      return body.select(body.index_less(0, product(window)), value, identity_in(body));
    });
  }
  if (product(window) == 1) {
    return map(type, shape, [&](BodyBuilder& body, const Dims& position) {
      return element(body, joined(position, Dims(window.size(), 0)));
    });
  }
  return add_node(
      Reduce{static_cast<int>(shape.size())}, joined(shape, window), type, shape,
      [&](BodyBuilder& body, const Dims& at) { return body.apply(reduction, element(body, at)); });
}

void GraphBuilder::check(const Dims& axes, const ElementFunction& element) {
  if (is_empty(axes)) return;
  BodyBuilder body(graph_);
  element(body, axis_variables(axes));
  if (Node node{Check{}, axes, body.finish(), {origin_}}; has_checks(node.body))
    graph_.nodes.push_back(std::move(node));
}

ValueId GraphBuilder::reduce_axes(Op reduction, DataType type, ValueId value, const std::vector<int>& axes) {
  Dims kept = shape(value), window;
  std::vector<int> sorted = axes;
  std::sort(sorted.begin(), sorted.end());
  sorted.erase(std::unique(sorted.begin(), sorted.end()), sorted.end());
  for (const int axis : sorted) window.push_back(std::exchange(kept.at(axis), 1));
  return reduce(reduction, type, kept, window, [&](BodyBuilder& body, const Dims& at) {
    Dims position(at.begin(), at.begin() + kept.size());
    for (std::size_t i = 0; i < sorted.size(); ++i) position[sorted[i]] = at[kept.size() + i];
    return body.convert(body.load(value, position), type);
  });
}

ValueId GraphBuilder::reshape(ValueId value, const Dims& shape) {
  if (!same_size(product(shape), graph_[value].count())) {
    fail(ErrorCode::InvalidModel, "cannot reshape {} to {}: the numbers of elements differ",
         shape_text(graph_[value].shape), shape_text(shape));
  }
  return map(type(value), shape,
             [&](BodyBuilder& body, const Dims& at) { return body.load_flat(value, flatten(at, shape)); });
}

ValueId GraphBuilder::expand(ValueId value, const Dims& shape) {
  if (shape == graph_[value].shape) return value;
  return map(type(value), shape,
             [&](BodyBuilder& body, const Dims& at) { return body.load_broadcast(value, at); });
}

ValueId GraphBuilder::transpose(ValueId value, const std::vector<int>& order) {
  const Dims from = shape(value);
  std::vector<int> axes(from.size());
  std::iota(axes.begin(), axes.end(), 0);
  if (!std::is_permutation(order.begin(), order.end(), axes.begin(), axes.end())) {
    fail(ErrorCode::InvalidModel, "a transpose of {} must name each of its axes once", shape_text(from));
  }
  Dims to;
  for (const int axis : order) to.push_back(from[axis]);
  return map(type(value), to, [&](BodyBuilder& body, const Dims& at) {
    Dims position(at.size());
    for (std::size_t axis = 0; axis < at.size(); ++axis) position[order[axis]] = at[axis];
    return body.load(value, position);
  });
}

ValueId GraphBuilder::softmax(ValueId value, int first_axis, int end_axis) {
  std::vector<int> axes(end_axis - first_axis);
  std::iota(axes.begin(), axes.end(), first_axis);
  const DataType wide = compute_type(type(value));
  const ValueId peak = reduce_axes(Op::ReduceMax, wide, value, axes);
  const ValueId weights = map(wide, shape(value), [&](BodyBuilder& body, const Dims& at) {
    const Ref element = body.load(value, at);
    return body.apply(Op::Exp, body.apply(Op::Sub, element, body.load_broadcast(peak, at)));
  });
  const ValueId total = reduce_axes(Op::ReduceSum, wide, weights, axes);
  return map(type(value), shape(value), [&](BodyBuilder& body, const Dims& at) {
    const Ref weight = body.load(weights, at);
    return body.apply(Op::Div, weight, body.load_broadcast(total, at));
  });
}

ValueId GraphBuilder::matmul(ValueId a, ValueId b) {
  const Dims left = shape(a), right = shape(b);
  if (left.size() < 2 || right.size() < 2 || !same_size(left.back(), right[right.size() - 2])) {
    fail(ErrorCode::InvalidModel, "cannot multiply a matrix of shape {} by one of shape {}", shape_text(left),
         shape_text(right));
  }
  const DataType result = type(a);
  require_one_type("matrix product", result, type(b));
  const Dims batch = broadcast(Dims(left.begin(), left.end() - 2), Dims(right.begin(), right.end() - 2));
  const Dims axes = joined(batch, {left[left.size() - 2], right.back()});
  // The operands' views must have the very sizes of the product.
  const auto resized = [&](ValueId operand, const Dims& matrix) {
    Dims sizes = shape(operand);
    const Dims whole = joined(batch, matrix);
    std::transform(sizes.rbegin(), sizes.rend(), whole.rbegin(), sizes.rbegin(),
                   [](const Dim& own, const Dim& common) { return own == 1 ? own : common; });
    return expand(operand, sizes);
  };
  const Dim depth = better_of(left.back(), right[right.size() - 2]);
  const ValueId same_a = resized(a, {axes[batch.size()], depth}), same_b = resized(b, {depth, right.back()});
  if (same_a != a || same_b != b) return matmul(same_a, same_b);
  if (left.back() == 0) {
    return map(result, axes, [&](BodyBuilder& body, const Dims&) { return body.number(result, 0); });
  }
  if (may_be_empty({left.back()})) {
    const auto padded = [&](ValueId operand, std::size_t from_end) {
      Dims sizes = shape(operand);
      sizes[sizes.size() - from_end] = max(left.back(), 1);
      return map(result, sizes, [&](BodyBuilder& body, const Dims& at) {
        const Ref element = body.load(operand, at);
        return body.select(body.index_less(0, left.back()), element, body.number(result, 0));
      });
    };
    const ValueId padded_a = padded(a, 1);
    return matmul(padded_a, padded(b, 2));
  }
  return add_node(
      Matmul{broadcast_batch(graph_.view_of(a), batch), broadcast_batch(graph_.view_of(b), batch)}, axes,
      result, axes, [&](BodyBuilder& body, const Dims&) { return body.result(result); });
}

ValueId GraphBuilder::conv(ValueId input, ValueId weights, const ConvGeometry& geometry) {
  const Dims image = shape(input), filter = shape(weights);
  const std::size_t rank = image.size();
  if (rank < 3 || filter.size() != rank || geometry.groups < 1 ||
      !same_size(image[1], filter[1] * geometry.groups) || !exact_div(filter[0], geometry.groups) ||
      is_empty(filter)) {
    fail(ErrorCode::InvalidModel, "weights of shape {} in {} group(s) do not fit an input of shape {}",
         shape_text(filter), geometry.groups, shape_text(image));
  }
  if (Dims fitted = image;
      std::exchange(fitted[1], filter[1] * geometry.groups) != filter[1] * geometry.groups)
    return conv(expand(input, fitted), weights, geometry);
  const DataType result = type(input);
  require_one_type("convolution", result, type(weights));
  for (const std::size_t count : {geometry.strides.size(), geometry.dilations.size(),
                                  geometry.pads_before.size(), geometry.pads_after.size()}) {
    if (count != rank - 2)
      fail(ErrorCode::InvalidModel, "strides, dilations and pads must cover {} axes", rank - 2);
  }
  Dims axes{image[0]};
  for (std::size_t i = 0; i < rank - 2; ++i) {
    if (geometry.strides[i] < 1 || geometry.dilations[i] < 1) {
      fail(ErrorCode::InvalidModel, "strides and dilations must be 1 or more");
    }
    const Dim reach = (filter[i + 2] - 1) * geometry.dilations[i] + 1;
    const Dim padded = image[i + 2] + geometry.pads_before[i] + geometry.pads_after[i];
    if (!require(SizeRule::AtLeast, padded, reach) || !require(SizeRule::AtLeast, image[i + 2], 1)) {
      fail(ErrorCode::InvalidModel, "the window of weights {} is larger than the padded input {}",
           shape_text(filter), shape_text(image));
    }
    axes.push_back(max(floor_div(padded - reach, geometry.strides[i]) + 1, 1));
  }
  axes.push_back(filter[0]);

  std::vector<int> channels_last(rank), channels_first(rank);
  std::iota(channels_last.begin(), channels_last.end(), 0);
  channels_first = channels_last;
  std::rotate(channels_last.begin() + 1, channels_last.begin() + 2, channels_last.end());
  std::rotate(channels_first.begin() + 1, channels_first.end() - 1, channels_first.end());
  const View pixels = graph_.view_of(transpose(input, channels_last));
  const View taps = graph_.view_of(transpose(weights, channels_last));
  const Conv conv{pixels, taps, geometry.groups, geometry.strides, geometry.dilations, geometry.pads_before};
  return transpose(
      add_node(conv, axes, result, axes, [&](BodyBuilder& body, const Dims&) { return body.result(result); }),
      channels_first);
}

}  // namespace tare::ir
