#include "targets/cuda/rewrites/long_rows.h"

#include <algorithm>

#include "cuda/check.h"
#include "ir/core/verify.h"
#include "ir/eval/evaluate.h"
#include "passes/pipeline.h"
#include "support/random_graph.h"
#include "targets/cuda/rewrites/legalize.h"

namespace tare::testing {
namespace {

using namespace ir;

TEST(LongRows, SplittingKeepsTheMeaningOfAnyReduce) {
  int split = 0;
  const auto split_all = [&](Graph& graph) {
    for (const Node& node : std::exchange(graph.nodes, {})) {
      const bool reduces = std::ranges::any_of(node.body.code, is_reduction, &Instr::op);
      const bool splits = reduces && !uses_internal_symbol(graph, product(node.axes));
      const targets::cuda::RowCut cut{2 + split % 4, split % 3 == 0};
      split += splits ? 1 : 0;
      std::ranges::copy(splits ? targets::cuda::split_rows(graph, node, cut) : std::vector{node},
                        std::back_inserter(graph.nodes));
    }
  };
  for (unsigned seed = 6000; seed < 6300; ++seed) {
    SCOPED_TRACE(seed);
    Net net;
    const std::vector<Symbols> sizes = add_random_graph(net, seed);
    Graph graph = net.graph;
    passes::run_pipeline(graph, {.legalize = split_all});
    for (const Symbols& symbols : sizes) {
      const std::vector<Bytes> inputs = random_inputs(graph, symbols);
      const auto expected = evaluate(net.graph, inputs, symbols), actual = evaluate(graph, inputs, symbols);
      for (std::size_t i = 0; i < expected.size(); ++i)
        EXPECT_TRUE(elements_match(actual[i].span(), expected[i], graph[graph.outputs[i]].type, 1e-4));
    }
  }
  EXPECT_GT(split, 100);
}

// Over all but the first two axes. The centre is the mean only at the usual sizes.
ValueId normalized(Net& net, ValueId x) {
  const Dims shape = net.build.shape(x);
  const ValueId rows = net.build.reshape(x, {shape[0], shape[1], product(std::span(shape).subspan(2))});
  const auto sum = [&](ValueId value) { return net.build.reduce_axes(Op::ReduceSum, net.type, value, {2}); };
  const ValueId share = net.scalar(1.0 / static_cast<double>(net.build.shape(rows)[2].typical()));
  const ValueId centred = net.binary(Op::Sub, rows, net.binary(Op::Mul, sum(rows), share));
  const ValueId norm = net.unary(Op::Sqrt, sum(net.binary(Op::Mul, centred, centred)));
  return net.build.reshape(net.binary(Op::Div, centred, norm), shape);
}

TEST_F(Kernels, NormsOverLargeImagesFillTheGpu) {
  Net net;
  const Dim height = net.build.add_symbol({"height", 1, 128, 200});
  const ValueId image = net.build.transpose(net.input({1, height, 96, 32}), {0, 3, 1, 2});
  net.output(net.build.transpose(normalized(net, image), {0, 2, 3, 1}));
  check(net, {.kernel = "map", .tolerance = 1e-4, .sizes = {{1}, {128}, {37}}});
}

// GroupNorm of a channels-last image, whose mean is far from 0.
void add_group_norm(Net& net, const Dim& height, std::int64_t groups, std::int64_t each) {
  const ValueId pixels = net.binary(Op::Add, net.input({2, height, 75, groups * each}), net.scalar(20));
  const ValueId image = net.build.transpose(pixels, {0, 3, 1, 2});
  const ValueId normed = normalized(net, net.build.reshape(image, {2, groups, height * 75 * each}));
  net.output(net.build.transpose(net.build.reshape(normed, net.build.shape(image)), {0, 2, 3, 1}));
}

TEST(LongRows, AVarianceSharesThePassOfItsMean) {
  Net net;
  add_group_norm(net, 101, 8, 10);
  passes::run_pipeline(net.graph, {.legalize = [](Graph& graph) { targets::cuda::legalize(graph, {}); }});
  ASSERT_EQ(net.graph.nodes.size(), 3);
  EXPECT_EQ(targets::cuda::TargetOptions().match(net.graph, net.graph.nodes[0]).usual_kernel(0).tactic,
            "reduce across vector=4 parts=64");
}

TEST_F(Kernels, NormsOverGroupsOfChannels) {
  for (const std::int64_t each : {4, 10}) {
    Net net;
    add_group_norm(net, net.build.add_symbol({"height", 1, 101, 120}), 4, each);
    check(net, {.kernel = "reduce across", .tolerance = 1e-4, .sizes = {{1}, {101}, {7}}});
  }
}

TEST_F(Kernels, SoftmaxOverOneVeryLongRow) {
  Net net;
  check(net.output(net.build.softmax(net.input({1, 400'003}), 1, 2)), {.kernel = "map"});
}

}  // namespace
}  // namespace tare::testing
