#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <span>
#include <vector>

#include "ir/core/graph_builder.h"

namespace tare::testing {

using Symbols = std::vector<std::int64_t>;

std::int64_t size_at(const Dim& dim, const Symbols& symbols);

// Floats in [-scale, scale], or small integers. The same for the same seed.
Bytes random_elements(DataType type, std::int64_t count, unsigned seed, double scale = 1);
std::vector<Bytes> random_inputs(const ir::Graph& graph, const Symbols& symbols = {});

// Each float is within tolerance * (its own size + the tensor's root mean square). All else is equal.
::testing::AssertionResult elements_match(std::span<const std::byte> actual, const Bytes& expected,
                                          DataType type, double tolerance);

// A graph under construction, with the layers that tests keep needing. Weights are random.
struct Net {
  explicit Net(DataType element = DataType::Float32) : type(element) {}

  ir::ValueId input(const Dims& shape) { return input(shape, type); }
  ir::ValueId input(const Dims& shape, DataType element);
  ir::ValueId weights(const Dims& shape, double scale = 1);
  ir::ValueId scalar(double value);
  Net& output(ir::ValueId value);

  ir::ValueId unary(ir::Op op, ir::ValueId a);
  ir::ValueId binary(ir::Op op, ir::ValueId a, ir::ValueId b);
  ir::ValueId relu(ir::ValueId a) { return binary(ir::Op::Max, a, scalar(0)); }
  ir::ValueId linear(ir::ValueId a, std::int64_t columns);
  // With a bias. The window, stride, padding and dilation are the same along every spatial axis.
  ir::ValueId conv(ir::ValueId image, std::int64_t outputs, std::int64_t window, std::int64_t stride = 1,
                   std::int64_t pad = 0, std::int64_t groups = 1, std::int64_t dilation = 1);
  ir::ValueId batch_norm(ir::ValueId image);
  ir::ValueId max_pool(ir::ValueId image);  // 3x3, stride 2, padded by 1
  ir::ValueId concat(ir::ValueId a, ir::ValueId b, int axis);
  ir::ValueId slice(ir::ValueId a, int axis, const Dim& first, const Dim& count, std::int64_t step = 1);
  ir::ValueId layer_norm(ir::ValueId a);
  // 0 where a random flag is set and `masked` elsewhere.
  ir::ValueId mask(const Dims& shape, double masked);
  // On (batch, tokens, heads * depth) operands, as exporters write it.
  ir::ValueId attention(ir::ValueId q, ir::ValueId k, ir::ValueId v, std::int64_t heads,
                        ir::ValueId bias = ir::kNoValue, bool zeroes_nan = false);

  DataType type;
  ir::Graph graph;
  ir::GraphBuilder build{graph};
};

}  // namespace tare::testing
