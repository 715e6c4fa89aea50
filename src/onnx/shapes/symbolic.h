#pragma once

#include <functional>
#include <optional>
#include <variant>
#include <vector>

#include "ir/core/graph.h"
#include "onnx/shapes/real_size.h"

namespace tare::onnx {

// numerator / denominator. Integers and Bools have denominator 1; others let a size pass through floats, as
// in floor(height * 0.5).
struct Ratio {
  Dim numerator;
  std::int64_t denominator = 1;
};

// A constant, or an expression over the sizes of inputs.
using Symbolic = std::variant<ir::Scalar, Ratio, RealSize>;

struct Element {
  ir::ValueId value = ir::kNoValue;
  std::int64_t offset = 0;

  auto operator<=>(const Element&) const = default;
};

// The value of an integer or a Bool.
Dim to_dim(const Symbolic& value);

// The elements of a small Map's or Reduce's one result. Unset if the node is large, or does something that a
// Dim cannot express exactly.
std::optional<std::vector<Symbolic>> evaluate_symbolically(
    const ir::Graph& graph, const ir::Node& node,
    const std::function<Symbolic(ir::ValueId source, std::int64_t offset)>& load);

// One element of a Map's result, where other elements may not be known: its value, or else an element that it
// is a copy of, or else nothing.
std::variant<std::monostate, Symbolic, Element> trace_element(
    const ir::Graph& graph, const ir::Node& node, std::int64_t offset,
    const std::function<std::optional<Symbolic>(ir::ValueId source, std::int64_t offset)>& load);

}  // namespace tare::onnx
