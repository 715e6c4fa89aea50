// What 16-bit engines store, by the reference evaluation of the graph that the CUDA target is given.
#include <gmock/gmock.h>

#include <limits>

#include "builder/compile.h"
#include "ir/core/print.h"
#include "ir/eval/evaluate.h"
#include "support/tensors.h"
#include "targets/cuda/cuda_target.h"

namespace tare::testing {
namespace {

using namespace ir;

constexpr double kLowest = std::numeric_limits<float>::lowest();

Graph finished(Graph graph, const builder::CompileOptions& options, int architecture = 90) {
  const auto target = targets::cuda::make_target({.gpu = architecture_of(architecture), .compiles = false});
  passes::run_pipeline(graph, builder::pipeline_for(*target, options));
  return graph;
}

// With and without fusion, and with and without an attention kernel.
void expect_safe(const Net& net, const std::vector<Bytes>& inputs, const Symbols& symbols = {}) {
  const std::vector<Bytes> expected = evaluate(net.graph, inputs, symbols);
  for (const Precision precision : {Precision::Fp16, Precision::Bf16}) {
    for (const auto& [optimize, architecture] : {std::pair{true, 90}, {true, 80}, {false, 80}}) {
      const Graph graph = finished(net.graph, {.precision = precision, .optimize = optimize}, architecture);
      const std::vector<Bytes> actual = evaluate(graph, inputs, symbols);
      for (std::size_t i = 0; i < expected.size(); ++i) {
        EXPECT_TRUE(elements_match(actual[i].span(), expected[i], DataType::Float32,
                                   precision == Precision::Fp16 ? 5e-3 : 4e-2))
            << "output " << i << " of\n"
            << to_text(graph);
      }
    }
  }
}

std::vector<DataType> operand_types(const Graph& graph) {
  std::vector<DataType> types;
  for (const Node& node : graph.nodes) {
    if (!node.views().empty()) types.push_back(graph[node.views().front()->value].type);
  }
  return types;
}

TEST(SafeHalves, NormsOfLargeValues) {
  Net net;
  const Dim length = net.build.add_symbol({"length", 1, 64, 4096});
  const ValueId x = net.input({3, length});
  const ValueId count = net.build.map(net.type, {}, [&](BodyBuilder& body, const Dims&) {
    return body.convert(body.index(length), net.type);
  });
  const auto sum = [&](ValueId value) { return net.build.reduce_axes(Op::ReduceSum, net.type, value, {1}); };
  const ValueId centred = net.binary(Op::Sub, x, net.binary(Op::Div, sum(net.unary(Op::Abs, x)), count));
  const ValueId squares = sum(net.binary(Op::Mul, centred, centred));
  const ValueId variance = net.binary(Op::Div, squares, count), norm = net.unary(Op::Sqrt, squares);
  net.output(net.binary(Op::Div, centred, net.unary(Op::Sqrt, variance))).output(variance);
  net.output(net.binary(Op::Mul, centred, net.binary(Op::Div, net.scalar(1), norm))).output(norm);
  net.output(net.binary(Op::Mul, centred, net.binary(Op::Pow, variance, net.scalar(-0.5))));
  const ValueId row = net.build.reshape(x, {3, 1, length});
  net.output(net.unary(Op::Sqrt, net.build.matmul(row, net.build.transpose(row, {0, 2, 1}))));
  expect_safe(net, {random_elements(net.type, 3 * 4096, 0, 20000)}, {4096});
}

TEST(SafeHalves, MasksGivenAsAnInputWithAFullyMaskedRow) {
  for (const double masked : {-1e4, -1e12, kLowest, -std::numeric_limits<double>::infinity()}) {
    SCOPED_TRACE(masked);
    Net net;
    const ValueId x = net.input({1, 4, 16}), mask = net.input({1, 1, 4, 4});
    const ValueId both = net.binary(Op::Min, mask, net.build.transpose(mask, {0, 1, 3, 2}));
    net.output(net.attention(x, net.linear(x, 16), net.linear(x, 16), 2, both, true)).output(both);
    std::vector<float> entries(16);
    for (const int at : {1, 8, 9, 10, 11}) entries[at] = static_cast<float>(masked);
    expect_safe(net, {random_elements(net.type, 64, 0), Bytes::copy_of(std::as_bytes(std::span(entries)))});
  }
}

TEST(SafeHalves, ABiasThatGrowsWithDistance) {
  constexpr std::int64_t kKeys = 4096;
  Net net;
  std::vector<float> slopes(4 * kKeys);
  for (std::int64_t i = 0; i < 4 * kKeys; ++i) slopes[i] = 0.7071F * static_cast<float>(i % kKeys);
  const ValueId bias = net.build.constant("alibi", net.type, {1, 4, 1, kKeys},
                                          Bytes::copy_of(std::as_bytes(std::span(slopes))));
  const ValueId keys = net.input({1, kKeys, 32});
  net.output(net.attention(net.input({1, 2, 32}), keys, keys, 4, bias));
  expect_safe(net, random_inputs(net.graph));
}

TEST(SafeHalves, LinearAttentionWhoseTermsPass65504) {
  Net net;
  const auto positive = [&] { return net.unary(Op::Abs, net.input({2, 200, 16})); };
  const ValueId q = positive(), k = net.build.transpose(positive(), {0, 2, 1});
  const ValueId both = net.build.matmul(q, net.build.matmul(k, positive()));
  net.output(net.binary(Op::Div, net.slice(both, 2, 0, 15), net.slice(both, 2, 15, 1)));
  std::vector<Bytes> inputs;
  for (const unsigned seed : {0, 1, 2}) inputs.push_back(random_elements(net.type, 2 * 200 * 16, seed, 20));
  expect_safe(net, inputs);
}

TEST(SafeHalves, ProductsOfHugeValuesRunInFp32UntilANorm) {
  Net net;
  const ValueId large = net.build.matmul(net.input({4, 8}), net.weights({8, 8}, 1e9));
  net.output(net.linear(net.layer_norm(net.linear(large, 8)), 8));
  expect_safe(net, random_inputs(net.graph));
  EXPECT_THAT(operand_types(finished(net.graph, {.precision = Precision::Fp16})),
              ::testing::ElementsAre(DataType::Float32, DataType::Float32, DataType::Float16));
}

TEST(SafeHalves, MasksNormsAndOpenLimitsLeaveProductsIn16Bits) {
  Net net;
  const ValueId x = net.binary(Op::Min, net.input({2, 5, 16}), net.scalar(-kLowest));
  const ValueId mixed = net.attention(x, x, net.linear(x, 16), 2, net.mask({2, 1, 1, 5}, kLowest));
  net.output(net.linear(net.layer_norm(mixed), 8));
  EXPECT_THAT(operand_types(finished(net.graph, {.precision = Precision::Fp16})),
              ::testing::Each(DataType::Float16));
  EXPECT_THAT(operand_types(finished(net.graph, {.precision = Precision::Bf16})),
              ::testing::Each(DataType::BFloat16));
}

}  // namespace
}  // namespace tare::testing
