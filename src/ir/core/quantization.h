// A quantised tensor holds codes, and each stands for (code - zero point) * scale. Importers and passes write
// the two conversions in these forms, so that passes can find them again.
#pragma once

#include <optional>

#include "ir/core/body_builder.h"

namespace tare::ir {

// All operands but `code` are Float32. quantize() gives the compute type of `type`.
Ref quantize(BodyBuilder& body, Ref x, Ref scale, Ref zero, DataType type, bool saturates = true);
Ref dequantize(BodyBuilder& body, Ref code, Ref scale, Ref zero);

// Rounds a Float32 to an 8-bit float. What is out of range becomes the largest number, or else infinity or
// NaN.
Ref round_to_float8(BodyBuilder& body, Ref x, DataType type, bool saturates);

// A scale or a zero point, at each position of some axes.
struct Parameter {
  double number = 0;
  ValueId source = kNoValue;  // if set, it is loaded from here instead
  Dim index;

  bool is(double value) const { return source == kNoValue && number == value; }
  Parameter at(std::span<const Dim> position) const;
  // As a Float32, unless `type` says otherwise.
  Ref load(BodyBuilder& body, DataType type = DataType::Float32) const;
  bool operator==(const Parameter&) const = default;
};

// A Map that converts each element of `source`, and keeps its place.
struct Conversion {
  ValueId source = kNoValue;
  Parameter scale{1}, zero;
};
// Between floats and narrow codes. A dequantisation's result may also be an integer, with a scale of 1.
std::optional<Conversion> as_quantization(const Graph& graph, const Node& node);
std::optional<Conversion> as_dequantization(const Graph& graph, const Node& node);

// The body as a target runs it: codes are loaded as Float32 where they are used so, and so are integer sums,
// and a store quantises a Float32 itself. Going through an Int64 would be slow. No pass takes this form.
Body with_float_accesses(const Graph& graph, Body body);

// Whether the node reduces a whole tensor, and only to the largest or least of its elements and 0. Dynamic
// quantisation does that.
bool finds_only_peaks(const Node& node);

}  // namespace tare::ir
