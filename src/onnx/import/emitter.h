#pragma once

#include <functional>
#include <map>
#include <span>
#include <vector>

#include "ir/core/graph_builder.h"
#include "onnx/import/expr.h"

namespace tare::onnx {

using Formula = std::function<Expr(const At& at)>;

// Consecutive tensors of a sequence, whose number may be known only at run time.
struct Run {
  Dim count;
  // Without `ends`, they have one shape, and lie along its first axis. With it, they differ in the size of
  // `axis`, and are joined along that, which is moved to the front. `ends` says where each one ends.
  ValueId elements = ir::kNoValue;
  std::optional<ValueId> ends;
  int axis = 0;
};

// A GraphBuilder that takes formulas, checks the limits on shapes, and knows the steps that operators share.
class Emitter : public ir::GraphBuilder {
 public:
  using GraphBuilder::GraphBuilder;

  int rank(ValueId value) const { return static_cast<int>(shape(value).size()); }

  // The formula's result is converted to `type`.
  ValueId compute(DataType type, const Dims& shape, const Formula& formula);
  // Combines the formula over `window`, whose axes follow those of `shape` in the position.
  ValueId combine(Op reduction, DataType type, const Dims& shape, const Dims& window, const Formula& formula);
  // Moves data: each element is that of `value` at source(at).
  ValueId rearrange(ValueId value, const Dims& shape, const std::function<Dims(const At& at)>& source);
  ValueId each(DataType type, ValueId value, const std::function<Expr(Expr)>& formula);

  // These return `value` itself if there is nothing to do.
  ValueId cast(ValueId value, DataType type);
  ValueId reshaped(ValueId value, const Dims& shape);
  ValueId move_axis(ValueId value, int from, int to);
  ValueId slice(ValueId value, int axis, const Dim& start, const Dim& size);
  ValueId concat(const std::vector<ValueId>& parts, int axis);
  // Records what else the value is, so that a state can be updated in place. Returns the value.
  ValueId noting(ValueId value, const ir::RowWrite& write);
  // Along a new first axis.
  ValueId stack(std::vector<ValueId> parts);
  // Places `value` at `before`, which may be negative, in a tensor of `shape` that is filled with a scalar.
  ValueId pad(ValueId value, const Dims& before, const Dims& shape, ValueId fill);

  // A constant or, if an element varies, a Map of indices.
  ValueId from_dims(DataType type, const Dims& shape, const Dims& elements);
  ValueId from_reals(DataType type, const Dims& shape, std::span<const double> elements);

  // Throws InvalidModel if there is always a remainder. Otherwise the run checks that there is none.
  Dim divide_evenly(const Dim& size, const Dim& parts);

  // Over `axes`, which stay as size 1. Unless a type is given, the result has the value's compute type.
  ValueId reduce_over(Op reduction, ValueId value, const std::vector<int>& axes);
  ValueId mean(ValueId value, const std::vector<int>& axes, std::optional<DataType> type = std::nullopt);
  // The first or the last index of the extreme that `reduction` finds along `axis`, which stays as size 1.
  ValueId arg_extreme(Op reduction, ValueId value, int axis, bool takes_last);
  ValueId log_softmax(ValueId value, const std::vector<int>& axes);

  // As matmul(), but an outer product is a Map. Its factors are often positions, which 16 bits would
  // spoil.
  ValueId matrix_product(ValueId a, ValueId b);
  // As matrix_product(), but an operand may be a vector.
  ValueId numpy_matmul(ValueId a, ValueId b);

  // A value that only stands for a list of others. No node may read it.
  ValueId sequence(std::vector<ValueId> tensors);
  // Null for a tensor.
  const std::vector<ValueId>* as_sequence(ValueId value) const;
  // A member of a sequence that stands for several tensors, and what such a member stands for.
  ValueId run(Run tensors);
  const Run* as_run(ValueId value) const;
  // Throws Unsupported if any is a sequence. `role` completes "a sequence as ...".
  void require_tensors(const std::vector<ValueId>& values, std::string_view role) const;

 private:
  std::map<ValueId, std::vector<ValueId>> sequences_;
  std::map<ValueId, Run> runs_;
};

// first, first + 1, ..., end - 1.
std::vector<int> axis_range(int first, int end);
// dims[first, end), or to the last.
Dims part(const Dims& dims, std::size_t first, std::size_t end = std::dynamic_extent);
Dims joined(Dims front, const Dims& back);
Dims with_axis(Dims dims, int axis, const Dim& inserted);
Dims without_axis(Dims dims, int axis);
// The nearest position that is in bounds.
Dims clamped(Dims position, const Dims& extents);

}  // namespace tare::onnx
