#include <limits>

#include "cuda/check.h"
#include "ir/core/body_builder.h"
#include "ir/core/indexing.h"
#include "ir/core/print.h"
#include "passes/pipeline.h"
#include "targets/cuda/rewrites/legalize.h"
#include "targets/cuda/rewrites/masked_keys.h"

namespace tare::testing {
namespace {

using namespace ir;
using enum DataType;

constexpr double kInfinity = std::numeric_limits<double>::infinity(),
                 kLowest = std::numeric_limits<float>::lowest();

Graph legalized(const Net& net) {
  Graph graph = net.graph;
  passes::run_pipeline(graph, {.runs_attention = [](auto&&...) { return true; },
                               .legalize = [](Graph& current) { targets::cuda::legalize(current, {}); }});
  return graph;
}

bool skips_keys(const Net& net) {
  return targets::cuda::find_key_spans(legalized(net).nodes.back()).has_value();
}

enum class Mask { Causal, Padding, Both, Window };

// Four heads, with enough work at the usual batch for skipping to pay. Padding leaves from no keys to all.
void add_masked_attention(Net& net, const Dim& tokens, Mask kind, double masked, bool zeroes_nan = false) {
  const Dim batch = net.build.add_symbol({"batch", 1, 8, 8});
  const ValueId lengths = net.input({batch}, Int64);
  const Dims shape{kind == Mask::Causal || kind == Mask::Window ? 1 : batch, 1,
                   kind == Mask::Padding ? 1 : tokens, tokens};
  const ValueId mask = net.build.map(Float32, shape, [&](BodyBuilder& body, const Dims& at) {
    Ref is_seen = body.index_less(at[3], kind == Mask::Padding ? tokens : at[2] + 1);
    if (kind == Mask::Window) {
      is_seen = body.apply(Op::And, is_seen, body.index_less(at[2], at[3] + 250));
    } else if (kind != Mask::Causal) {
      const Ref length = body.apply(Op::Mul, body.load_flat(lengths, at[0]), body.integer(25));
      is_seen = body.apply(Op::And, is_seen, body.apply(Op::Less, body.index(at[3]), length));
    }
    return body.select(is_seen, body.number(Float32, 0), body.number(Float32, masked));
  });
  const ValueId q = net.input({batch, tokens, 64}), k = net.input({batch, tokens, 64});
  net.output(net.attention(q, k, net.input({batch, tokens, 64}), 4, mask, zeroes_nan));
}

TEST_F(Kernels, AttentionOnAwkwardShapes) {
  for (const auto& [queries, keys, depth, value_depth] : {std::array{128, 128, 64, 64},
                                                          {197, 197, 64, 64},
                                                          {790, 197, 64, 64},
                                                          {1, 5, 32, 32},
                                                          {70, 600, 128, 128},
                                                          {33, 131, 80, 40},
                                                          {20, 18, 12, 6}}) {
    Net net(Float16);
    const ValueId q = net.input({2, queries, 3 * depth}), k = net.input({2, keys, 3 * depth});
    check(net.output(net.attention(q, k, net.input({2, keys, 3 * value_depth}), 3)),
          {.kernel = "hopper_attention", .tolerance = 6e-3});
    check(net, {.kernel = "ampere_attention", .tolerance = 6e-3, .tier = 80});
    check(net, {.kernel = "turing_attention", .tolerance = 6e-3, .tier = 75});
  }
}

TEST_F(Kernels, AttentionWithWideHeads) {
  for (const auto& [depth, value_depth] : {std::pair(256, 256), {192, 136}, {512, 512}}) {
    for (const DataType type : {Float16, Float32}) {
      Net net(type);
      // The reference rounds its scores to the type, so they must not grow with the depth.
      const ValueId q = net.binary(Op::Mul, net.input({2, 70, 2 * depth}), net.scalar(0.25)),
                    k = net.input({2, 100, 2 * depth});
      net.output(net.attention(q, k, net.input({2, 100, 2 * value_depth}), 2, net.mask({2, 1, 1, 100}, -4)));
      const double tolerance = type == Float16 ? 6e-3 : 1e-4;
      check(net, {.kernel = "_attention", .tolerance = tolerance, .may_use_stack = type == Float32});
      if (type == Float16) check(net, {.kernel = "ampere_attention", .tolerance = tolerance, .tier = 86});
    }
  }
}

// Three heads share each head of keys.
void add_grouped_attention(Net& net, const Dim& queries, const Dim& keys, std::int64_t depth, ValueId mask) {
  const ValueId q = net.input({2, 2, 3, queries, depth}), k = net.input({2, 2, 1, keys, depth});
  const ValueId products =
      net.binary(Op::Mul, net.build.matmul(q, net.build.transpose(k, {0, 1, 2, 4, 3})), net.scalar(0.2));
  const ValueId weights = net.build.softmax(net.binary(Op::Add, products, mask), 4, 5);
  net.output(net.build.matmul(weights, net.input({2, 2, 1, keys, depth})));
}

TEST_F(Kernels, FewQueriesSplitTheirKeys) {
  for (const auto& [type, depth] : {std::pair(Float16, 64), {BFloat16, 40}, {Float32, 32}, {Float16, 256}}) {
    Net net(type);
    const Dim queries = net.build.add_symbol({"queries", 1, 1, 9}),
              keys = net.build.add_symbol({"keys", 1, 900, 1100});
    add_grouped_attention(net, queries, keys, depth, net.mask({2, 1, 1, queries, keys}, kLowest / 1e34));
    Check options{.kernel = "split_attention",
                  .tolerance = type == BFloat16  ? 4.8e-2
                               : type == Float16 ? 6e-3
                                                 : 1e-4,
                  .sizes = {{1, 1}, {1, 1100}, {7, 333}}};
    check(net, options);
    if (depth != 64) continue;
    for (const int tier : {86, 75}) options.tier = tier, check(net, options);
    options.tier = 90;
    const auto all = tactics_of(net);
    for (std::size_t k = 0; k < all.size(); k += 7) options.tactics.push_back(all[k]);
    check(net, options);
  }
}

TEST_F(Kernels, FewQueriesSkipTheUnusedPartOfAFixedCache) {
  Net net(Float16);
  const ValueId ends = net.input({2}, Int64);
  add_grouped_attention(
      net, 1, 1000, 32, net.build.map(Float16, {2, 1, 1, 1, 1000}, [&](BodyBuilder& body, const Dims& at) {
        const Ref end =
            body.apply(Op::Add, body.apply(Op::Abs, body.load_flat(ends, at[0])), body.integer(600));
        const Ref is_seen =
            body.apply(Op::And, body.apply(Op::Less, body.index(at[4]), end), body.index_less(200, at[4]));
        return body.select(is_seen, body.number(Float32, 0), body.number(Float32, -kInfinity));
      }));
  ASSERT_TRUE(skips_keys(net));
  check(net, {.kernel = "split_attention", .tolerance = 6e-3});
}

// The keys are one block, so each block of threads takes a run of tiles.
TEST_F(Kernels, AttentionGivesTheSameBitsOnEveryCard) {
  Net net(Float16);
  const ValueId q = net.input({25, 390, 128}), k = net.input({25, 30, 128});
  check(net.output(net.attention(q, k, net.input({25, 30, 128}), 4)),
        {.kernel = "hopper_attention", .tolerance = 6e-3, .other_cards = {114, 16, 7}});
}

// With more tiles than fit on the GPU at once, a block takes several, within a head and across heads.
TEST_F(Kernels, HopperAttentionOnManyShortSequences) {
  for (const bool is_dynamic : {false, true}) {
    Net net(Float16);
    const Dim batch = is_dynamic ? net.build.add_symbol({"batch", 1, 50, 200}) : Dim(47);
    const ValueId q = net.input({batch, 130, 24}), k = net.input({batch, 10, 24});
    const ValueId v = net.linear(net.input({batch, 10, 8}), 24);
    check(net.output(net.attention(q, k, v, 3, net.mask({batch, 1, 1, 10}, -4))),
          {.kernel = "hopper_attention",
           .tolerance = 6e-3,
           .sizes = is_dynamic ? std::vector<Symbols>{{1}, {135}} : std::vector<Symbols>{{}}});
  }
}

TEST_F(Kernels, HopperAttentionWithMasks) {
  // The last shape masks whole rows.
  for (const Dims& shape : {Dims{2, 1, 1, 150}, Dims{1, 2, 40, 150}, Dims{2, 1, 40, 1}}) {
    for (const auto& [masked, zeroes_nan] :
         {std::pair{-kInfinity, true}, {-kInfinity, false}, {std::numeric_limits<float>::lowest(), false}}) {
      Net net(zeroes_nan ? BFloat16 : Float16);
      const ValueId q = net.input({2, 40, 128}), k = net.input({2, 150, 128}), v = net.input({2, 150, 128});
      check(net.output(net.attention(q, k, v, 2, net.mask(shape, masked), zeroes_nan)),
            {.kernel = "hopper_attention", .tolerance = zeroes_nan ? 4.8e-2 : 6e-3});
    }
  }
}

TEST_F(Kernels, HopperAttentionInEveryTactic) {
  for (const std::int64_t depth : {40, 128}) {
    Net net(Float16);
    const ValueId q = net.input({1, 201, 2 * depth}), k = net.input({1, 710, 2 * depth});
    const ValueId bias = depth == 40 ? net.weights({1, 2, 201, 710}) : kNoValue;
    net.output(net.attention(q, k, net.input({1, 710, 2 * depth}), 2, bias));
    check(
        net,
        {.kernel = "hopper_attention", .tolerance = 6e-3, .may_use_stack = true, .tactics = tactics_of(net)});
  }
}

TEST_F(Kernels, AttentionReadsATransposedBiasInOrder) {
  Net net(Float16);
  const ValueId bias = net.build.transpose(net.weights({1, 30, 50, 3}), {0, 3, 1, 2});
  const ValueId q = net.input({2, 30, 48}), k = net.input({2, 50, 48});
  net.output(net.attention(q, k, net.input({2, 50, 48}), 3, bias));
  const Graph graph = legalized(net);
  const Body& score = graph.nodes.back().as<Attention>()->score;
  const auto load = std::ranges::find(score.code, Op::Load, &Instr::op);
  ASSERT_NE(load, score.code.end());
  EXPECT_EQ(load->index, dense_offset(Dims{1, 3, 30, 50}));
  check(net, {.kernel = "hopper_attention", .tolerance = 6e-3});
}

TEST_F(Kernels, AttentionReadsBiasesInTiles) {
  for (const bool is_constant : {true, false}) {
    for (const std::int64_t keys : {49, 130, 301}) {
      Net net(Float16);
      const ValueId bias = is_constant ? net.weights({1, 16, 43, keys}) : net.input({2, 1, 43, keys});
      const ValueId both = net.binary(Op::Add, bias, net.input({2, 1, 1, keys}));
      const ValueId q = net.input({2, 43, 128}), k = net.input({2, keys, 128});
      net.output(net.attention(q, k, net.input({2, keys, 128}), 16, both));
      EXPECT_NE(to_text(legalized(net)).find("64*(i3/8)"), std::string::npos);
      check(net, {.kernel = "hopper_attention", .tolerance = 6e-3});
    }
  }
}

TEST_F(Kernels, AttentionReadsABiasOfSymbolicLengthInTiles) {
  Net net(Float16);
  const Dim tokens = net.build.add_symbol({"tokens", 1, 64, 150});
  const ValueId x = net.input({2, tokens, 128});
  net.output(net.attention(x, x, net.input({2, tokens, 128}), 16, net.input({2, 1, tokens, tokens})));
  EXPECT_EQ(legalized(net).nodes.size(), 2);
  check(net, {.kernel = "hopper_attention", .tolerance = 6e-3, .sizes = {{1}, {37}, {150}}});
}

TEST_F(Kernels, AttentionWithTermsForTheRowsAndColumnsOfAnImage) {
  Net net(Float16);
  const ValueId terms = net.binary(Op::Add, net.input({2, 2, 45, 13, 1}), net.input({2, 2, 45, 1, 14}));
  const ValueId q = net.input({2, 45, 64}), k = net.input({2, 182, 64});
  net.output(net.attention(q, k, net.input({2, 182, 64}), 2, net.build.reshape(terms, {2, 2, 45, 182})));
  EXPECT_EQ(legalized(net).nodes.size(), 3);
  check(net, {.kernel = "hopper_attention", .tolerance = 6e-3});
}

TEST_F(Kernels, AttentionAcrossAFewFrames) {
  for (const std::int64_t frames : {5, 20}) {
    Net net(Float16);
    const ValueId q = net.input({180, frames, 24}), k = net.input({180, frames, 24});
    check(net.output(net.attention(q, k, net.input({180, frames, 24}), 3)),
          {.kernel = "ampere_attention", .tolerance = 6e-3});
  }
}

// The running peak lags behind scores that rise slowly, and must catch up with them in time.
TEST_F(Kernels, AttentionWithRisingScores) {
  for (const double slope : {0.01, 0.03, 0.2}) {
    Net net(Float16);
    const ValueId bias = net.build.map(Float32, {1, 1, 1, 700}, [&](BodyBuilder& body, const Dims& at) {
      return body.apply(Op::Mul, body.convert(body.index(at[3] - 700), Float32), body.number(Float32, slope));
    });
    const ValueId q = net.input({1, 70, 32}), k = net.input({1, 700, 32});
    net.output(net.attention(q, k, net.input({1, 700, 32}), 1, bias));
    for (const int tier : {90, 80}) check(net, {.kernel = "attention", .tolerance = 6e-3, .tier = tier});
  }
}

// Scaling the peak alone would lose more than the scores' differences.
TEST_F(Kernels, AttentionWithHugeScores) {
  Net net;
  const auto huge = [&](const Dims& shape) {
    const ValueId halves = net.input(shape, Float16);
    return net.build.map(Float32, shape, [&](BodyBuilder& body, const Dims& at) {
      return body.apply(Op::Mul, body.load(halves, at), body.number(Float32, 16384));
    });
  };
  const ValueId q = huge({1, 20, 32}), k = huge({1, 300, 32});
  net.output(net.attention(q, k, net.input({1, 300, 32}), 1));
  for (const int tier : {90, 80, 75})
    check(net, {.kernel = "attention", .tolerance = 6e-3, .precision = Precision::Fp16, .tier = tier});
}

TEST(MaskedKeys, AreSkippedOnlyWhereNoProductCouldMakeThemCount) {
  for (const double masked : {-kInfinity, kLowest, -65504.0, -1e5, -1e4, 0.5}) {
    Net net(Float16);
    add_masked_attention(net, 400, Mask::Window, masked);
    const Graph graph = legalized(net);
    const auto load = targets::cuda::find_key_spans(graph.nodes.back());
    ASSERT_TRUE(load.has_value() || masked > kLowest) << masked;
    const auto field = [&](int k) {
      return read_scalar(graph[load->source].data->data() + 300 * sizeof(std::int64_t), Int64).integer >>
                 24 * k &
             0xFFFFFF;
    };
    // Keys 51 to 300 are seen.
    EXPECT_EQ(load ? std::tuple(field(1), field(0), field(2)) : std::tuple(0L, 400L, 0L),
              masked <= kLowest || masked == -65504 ? std::tuple(51L, 301L, 1L) : std::tuple(0L, 400L, 0L))
        << masked;
  }
}

TEST_F(Kernels, AttentionSkipsMaskedKeys) {
  for (const auto& [kind, masked, zeroes_nan] : {std::tuple{Mask::Causal, -kInfinity, false},
                                                 {Mask::Window, kLowest, false},
                                                 {Mask::Padding, kLowest, false},
                                                 {Mask::Padding, -65504.0, false},
                                                 {Mask::Padding, -2.0, false},
                                                 {Mask::Both, -kInfinity, true}}) {
    Net net(Float16);
    add_masked_attention(net, 410, kind, masked, zeroes_nan);
    ASSERT_TRUE(skips_keys(net));
    check(net, {.kernel = "hopper_attention",
                .tolerance = 6e-3,
                .may_use_stack = kind == Mask::Both,
                .sizes = {{5}},
                .tactics = kind == Mask::Both ? tactics_of(net) : std::vector<targets::cuda::Tactic>()});
    check(net, {.kernel = "ampere_attention", .tolerance = 6e-3, .tier = 80, .sizes = {{5}}});
    check(net, {.kernel = "turing_attention",
                .tolerance = 6e-3,
                .tier = 75,
                .may_use_stack = kind == Mask::Both,
                .sizes = {{5}}});
  }
}

TEST_F(Kernels, AttentionSkipsMaskedKeysOverSymbolicLengths) {
  Net net(Float16);
  add_masked_attention(net, net.build.add_symbol({"tokens", 1, 400, 600}), Mask::Both, kLowest);
  ASSERT_TRUE(skips_keys(net));
  check(net, {.kernel = "hopper_attention", .tolerance = 6e-3, .sizes = {{1, 1}, {129, 3}, {600, 2}}});
}

}  // namespace
}  // namespace tare::testing
