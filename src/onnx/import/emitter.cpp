#include "onnx/import/emitter.h"

#include <algorithm>
#include <numeric>

#include "base/dim_table.h"
#include "ir/core/indexing.h"
#include "onnx/import/tensor.h"
#include "onnx/proto/errors.h"

namespace tare::onnx {
namespace {

ir::ElementFunction element_of(DataType type, const Formula& formula) {
  return [type, &formula](ir::BodyBuilder& body, const Dims& position) {
    return formula(At(body, position)).to(type).ref();
  };
}

}  // namespace

ValueId Emitter::compute(DataType type, const Dims& shape, const Formula& formula) {
  check_shape(shape);
  return map(type, shape, element_of(type, formula));
}

ValueId Emitter::combine(Op reduction, DataType type, const Dims& shape, const Dims& window,
                         const Formula& formula) {
  check_shape(shape);
  check_shape(window);
  return reduce(reduction, type, shape, window, element_of(type, formula));
}

ValueId Emitter::rearrange(ValueId value, const Dims& shape, const std::function<Dims(const At&)>& source) {
  return compute(type(value), shape, [&](const At& at) { return at.load(value, source(at)); });
}

ValueId Emitter::each(DataType type, ValueId value, const std::function<Expr(Expr)>& formula) {
  return compute(type, shape(value), [&](const At& at) { return formula(at(value)); });
}

ValueId Emitter::cast(ValueId value, DataType to) {
  if (type(value) == to) return value;
  return each(to, value, [&](Expr x) { return x.stored_as(to); });
}

ValueId Emitter::reshaped(ValueId value, const Dims& new_shape) {
  check_shape(new_shape);
  return shape(value) == new_shape ? value : reshape(value, new_shape);
}

ValueId Emitter::move_axis(ValueId value, int from, int to) {
  if (from == to) return value;
  std::vector<int> order = axis_range(0, rank(value));
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return transpose(value, order);
}

ValueId Emitter::slice(ValueId value, int axis, const Dim& start, const Dim& size) {
  Dims sliced = shape(value);
  if (sliced[axis] == size) return value;
  sliced[axis] = size;
  return rearrange(value, sliced, [&](const At& at) { return at.with(axis, at[axis] + start); });
}

ValueId Emitter::concat(const std::vector<ValueId>& parts, int axis) {
  Dims whole = shape(parts.front());
  std::vector<ValueId> filled;
  Dims starts{0};
  for (const ValueId value : parts) {
    const Dims sizes = shape(value);
    if (sizes.size() == whole.size()) whole[axis] = sizes[axis];
    if (!same_shape(sizes, whole) || type(value) != type(parts.front())) {
      invalid("cannot join {} {} and {} {} along axis {}", name_of(type(parts.front())),
              shape_text(shape(parts.front())), name_of(type(value)), shape_text(sizes), axis);
    }
    for (std::size_t other = 0; other < whole.size(); ++other)
      whole[other] = better_of(whole[other], sizes[other]);
    if (sizes[axis] == 0) continue;
    filled.push_back(value);
    starts.push_back(starts.back() + sizes[axis]);
  }
  whole[axis] = simplest(starts.back());
  if (filled.size() == 1) return expand(filled.front(), whole);
  // A node's code grows with its parts, and the passes' work with their square, so many are joined in groups.
  constexpr std::size_t kMostParts = 64;
  if (filled.size() > kMostParts) {
    std::vector<ValueId> groups;
    for (auto first = filled.begin(); first != filled.end();) {
      const auto end = std::ranges::next(first, kMostParts, filled.end());
      groups.push_back(concat({std::exchange(first, end), end}, axis));
    }
    return concat(groups, axis);
  }
  const ValueId result = compute(type(parts.front()), whole, [&](const At& at) {
    const auto load = [&](std::size_t k) {
      const Dim size = max(starts[k + 1] - starts[k], 1);
      return at.load(filled[k], at.with(axis, floor_mod(at[axis] - starts[k], size)));
    };
    Expr element = load(filled.size() - 1);
    for (std::size_t k = filled.size() - 1; k-- > 0;) {
      const Expr loaded = load(k);
      element = select(at.less(at[axis], starts[k + 1]), loaded, element);
    }
    return element;
  });
  return filled.size() == 2 ? noting(result, {filled[0], filled[1], axis}) : result;
}

ValueId Emitter::noting(ValueId value, const ir::RowWrite& write) {
  graph().values[value].row_write = std::make_shared<ir::RowWrite>(write);
  return value;
}

ValueId Emitter::stack(std::vector<ValueId> parts) {
  for (ValueId& value : parts) value = reshaped(value, with_axis(shape(value), 0, 1));
  return concat(parts, 0);
}

ValueId Emitter::pad(ValueId value, const Dims& before, const Dims& padded, ValueId fill) {
  const Dims from = shape(value);
  if (from == padded && before == Dims(from.size(), 0)) return value;
  return compute(type(value), padded, [&](const At& at) {
    if (product(from) == 0) return at(fill);
    Dims source, wrapped;
    for (std::size_t axis = 0; axis < from.size(); ++axis) {
      source.push_back(at[axis] - before[axis]);
      wrapped.push_back(floor_mod(source.back(), max(from[axis], 1)));
    }
    const Expr is_inside = at.inside(source, from), element = at.load(value, wrapped);
    return select(is_inside, element, at(fill));
  });
}

ValueId Emitter::from_dims(DataType type, const Dims& shape, const Dims& elements) {
  if (std::ranges::all_of(elements, &Dim::is_constant)) {
    std::vector<std::byte> bytes(elements.size() * size_of(type));
    for (std::size_t i = 0; i < elements.size(); ++i) {
      const ir::Scalar element =
          ir::convert({.integer = elements[i].constant()}, DataType::Int64, compute_type(type));
      ir::write_scalar(&bytes[i * size_of(type)], type, element);
    }
    return constant("", type, shape, Bytes(std::move(bytes)));
  }
  return compute(type, shape, [&](const At& at) {
    const Dim offset = ir::flatten(at.position(), shape);
    Expr element = at.index(elements.back());
    for (auto i = std::ssize(elements) - 1; i-- > 0;) {
      const Expr here = at.index(elements[i]);
      element = select(at.less(offset, i + 1), here, element);
    }
    return element;
  });
}

ValueId Emitter::from_reals(DataType type, const Dims& shape, std::span<const double> elements) {
  std::vector<std::byte> bytes(elements.size() * size_of(type));
  for (std::size_t i = 0; i < elements.size(); ++i) {
    const ir::Scalar element = ir::convert({.real = elements[i]}, DataType::Float64, compute_type(type));
    ir::write_scalar(&bytes[i * size_of(type)], type, element);
  }
  return constant("", type, shape, Bytes(std::move(bytes)));
}

Dim Emitter::divide_evenly(const Dim& size, const Dim& parts) {
  if (const std::optional<Dim> quotient = exact_div(size, parts); quotient && parts.highest() > 0)
    return *quotient;
  Dim quotient = floor_div(size, parts);
  if (parts.highest() < 1 || !same_size(quotient * parts, size))
    invalid("a size of {} is no multiple of {}", size.text(), parts.text());
  return quotient;
}

ValueId Emitter::reduce_over(Op reduction, ValueId value, const std::vector<int>& axes) {
  return reduce_axes(reduction, compute_type(type(value)), value, axes);
}

ValueId Emitter::mean(ValueId value, const std::vector<int>& axes, std::optional<DataType> result) {
  Dim count = 1;
  for (const int axis : axes) count *= shape(value)[axis];
  const ValueId sum = reduce_over(Op::ReduceSum, value, axes);
  return compute(result.value_or(type(sum)), shape(sum), [&](const At& at) {
    const Expr total = at(sum);
    return total / at.index(count).to(total.type());
  });
}

ValueId Emitter::arg_extreme(Op reduction, ValueId value, int axis, bool takes_last) {
  const ValueId extreme = reduce_over(reduction, value, {axis});
  const ValueId candidates = compute(DataType::Int64, shape(value), [&](const At& at) {
    const Expr element = at(value), here = at.index(at[axis]),
               none = at.index(takes_last ? 0 : shape(value)[axis]);
    const Expr matches = equal(element, at(extreme));
    return select(is_float(element.type()) ? matches | is_nan(element) : matches, here, none);
  });
  return reduce_over(takes_last ? Op::ReduceMax : Op::ReduceMin, candidates, {axis});
}

ValueId Emitter::log_softmax(ValueId value, const std::vector<int>& axes) {
  const ValueId peak = reduce_over(Op::ReduceMax, value, axes);
  const auto shifted = [&](const At& at) {
    const Expr element = at(value);
    return element - at(peak);
  };
  const ValueId terms =
      compute(type(peak), shape(value), [&](const At& at) { return apply(Op::Exp, shifted(at)); });
  const ValueId sum = reduce_over(Op::ReduceSum, terms, axes);
  const ValueId log_sum = each(type(sum), sum, [](Expr x) { return apply(Op::Log, x); });
  return compute(type(value), shape(value), [&](const At& at) {
    const Expr element = shifted(at);
    return element - at(log_sum);
  });
}

ValueId Emitter::matrix_product(ValueId a, ValueId b) {
  const Dims left = shape(a), right = shape(b);
  if (left.size() < 2 || right.size() < 2 || left.back() != 1 || right[right.size() - 2] != 1 ||
      type(a) != type(b) || !is_float(type(a)))
    return matmul(a, b);
  return compute(type(a), broadcast(left, right), [&](const At& at) {
    const Expr factor = at(a);
    return factor * at(b);
  });
}

ValueId Emitter::numpy_matmul(ValueId a, ValueId b) {
  if (rank(a) == 0 || rank(b) == 0) invalid("a scalar cannot be multiplied as a matrix");
  const ValueId left = rank(a) == 1 ? reshape(a, {1, shape(a)[0]}) : a;
  const ValueId right = rank(b) == 1 ? reshape(b, {shape(b)[0], 1}) : b;
  const ValueId result = matrix_product(left, right);
  Dims sizes = shape(result);
  if (rank(a) == 1) sizes.erase(sizes.end() - 2);
  if (rank(b) == 1) sizes.pop_back();
  return reshaped(result, sizes);
}

ValueId Emitter::sequence(std::vector<ValueId> tensors) {
  const ValueId handle = constant("", DataType::Bool, {0}, Bytes());
  sequences_[handle] = std::move(tensors);
  return handle;
}

const std::vector<ValueId>* Emitter::as_sequence(ValueId value) const {
  const auto found = sequences_.find(value);
  return found != sequences_.end() ? &found->second : nullptr;
}

ValueId Emitter::run(Run tensors) {
  const ValueId handle = constant("", DataType::Bool, {0}, Bytes());
  runs_[handle] = std::move(tensors);
  return handle;
}

const Run* Emitter::as_run(ValueId value) const {
  const auto found = runs_.find(value);
  return found != runs_.end() ? &found->second : nullptr;
}

void Emitter::require_tensors(const std::vector<ValueId>& values, std::string_view role) const {
  for (const ValueId value : values) {
    if (as_sequence(value) != nullptr) unsupported("a sequence as {} is not supported", role);
  }
}

std::vector<int> axis_range(int first, int end) {
  std::vector<int> axes(std::max(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Dims part(const Dims& dims, std::size_t first, std::size_t end) {
  end = std::min(end, dims.size());
  return {dims.begin() + std::min(first, end), dims.begin() + end};
}

Dims joined(Dims front, const Dims& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Dims with_axis(Dims dims, int axis, const Dim& inserted) {
  dims.insert(dims.begin() + axis, inserted);
  return dims;
}

Dims without_axis(Dims dims, int axis) {
  dims.erase(dims.begin() + axis);
  return dims;
}

Dims clamped(Dims position, const Dims& extents) {
  for (std::size_t axis = 0; axis < position.size(); ++axis) {
    position[axis] = min(max(position[axis], 0), max(extents[axis] - 1, 0));
  }
  return position;
}

}  // namespace tare::onnx
