#pragma once

#include <cstddef>
#include <cstdint>

// Bounds on what a model may ask for, each far above real models. docs/operators.md states them.
namespace tare::onnx {

constexpr int kNewestOpset = 27;

constexpr std::size_t kMaxRank = 16;
constexpr std::int64_t kMaxElements = std::int64_t{1} << 40;
// Of subgraphs and of function calls.
constexpr int kMaxNesting = 32;
// With functions expanded.
constexpr std::int64_t kMaxNodes = 2'000'000;
// Of the tensors that SplitToSequence gives.
constexpr std::int64_t kMaxSequence = 1 << 16;
// Of a size from data. A larger bound that the builder finds is of no use, so it asks for one.
constexpr std::int64_t kMaxInferredBound = 1 << 22;
// The work, in elements, of computing a constant that an operator needs, such as a shape.
constexpr std::int64_t kMaxEvaluatedElements = std::int64_t{1} << 26;

}  // namespace tare::onnx
