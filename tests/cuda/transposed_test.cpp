// Products whose operands lie the other way in memory.
#include "cuda/check.h"

namespace tare::testing {
namespace {

using namespace ir;
using enum DataType;

ValueId swapped(Net& net, ValueId x) { return net.build.transpose(x, {0, 2, 1}); }

TEST_F(Kernels, HopperReadsTransposedOperandsOfAwkwardShapesWithoutCopies) {
  for (const auto& [rows, depth, columns, a_is_transposed, b_is_transposed] :
       {std::tuple(72, 13, 40, true, true), {8, 24, 35, true, false}, {77, 136, 200, false, true}}) {
    Net net(depth == 24 ? BFloat16 : Float16);
    const ValueId a =
        a_is_transposed ? swapped(net, net.input({3, depth, rows})) : net.input({3, rows, depth});
    const ValueId b =
        b_is_transposed ? net.input({3, depth, columns}) : swapped(net, net.input({3, columns, depth}));
    net.output(net.build.matmul(a, b));
    EXPECT_EQ(optimized(net, {.gpu = architecture_of(90)}).nodes.size(), 1);
    check(net, {.kernel = "hopper_gemm"});
  }
}

TEST_F(Kernels, HopperReadsTransposedOperandsWithVariedTactics) {
  Net net(Float16);
  net.output(net.build.matmul(swapped(net, net.input({2, 530, 264})), net.input({2, 530, 296})));
  check(net, {.kernel = "hopper_gemm", .tactics = varied_tactics(net)});
}

TEST_F(Kernels, AnMlpThatMixesTokensNeedsNoCopy) {
  Net net(Float16);
  const ValueId x = net.input({net.build.add_symbol({"batch", 1, 4, 8}), 50, 128});
  net.output(net.binary(Op::Add, x, swapped(net, net.linear(net.relu(net.linear(swapped(net, x), 72)), 50))));
  EXPECT_EQ(optimized(net, {.gpu = architecture_of(90)}).nodes.size(), 2);
  check(net, {.kernel = "hopper_gemm", .sizes = {{1}, {3}}});
}

}  // namespace
}  // namespace tare::testing
