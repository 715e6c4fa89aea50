// FP32 products on tensor cores, in both tiers.
#include "cuda/check.h"
#include "cuda/layer.h"

namespace tare::testing {
namespace {

using namespace ir;

class Tf32 : public Kernels, public ::testing::WithParamInterface<std::string> {
 protected:
  static Check in_tier(const std::string& kernel, double tolerance = 2e-3) {
    return {.kernel = GetParam() + kernel,
            .tolerance = tolerance,
            .tier = GetParam() == "hopper_" ? 90 : 80,
            .tf32 = true};
  }
};

INSTANTIATE_TEST_SUITE_P(Kernels, Tf32, ::testing::Values("hopper_", "ampere_"),
                         [](const auto& tier) { return tier.param.substr(0, 6); });

TEST_P(Tf32, Matmuls) {
  for (const auto& [rows, depth, columns] :
       {std::array{3, 16, 10}, {130, 33, 1000}, {1, 2048, 300}, {9001, 72, 136}}) {
    Net net;
    check(net.output(net.relu(net.linear(net.input({rows, depth}), columns))), in_tier("gemm tf32"));
  }
}

TEST_P(Tf32, Convolutions) {
  for (const Layer& layer :
       {Layer{{3, 64, 10, 11}, 40, 1, 2}, Layer{{1, 19, 8, 8}, 5, 3}, Layer{{2, 3, 37, 42}, 64, 7, 2, 3},
        Layer{{2, 72, 7, 9}, 72, 3, 1, 2, 3, 2}, Layer{{2, 128, 7, 6}, 128, 3, 1, 1, 32}}) {
    Net net;
    check(layer.add_to(net), in_tier("conv tf32"));
  }
}

// Over positive operands, rounding errors cancel to about 1e-5. Cutting one operand short would lose 3e-4.
TEST_P(Tf32, OperandsAreRoundedToNearest) {
  Net net;
  const auto positive = [&](ValueId value) { return net.unary(Op::Abs, value); };
  const ValueId a = positive(net.input({40, 512}));
  net.output(net.build.matmul(a, positive(net.input({512, 24}))));
  net.output(net.build.matmul(a, positive(net.weights({512, 24}))));
  check(net, in_tier("gemm tf32", 5e-5));
}

TEST_P(Tf32, QuickFormsKeepWithinItsTolerance) {
  for (const Op op : {Op::Gelu, Op::GeluTanh, Op::Sigmoid, Op::Exp}) {
    Net net;
    check(net.output(net.unary(op, net.linear(net.input({70, 96}), 72))), in_tier("gemm tf32"));
  }
}

TEST_F(Kernels, Tf32LeavesShallowAndPinnedProductsExact) {
  Net net;
  net.output(net.linear(net.input({50, 15}), 40));
  const ValueId x = net.input({50, 64}), weights = net.weights({64, 40});
  net.graph.values[x].is_pinned = net.graph.values[weights].is_pinned = true;
  check(net.output(net.build.matmul(x, weights)), {.kernel = "plain_gemm", .tf32 = true});
}

TEST_F(Kernels, Tf32Attention) {
  for (const auto& [queries, keys, depth, value_depth] :
       {std::array{790, 197, 64, 64}, {70, 300, 128, 128}, {33, 131, 80, 40}, {20, 18, 10, 6}}) {
    Net net;
    const ValueId q = net.input({2, queries, 3 * depth}), k = net.input({2, keys, 3 * depth});
    const ValueId v = net.input({2, keys, 3 * value_depth});
    check(net.output(net.attention(q, k, v, 3, net.mask({2, 1, 1, keys}, -1e12))),
          {.kernel = "ampere_attention tf32", .tolerance = 3e-3, .tf32 = true});
  }
}

}  // namespace
}  // namespace tare::testing
