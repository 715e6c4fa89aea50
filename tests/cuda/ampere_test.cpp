// The templates that use mma.sync, in their Ampere and Turing tiers.
#include <limits>
#include <set>

#include "cuda/check.h"
#include "cuda/layer.h"
#include "targets/cuda/families/gemm/ampere_tactics.h"

namespace tare::testing {
namespace {

using namespace ir;
using enum DataType;
using targets::cuda::AmpereTactic;

Check on_ampere(std::string kernel, double tolerance = 0) {
  return {.kernel = std::move(kernel), .tolerance = tolerance, .tier = 80};
}

// The parameter is the architecture.
class Mma : public Kernels, public ::testing::WithParamInterface<int> {
 protected:
  static Check in_tier(const std::string& kernel) {
    return {.kernel = (GetParam() == 75 ? "turing_" : "ampere_") + kernel, .tier = GetParam()};
  }
};

INSTANTIATE_TEST_SUITE_P(Kernels, Mma, ::testing::Values(75, 86), ::testing::PrintToStringParamName());

// Enough of the tactics for the net's one product that every layout of warps and every length of row is used.
Check with_varied_tactics(const Net& net, Check check) {
  std::set<std::vector<int>> seen;
  for (const targets::cuda::Tactic& tactic : tactics_of(net, check.tier)) {
    const auto t = std::any_cast<AmpereTactic>(tactic.config);
    const bool has_new_layout =
        seen.insert({t.warps_m, t.warps_n, t.row_blocks, t.column_groups, t.slices}).second;
    if (seen.insert({t.slice_bytes, t.row_bytes()}).second || has_new_layout) check.tactics.push_back(tactic);
  }
  return check;
}

TEST_P(Mma, GemmWithEveryTactic) {
  Net net(Float16);
  const ValueId sums = net.linear(net.input({301, 712}), 232);
  net.output(net.relu(net.binary(Op::Add, sums, net.input({301, 232}))));
  check(net, with_varied_tactics(net, in_tier("gemm")));
}

TEST_P(Mma, GemmOnAwkwardSizes) {
  for (const auto& [rows, depth, columns] :
       {std::array{1, 8, 1}, {3, 16, 10}, {4200, 24, 12}, {130, 33, 1000}, {7, 100, 33}, {17, 2048, 1000}}) {
    Net net(Float16);
    const ValueId sums = net.linear(net.input({rows, depth}), columns);
    check(net.output(sums).output(net.build.transpose(net.relu(sums), {1, 0})), in_tier("gemm"));
  }
}

TEST_P(Mma, GemmOfTwoActivations) {
  Net net(Float16), odd(BFloat16);
  const ValueId a = net.input({2, 1, 70, 1032});
  net.output(net.build.matmul(a, net.build.transpose(net.input({3, 72, 1032}), {0, 2, 1})));
  check(net, in_tier("gemm"));
  const ValueId b = odd.input({3, 33, 21});
  check(odd.output(odd.build.matmul(b, odd.input({3, 21, 13}))),
        GetParam() == 75 ? Check{.kernel = "plain_gemm", .tier = 75} : in_tier("gemm"));
}

TEST_P(Mma, ConvOnAwkwardShapes) {
  for (const Layer& layer : {Layer{{3, 64, 10, 11}, 40, 1, 2}, Layer{{1, 19, 8, 8}, 5, 3},
                             Layer{{2, 16, 12, 13}, 24, 3, 1, 4, 1, 4}, Layer{{2, 96, 7, 9}, 72, 3, 1, 1, 3},
                             Layer{{2, 80, 301}, 48, 5, 3, 2}, Layer{{2, 32, 5, 5}, 16, 1, 1, 2},
                             Layer{{2, 128, 7, 6}, 128, 3, 1, 1, 32}, Layer{{1, 72, 9, 9}, 36, 3, 2, 1, 3},
                             Layer{{2, 3, 37, 42}, 64, 7, 2, 3}, Layer{{9, 24, 31, 27}, 104, 3, 1, 1}}) {
    Net net(Float16);
    check(layer.add_to(net), in_tier("conv"));
  }
}

TEST_P(Mma, GemmOfAnyDepth) {
  Net net(Float16);
  const Dim depth = net.build.add_symbol({"depth", 1, 100, 700});
  const ValueId a = net.input({2, 40, depth});
  Check options = in_tier("gemm");
  options.sizes = {{1}, {7}, {100}, {259}, {700}};
  check(net.output(net.build.matmul(a, net.input({2, depth, 24}))), options);
}

// On sm_90 too.
TEST_F(Kernels, AmpereTakesWhatTmaCannot) {
  for (const Layer& layer : {Layer{{1, 5, 6, 7, 8}, 9, 3, 2, 1}, Layer{{2, 32, 5, 9, 7}, 48, 3, 1, 2, 2, 2},
                             Layer{{1, 12, 4, 5, 6}, 18, 2, 1, 0, 3}}) {
    Net net(Float16);
    check(layer.add_to(net), {.kernel = "ampere_conv", .tier = 80});
  }
  Net far(Float16), filtered(Float16), deep(Float16);
  check(Layer{{1, 16, 3, 4, 5}, 8, 3, 1, 16, 1, 16}.add_to(far), {.kernel = "ampere_conv"});
  const ValueId image = filtered.input({2, 20, 9, 8});
  filtered.output(
      filtered.build.conv(image, filtered.input({24, 10, 3, 3}), {2, {1, 1}, {1, 1}, {1, 1}, {1, 1}}));
  check(filtered, {.kernel = "ampere_conv"});
  const Dim depth = deep.build.add_symbol({"depth", 1, 100, 700});
  const ValueId a = deep.input({2, 40, depth});
  deep.output(deep.build.matmul(a, deep.input({2, depth, 24})));
  check(deep, {.kernel = "ampere_gemm", .sizes = {{1}, {100}, {259}, {700}}});
}

TEST_F(Kernels, AmpereAttentionWithMasks) {
  // The last shape masks whole rows.
  for (const Dims& shape : {Dims{2, 1, 1, 150}, Dims{1, 2, 40, 150}, Dims{2, 1, 40, 1}}) {
    Net net(BFloat16);
    const ValueId q = net.input({2, 40, 128}), k = net.input({2, 150, 128}), v = net.input({2, 150, 128});
    const ValueId mask = net.mask(shape, -std::numeric_limits<double>::infinity());
    check(net.output(net.attention(q, k, v, 2, mask, true)), on_ampere("ampere_attention", 4.8e-2));
  }
}

// The last range alone makes the templates use 64-bit offsets.
TEST_F(Kernels, PortableEngineOverSymbolicSizes) {
  for (const std::int64_t most : {5, 1 << 15}) {
    Net net;
    const Dim batch = net.build.add_symbol({"batch", 1, 2, most}),
              tokens = net.build.add_symbol({"tokens", 1, 64, 200});
    const ValueId x = net.input({batch, tokens, 128});
    const ValueId q = net.linear(x, 128), k = net.linear(x, 128), v = net.linear(x, 128);
    const ValueId mixed = net.attention(q, k, v, 2, net.mask({batch, 1, 1, tokens}, -1e12));
    net.output(net.layer_norm(net.binary(Op::Add, net.linear(mixed, 128), x)));
    net.output(net.conv(net.input({batch, 24, tokens, 9}), 48, 3, 2, 1));
    check(net, {.kernel = "ampere_attention",
                .tolerance = 1e-2,
                .precision = Precision::Fp16,
                .portable = true,
                .sizes = {{2, 64}, {1, 1}, {5, 200}, {3, 77}}});
  }
}

}  // namespace
}  // namespace tare::testing
