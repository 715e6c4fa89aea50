// Products of a few rows, and what joins them in one kernel.
#include "cuda/check.h"

namespace tare::testing {
namespace {

using namespace ir;
using enum DataType;

ValueId gated(Net& net, ValueId gate, ValueId value) {
  return net.binary(Op::Mul, net.binary(Op::Mul, gate, net.unary(Op::Sigmoid, gate)), value);
}

std::size_t count_products(const Net& net) {
  return std::ranges::count_if(optimized(net).nodes,
                               [](const Node& node) { return node.as<Matmul>() != nullptr; });
}

TEST_F(Kernels, GemvOnAwkwardSizes) {
  for (const auto& [rows, depth, columns] :
       {std::array{1, 2048, 1000}, {3, 136, 7}, {16, 1000, 66}, {9, 128, 4100}}) {
    Net net(rows == 3 ? BFloat16 : Float16);
    const ValueId sums = net.linear(net.input({rows, depth}), columns);
    net.output(net.binary(Op::Add, sums, net.input({rows, columns})))
        .output(net.build.transpose(net.relu(sums), {1, 0}));
    for (const int tier : {90, 86}) check(net, {.kernel = "gemv", .tier = tier});
  }
}

TEST_F(Kernels, GemvWithEveryTactic) {
  Net net(Float16);
  const Dim rows = net.build.add_symbol({"rows", 0, 2, 5});
  net.output(net.linear(net.input({rows, 3000}), 100));
  check(net, {.kernel = "gemv", .sizes = {{0}, {1}, {5}}, .tactics = tactics_of(net)});
}

TEST_F(Kernels, GemvOnRowsTooLongToStage) {
  Net net(Float16);
  const Dim rows = net.build.add_symbol({"rows", 1, 8, 16});
  net.output(net.linear(net.slice(net.input({rows, 4200}), 1, 8, 4104), 4096));
  check(net, {.kernel = "gemv", .sizes = {{9}}});
}

TEST_F(Kernels, AConvOfAFewPixelsIsAGemv) {
  Net net(Float16);
  const Dim batch = net.build.add_symbol({"batch", 1, 4, 8});
  net.output(net.conv(net.relu(net.conv(net.input({batch, 264, 1, 1}), 22, 1)), 264, 1));
  check(net, {.kernel = "gemv", .tolerance = 6e-3, .sizes = {{1}, {7}}});
}

TEST_F(Kernels, AGemvComputesTheNormOfItsRows) {
  Net net(Float16), shared(Float16);
  const Dim rows = net.build.add_symbol({"rows", 1, 2, 11});
  net.output(net.linear(net.layer_norm(net.input({rows, 520})), 72));
  check(net, {.kernel = "reduce, gemv", .tolerance = 6e-3, .sizes = {{1}, {2}, {11}}});
  const ValueId normed = shared.layer_norm(shared.input({1, 256}));
  shared.output(shared.binary(Op::Add, shared.linear(normed, 256), normed));
  check(shared, {.kernel = "; gemv", .tolerance = 6e-3});
}

TEST_F(Kernels, AGatedLayerIsOneProduct) {
  for (const auto& [type, rows] : {std::pair(Float16, 1), {Float16, 300}, {Float32, 70}}) {
    Net two(type), halves(type);
    const ValueId x = two.input({rows, 200}), gate = two.linear(x, 100);
    two.output(gated(two, gate, two.linear(x, 100)));
    const ValueId both = halves.linear(halves.input({rows, 200}), 200), first = halves.slice(both, 1, 0, 100);
    halves.output(gated(halves, first, halves.slice(both, 1, 100, 100)));
    for (const Net* net : {&two, &halves}) {
      EXPECT_EQ(count_products(*net), 1);
      EXPECT_EQ(optimized(*net).nodes.size(), 1);
      for (const int tier : {90, 80})
        check(*net, {.kernel = "gem", .tolerance = type == Float16 ? 6e-3 : 0, .tier = tier});
    }
  }
}

TEST_F(Kernels, SmallMapsShareALaunch) {
  Net net(Float16);
  const Dim rows = net.build.add_symbol({"rows", 0, 3, 40});
  const ValueId x = net.input({rows, 24});
  net.output(net.relu(x))
      .output(net.unary(Op::Tanh, net.input({300})))
      .output(net.build.transpose(x, {1, 0}));
  check(net, {.kernel = "map, map, map", .sizes = {{0}, {3}, {40}}});
}

}  // namespace
}  // namespace tare::testing
