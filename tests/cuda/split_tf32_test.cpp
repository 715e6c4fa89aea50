// Exact FP32 products on tensor cores, in both tiers.
#include "cuda/check.h"
#include "cuda/layer.h"

namespace tare::testing {
namespace {

using namespace ir;

class SplitTf32 : public Kernels, public ::testing::WithParamInterface<std::string> {
 protected:
  static Check in_split_tier(const std::string& kernel) {
    return {.kernel = GetParam() + kernel + " 3xtf32", .tier = GetParam() == "hopper_" ? 90 : 80};
  }
};

INSTANTIATE_TEST_SUITE_P(Kernels, SplitTf32, ::testing::Values("hopper_", "ampere_"),
                         [](const auto& tier) { return tier.param.substr(0, 6); });

TEST_P(SplitTf32, Matmuls) {
  for (const auto& [rows, depth, columns] :
       {std::array{3, 16, 18}, {130, 33, 1000}, {1, 2048, 300}, {9001, 72, 136}}) {
    Net net;
    check(net.output(net.relu(net.linear(net.input({rows, depth}), columns))), in_split_tier("gemm"));
  }
}

TEST_P(SplitTf32, Convolutions) {
  for (const Layer& layer :
       {Layer{{3, 64, 10, 11}, 40, 1, 2}, Layer{{1, 19, 8, 8}, 5, 3}, Layer{{2, 3, 37, 42}, 64, 7, 2, 3},
        Layer{{2, 72, 7, 9}, 72, 3, 1, 2, 3, 2}, Layer{{2, 128, 7, 6}, 128, 3, 1, 1, 32}}) {
    Net net;
    check(layer.add_to(net), in_split_tier("conv"));
  }
}

// Over positive operands, sums that tensor cores cut short would lose 3e-5.
TEST_P(SplitTf32, LongSumsHaveNoBias) {
  Net net;
  const auto positive = [&](ValueId value) { return net.unary(Op::Abs, value); };
  const ValueId a = positive(net.input({40, 4096}));
  net.output(net.build.matmul(a, positive(net.input({4096, 24}))));
  net.output(net.build.matmul(a, positive(net.weights({4096, 24}))));
  Check options = in_split_tier("gemm");
  options.tolerance = 3e-6;
  check(net, options);
}

TEST_F(Kernels, SplitTf32Attention) {
  for (const auto& [queries, keys, depth, value_depth] :
       {std::array{790, 197, 64, 64}, {70, 300, 128, 128}, {33, 131, 80, 40}, {20, 18, 10, 6}}) {
    Net net;
    const ValueId q = net.input({2, queries, 3 * depth}), k = net.input({2, keys, 3 * depth});
    const ValueId v = net.input({2, keys, 3 * value_depth});
    check(net.output(net.attention(q, k, v, 3, net.mask({2, 1, 1, keys}, -1e12))),
          {.kernel = "ampere_attention 3xtf32"});
  }
}

}  // namespace
}  // namespace tare::testing
