// FP32 products on tensor cores, in both tiers: rounded to TF32, or split and exact.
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
  static Check split_in_tier(const std::string& kernel, double tolerance = 0) {
    Check options = in_tier(kernel + " 3xtf32", tolerance);
    options.tf32 = false;
    return options;
  }
};

INSTANTIATE_TEST_SUITE_P(Kernels, Tf32, ::testing::Values("hopper_", "ampere_"),
                         [](const auto& tier) { return tier.param.substr(0, 6); });

TEST_P(Tf32, Matmuls) {
  for (const auto& [rows, depth, columns] :
       {std::array{3, 16, 10}, {130, 33, 1000}, {1, 2048, 300}, {9001, 72, 136}}) {
    Net net;
    check(net.output(net.relu(net.linear(net.input({rows, depth}), columns))), in_tier("gemm tf32"));
    check(net, columns < 16 ? Check{.kernel = "plain_gemm"} : split_in_tier("gemm"));
  }
}

TEST_P(Tf32, Convolutions) {
  for (const Layer& layer :
       {Layer{{3, 64, 10, 11}, 40, 1, 2}, Layer{{1, 19, 8, 8}, 5, 3}, Layer{{2, 3, 37, 42}, 64, 7, 2, 3},
        Layer{{2, 72, 7, 9}, 72, 3, 1, 2, 3, 2}, Layer{{2, 128, 7, 6}, 128, 3, 1, 1, 32}}) {
    Net net;
    check(layer.add_to(net), in_tier("conv tf32"));
    check(net, split_in_tier("conv"));
  }
}

const Net& add_products_of_positives(Net& net, int depth) {
  const auto positive = [&](ValueId value) { return net.unary(Op::Abs, value); };
  const ValueId a = positive(net.input({40, depth}));
  net.output(net.build.matmul(a, positive(net.input({depth, 24}))));
  net.output(net.build.matmul(a, positive(net.weights({depth, 24}))));
  return net;
}

// Rounding errors cancel to about 1e-5. Cutting one operand short would lose 3e-4.
TEST_P(Tf32, OperandsAreRoundedToNearest) {
  Net net;
  check(add_products_of_positives(net, 512), in_tier("gemm tf32", 5e-5));
}

// Tensor cores cut their sums short, and over positive terms that would add up.
TEST_P(Tf32, LongSplitSumsHaveNoBias) {
  Net net;
  check(add_products_of_positives(net, 4096), split_in_tier("gemm", 3e-6));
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
    check(net, {.kernel = "ampere_attention 3xtf32"});
  }
}

}  // namespace
}  // namespace tare::testing
