// Small nodes in a row, through which one cluster takes each sample.
#include "cuda/check.h"
#include "targets/cuda/families/pointwise/sample_chain.h"

namespace tare::testing {
namespace {

using namespace ir;
using enum DataType;

ValueId mean(Net& net, ValueId x, const std::vector<int>& axes) {
  double count = 1;
  for (const int axis : axes) count *= static_cast<double>(net.build.shape(x)[axis].typical());
  return net.binary(Op::Mul, net.build.reduce_axes(Op::ReduceSum, net.type, x, axes), net.scalar(1 / count));
}

// Takes (batch, height, width, channels), and gives a view of it with the channels second.
ValueId image(Net& net, const Dims& shape) { return net.build.transpose(net.input(shape), {0, 3, 1, 2}); }
Net& output_image(Net& net, ValueId x) { return net.output(net.build.transpose(x, {0, 2, 3, 1})); }

ValueId gate_of(Net& net, ValueId x, std::int64_t hidden) {
  const ValueId squeezed = net.relu(net.conv(mean(net, x, {2, 3}), hidden, 1));
  return net.unary(Op::Sigmoid, net.conv(squeezed, net.build.shape(x)[1].constant(), 1));
}

// Whatever the cost model says.
Check fused(std::string kernel, std::vector<Symbols> sizes = {{}}) {
  Check options{.kernel = std::move(kernel), .sizes = std::move(sizes)};
  std::ranges::find(options.families, "per_sample", &targets::cuda::Family::name)->matches =
      [](const targets::cuda::Workload& workload) {
        const std::size_t count = targets::cuda::SampleChain::longest(workload);
        return count > 1 ? count : 0;
      };
  return options;
}

TEST_F(Kernels, PerSampleSqueezesAndExcitesAwkwardShapes) {
  for (const auto& [type, batch, channels, hidden] : {std::tuple(Float16, 3, 336, 84),
                                                      {Float16, 1, 48, 5},
                                                      {BFloat16, 20, 162, 13},
                                                      {Float32, 2, 520, 40},
                                                      {Float16, 70, 24, 8}}) {
    Net net(type);
    const ValueId x = image(net, {batch, 7, 5, channels});
    check(output_image(net, net.binary(Op::Mul, x, gate_of(net, x, hidden))),
          fused("per_sample reduce,product,product,map"));
  }
}

TEST_F(Kernels, PerSampleOverSymbolicSizesStoresWhatOthersRead) {
  Net net(Float16);
  const ValueId x = image(
      net, {net.build.add_symbol({"batch", 1, 4, 9}), net.build.add_symbol({"height", 1, 9, 40}), 6, 200});
  const ValueId gate = gate_of(net, x, 72);
  check(output_image(net, net.binary(Op::Mul, x, gate)).output(gate),
        fused("per_sample reduce,product,product,map", {{1, 1}, {3, 40}, {9, 2}}));
}

TEST_F(Kernels, PerSampleTakesAProductOfMoreColumnsThanThreads) {
  Net net(Float16);
  check(net.output(net.linear(net.relu(net.linear(net.input({100, 24}), 9)), 1100)),
        fused("per_sample product,product"));
}

TEST_F(Kernels, PerSampleTakesANormThatWasCutIntoChunks) {
  Net net(Float16);
  const ValueId x = net.input({3, 61000});
  const ValueId centred = net.binary(Op::Sub, x, mean(net, x, {1}));
  const ValueId spread = net.unary(Op::Sqrt, mean(net, net.binary(Op::Mul, centred, centred), {1}));
  check(net.output(net.binary(Op::Div, centred, spread)), fused("per_sample reduce,reduce,map"));
}

TEST_F(Kernels, PerSamplePassesLargeValuesThroughMemory) {
  Net net(Float16);
  const ValueId pooled = net.max_pool(image(net, {3, 30, 26, 40}));
  check(output_image(net, net.binary(Op::Mul, pooled, gate_of(net, pooled, 8))),
        fused("per_sample reduce,reduce,product,product,map"));
}

TEST(PerSample, EndsBeforeANodeThatReadsAnotherSample) {
  for (const bool crosses : {false, true}) {
    Net net(Float16);
    const ValueId x = image(net, {4, 7, 7, 64}), gate = gate_of(net, x, 16);
    output_image(net, net.binary(Op::Mul, x, crosses ? net.slice(gate, 0, 3, 4, -1) : gate));
    const Graph graph = optimized(net, {.gpu = architecture_of(90)});
    EXPECT_EQ(targets::cuda::SampleChain::longest({graph, graph.nodes, architecture_of(90)}),
              crosses ? 3 : 4);
  }
}

}  // namespace
}  // namespace tare::testing
