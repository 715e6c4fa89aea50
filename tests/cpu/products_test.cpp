// Matmuls and convolutions against the reference evaluation.
#include <gmock/gmock.h>

#include <algorithm>
#include <limits>
#include <random>

#include "cpu/harness.h"
#include "ir/core/indexing.h"
#include "ir/core/matrices.h"

namespace tare::cpu_test {
namespace {

using enum DataType;
using ir::BodyBuilder;
using ir::Op;
using ir::Ref;
using ir::ValueId;
using testing::ElementsAre;

constexpr Tolerance kSums{.relative = 1e-5, .absolute = 3e-5};

// Replaces the last node's epilogue.
void set_epilogue(Model& model, const Model::Writer& write) {
  const ir::Node last = model.graph.nodes.back();
  model.graph.nodes.pop_back();
  model.node(last.primitive, last.axes, write);
}

// Gives the last node a bias and then `finish`, and stores the result channels-last.
void add_bias(Model& model, ValueId result,
              const std::function<Ref(BodyBuilder&, const Dims&, Ref)>& finish = {}) {
  const Dims axes = model.graph.nodes.back().axes;
  const DataType type = model.graph[result].type;
  const ValueId bias = model.constant({axes.back()}, type);
  set_epilogue(model, [&](BodyBuilder& b, const Dims& at) {
    const Ref biased = b.apply(Op::Add, b.load_flat(bias, at.back()), b.result(type));
    b.store(result, ir::dense_offset(axes), finish ? finish(b, at, biased) : biased);
  });
  model.expose(result);
}

TEST(CpuMatmul, AwkwardSizesAndBroadcasts) {
  const std::vector<std::pair<Dims, Dims>> cases{
      {{1, 1}, {1, 1}},          {{1, 300}, {300, 1}},        {{7, 1}, {1, 5}},
      {{1, 84}, {84, 10}},       {{33, 65}, {65, 129}},       {{2, 19, 64}, {64, 200}},
      {{3, 5, 17}, {3, 17, 70}}, {{9, 17}, {4, 17, 6}},       {{2, 1, 5, 8}, {3, 8, 20}},
      {{3, 1, 9}, {3, 9, 1}},    {{2, 3, 4, 5}, {2, 1, 5, 6}}};
  for (const auto& [a, b] : cases) {
    SCOPED_TRACE(shape_text(a) + " by " + shape_text(b));
    Model model;
    const ValueId x = model.input(a);
    for (const ValueId w : {model.constant(b), model.input(b)}) {
      model.expose(model.build.matmul(x, w));
      add_bias(model, model.build.matmul(x, w));
    }
    model.check(kSums);
  }
}

TEST(CpuMatmul, OtherTypesRunAsLoops) {
  for (const DataType type : {Float64, Int32, Int64, UInt64}) {
    Model model;
    add_bias(model, model.build.matmul(model.input({2, 9, 33}, type), model.constant({33, 21}, type)));
    EXPECT_THAT(model.kernels(), ElementsAre("matmul loop"));
    model.check({.absolute = 1e-13});
  }
}

TEST(CpuMatmul, HeadsSlicedFromOneTensorAtSymbolicLengths) {
  constexpr std::int64_t kHeads = 3, kDepth = 16, kWidth = kHeads * kDepth;
  Model model;
  const Dim n = model.build.add_symbol({"n", 1, 20, 70});
  const ValueId qkv = model.build.matmul(model.input({n, 5}), model.constant({5, 3 * kWidth}));
  const ValueId scores = model.output({kHeads, n, n}), mixed = model.output({n, kWidth});
  const auto heads = [&](int part) {
    return ir::View{qkv, {kHeads, n, kDepth}, {kDepth, 3 * kWidth, 1}, part * kWidth};
  };
  const ir::View keys{qkv, {kHeads, kDepth, n}, {kDepth, 1, 3 * kWidth}, kWidth};
  model.node(ir::Matmul{heads(0), keys}, {kHeads, n, n}, [&](BodyBuilder& b, const Dims& at) {
    b.store(scores, (at[0] * n + at[1]) * n + at[2],
            b.apply(Op::Mul, b.result(Float32), b.number(Float32, 0.125)));
  });
  model.node(ir::Matmul{model.graph.view_of(scores), heads(2)}, {kHeads, n, kDepth},
             [&](BodyBuilder& b, const Dims& at) {
               b.store(mixed, at[1] * kWidth + at[0] * kDepth + at[2], b.result(Float32));
             });
  model.check(kSums, {{20}, {1}, {70}, {33}});
}

TEST(CpuMatmul, FewQueriesReadSharedKeysAndValuesInTheirCache) {
  constexpr std::int64_t kKeyHeads = 2, kGroup = 3, kRoom = 700;
  for (const std::int64_t depth : {64, 21}) {
    Model model;
    const Dim n = model.build.add_symbol({"n", 1, 1, 3}),
              past = model.build.add_symbol({"past", 1, 20, kRoom - 1});
    const Dim tokens = model.build.add_symbol({"tokens", 1, 1, 5});
    const ValueId queries = model.input({n, kKeyHeads, kGroup, tokens, depth});
    const ValueId cache = model.input({n, kKeyHeads, kRoom, depth});
    model.input({past});
    const ir::View values{cache,
                          {n, kKeyHeads, kGroup, past, depth},
                          {kKeyHeads * kRoom * depth, kRoom * depth, 0, depth, 1},
                          depth};
    const auto multiply = [&](ValueId left, const ir::View& right) {
      const Dims axes{n, kKeyHeads, kGroup, tokens, right.shape.back()};
      const ValueId result = model.output(axes);
      model.node(ir::Matmul{model.graph.view_of(left), right}, axes, [&](BodyBuilder& b, const Dims& /*at*/) {
        b.store(result, ir::dense_offset(axes), b.result(Float32));
      });
    };
    multiply(queries, ir::transposed(values));
    multiply(model.input({n, kKeyHeads, kGroup, tokens, past}), values);
    EXPECT_THAT(model.kernels(), ElementsAre("matmul", "matmul"));
    model.check(kSums, {{1, 20, 1}, {1, 21, 1}, {3, 1, 5}, {2, kRoom - 1, 4}, {1, 20, 1}});
  }
}

TEST(CpuMatmul, BiasAndGeluNeedNoLoop) {
  for (const Op op : {Op::Gelu, Op::GeluTanh}) {
    Model model;
    add_bias(model, model.build.matmul(model.input({21, 40}), model.constant({40, 75})),
             [op](BodyBuilder& b, const Dims& /*at*/, Ref x) { return b.apply(op, x); });
    EXPECT_THAT(model.kernels(), ElementsAre("matmul + bias + gelu"));
    model.check(kSums);
  }
}

TEST(CpuMatmul, AnEpilogueMayUseAndStoreItsEarlierValues) {
  const Dims axes{50, 70};
  Model model;
  const ValueId raw = model.build.matmul(model.input({50, 9}), model.constant({9, 70}));
  const ValueId bias = model.constant({70}), residual = model.input(axes), gated = model.output(axes);
  model.expose(raw);
  set_epilogue(model, [&](BodyBuilder& b, const Dims& at) {
    const Ref biased = b.apply(Op::Add, b.result(Float32), b.load_flat(bias, at[1]));
    b.store(raw, ir::dense_offset(axes), b.result(Float32));
    b.store(gated, ir::dense_offset(axes), b.apply(Op::Mul, b.apply(Op::Gelu, biased), biased));
  });
  add_bias(model, model.build.matmul(raw, model.constant({70, 70})),
           [&](BodyBuilder& b, const Dims& at, Ref x) {
             return b.apply(Op::Add, b.apply(Op::Mul, x, b.apply(Op::Sigmoid, x)), b.load(residual, at));
           });
  model.check(kSums);
}

TEST(CpuMatmul, ReluAndClipKeepNaN) {
  const Bytes column = bytes_of(Float32, {{.real = std::numeric_limits<double>::quiet_NaN()}, {.real = 50}});
  Model model;
  add_bias(model, model.build.matmul(model.input({2, 1}, Float32, column), model.constant({1, 32})),
           [](BodyBuilder& b, const Dims& /*at*/, Ref x) {
             return b.apply(Op::Min, b.apply(Op::Max, x, b.number(Float32, 0)), b.number(Float32, 6));
           });
  model.check(kSums);
}

TEST(CpuMatmul, ProductsShareOnePackedCopyOfTheirWeights) {
  Model model;
  const ValueId w = model.constant({64, 192});
  for (const std::int64_t rows : {1, 100}) model.expose(model.build.matmul(model.input({rows, 64}), w));
  EXPECT_EQ(model.lower().description.weights_bytes, 64 * 192 * sizeof(float));
  model.check(kSums);
}

struct ConvCase {
  Dims input, weights;  // in ONNX's layout
  std::int64_t groups = 1, stride = 1, dilation = 1, before = 0, after = 0;

  ir::ConvGeometry geometry() const {
    const std::size_t rank = weights.size() - 2;
    return {groups, std::vector(rank, stride), std::vector(rank, dilation), Dims(rank, before),
            Dims(rank, after)};
  }
};

TEST(CpuConv, AwkwardGeometries) {
  const std::vector<ConvCase> cases{{{1, 3, 17, 19}, {20, 3, 7, 7}, 1, 2, 1, 3, 3},
                                    {{2, 1, 9, 9}, {6, 1, 5, 5}},
                                    {{1, 33, 6, 5}, {70, 33, 1, 1}},
                                    {{2, 32, 7, 7}, {64, 32, 1, 1}, 1, 2},
                                    {{1, 20, 8, 8}, {24, 20, 3, 3}, 1, 1, 2, 2, 2},
                                    {{1, 8, 8, 7}, {8, 8, 3, 2}, 1, 2, 1, 0, 1},
                                    {{2, 40, 9, 9}, {40, 1, 3, 3}, 40, 2, 1, 1, 1},
                                    {{1, 16, 6, 6}, {16, 1, 5, 5}, 16, 1, 1, 2, 2},
                                    {{1, 5, 6, 6}, {15, 1, 3, 3}, 5},
                                    {{1, 32, 5, 5}, {32, 4, 3, 3}, 8, 1, 1, 1, 1},
                                    {{1, 16, 4, 4}, {16, 16, 2, 2}, 1, 1, 1, 3, 4},
                                    {{1, 16, 1, 1}, {17, 16, 3, 3}, 1, 1, 1, 1, 1},
                                    {{1, 16, 3, 3}, {16, 16, 1, 1}, 1, 1, 1, 1, 1},
                                    {{1, 3, 18, 18}, {32, 3, 4, 4}, 1, 4},
                                    {{2, 7, 50}, {9, 7, 3}, 1, 3, 2, 1, 0},
                                    {{1, 18, 30}, {18, 1, 4}, 18, 1, 1, 3, 0},
                                    {{1, 4, 5, 6, 7}, {18, 2, 3, 2, 3}, 2, 1, 1, 1, 1},
                                    // Depthwise, in Tare's own kernel.
                                    {{2, 40, 61}, {40, 1, 31}, 40, 1, 1, 15, 15},
                                    {{1, 7, 900}, {7, 1, 3}, 7, 2, 64, 128, 0},
                                    {{1, 17, 5}, {17, 1, 2}, 17, 1, 1, 9, 9},
                                    {{3, 33, 19, 23}, {33, 1, 3, 3}, 33, 1, 12, 12, 12},
                                    {{2, 54, 4, 9, 11}, {54, 1, 3, 2, 3}, 54, 2, 1, 1, 1},
                                    // oneDNN has no direct kernel for these, on some processors.
                                    {{1, 3, 47, 47}, {20, 3, 11, 11}, 1, 4, 1, 2, 2},
                                    {{2, 90, 300}, {1, 90, 7}, 1, 1, 1, 3, 3},
                                    {{1, 32, 20, 20}, {2, 32, 3, 3}, 1, 1, 5, 5, 5},
                                    // Wide enough for weights in panels, on AVX2.
                                    {{2, 17, 13, 11}, {37, 17, 3, 3}, 1, 1, 1, 1, 1},
                                    {{1, 70, 9, 8}, {33, 70, 3, 3}, 1, 2, 2, 2, 1},
                                    {{1, 64, 2, 2}, {90, 64, 3, 3}, 1, 1, 1, 1, 1},
                                    {{1, 16, 3, 3}, {32, 16, 2, 2}, 1, 1, 1, 3, 4},
                                    {{3, 19, 41}, {48, 19, 5}, 1, 3, 1, 4, 0},
                                    {{2, 31, 4, 5, 6}, {40, 31, 3, 2, 3}, 1, 1, 1, 1, 1}};
  for (const ConvCase& test : cases) {
    SCOPED_TRACE(shape_text(test.input) + " by " + shape_text(test.weights));
    Model model;
    const ValueId x = model.input(test.input);
    model.expose(model.conv(x, model.input(test.weights), test.geometry()));
    const ValueId w = model.constant(test.weights);
    add_bias(model, model.conv(x, w, test.geometry()));
    add_bias(model, model.conv(x, w, test.geometry()),
             [](BodyBuilder& b, const Dims& /*at*/, Ref biased) { return b.apply(Op::Gelu, biased); });
    // One waveform is a loop if its weights are an input.
    const bool is_waveform = test.weights.size() == 3 && test.weights[0] == 1;
    EXPECT_EQ(std::ranges::count(model.kernels(), "conv loop"), is_waveform ? 1 : 0);
    model.check(kSums);
  }
}

// Each of oneDNN's many kernels has its own edges. --gtest_shuffle with --gtest_repeat tries other seeds.
TEST(CpuConv, RandomGeometries) {
  std::mt19937 random(GTEST_FLAG_GET(shuffle) ? testing::UnitTest::GetInstance()->random_seed() : 0);
  const auto pick = [&](std::initializer_list<std::int64_t> choices) {
    return choices.begin()[random() % choices.size()];
  };
  for (int i = 0; i < 40; ++i) {
    const std::int64_t rank = pick({1, 2, 2, 2, 3}), groups = pick({1, 1, 1, 2, 5, 24, 32});
    const auto channels = [&] {
      return groups > 8 ? pick({1, 1, 1, 1, 2, 4}) : pick({1, 3, 8, 16, 20, 70 / groups});
    };
    Dims weights{groups * channels(), channels()};
    Dims input{pick({1, 1, 2}), groups * weights[1]};
    ir::ConvGeometry geometry{.groups = groups};
    std::string text;
    for (int axis = 0; axis < rank; ++axis) {
      const std::int64_t window = pick({1, 1, 2, 3, 3, 7 - rank * 2}), dilation = pick({1, 1, 1, 2, 6});
      const std::int64_t reach = (window - 1) * dilation + 1;
      const std::int64_t before = pick({0, reach / 2, reach / 2, 1, 3}), after = pick({0, before, before, 2});
      weights.push_back(window);
      input.push_back(std::max(pick({1, 2, 5, 8, 36 / (rank * rank)}), reach - before - after));
      geometry.strides.push_back(pick({1, 1, 2, 3}));
      geometry.dilations.push_back(dilation);
      geometry.pads_before.push_back(before);
      geometry.pads_after.push_back(after);
      text += fmt::format("; stride {}, dilation {}, pads {} {}", geometry.strides.back(), dilation, before,
                          after);
    }
    SCOPED_TRACE(shape_text(input) + " by " + shape_text(weights) + text);
    Model model;
    const ValueId x = model.input(input);
    const ValueId result = model.conv(x, model.constant(weights), geometry);
    i % 4 == 0 ? model.expose(result) : add_bias(model, result);
    model.check(kSums);
  }
}

TEST(CpuConv, WhatTheLibraryLacksRunsAsALoop) {
  const std::vector<std::pair<DataType, ConvCase>> cases{
      {Float64, {{2, 6, 7, 8}, {4, 3, 3, 2}, 2, 2, 2, 1, 2}},
      {Int32, {{1, 3, 9}, {5, 3, 3}, 1, 1, 1, 1, 1}},
      {Float32, {{1, 2, 3, 4, 3, 4}, {3, 2, 2, 2, 2, 2}}},
      {Float32, {{1, 3, 9, 9}, {5, 3, 3, 3}, 1, 1, 1, -1, 0}},
      {Float32, {{1, 3, 9, 9}, {5, 3, 3, 3}, 1, 1, 1, 1, -2}}};
  for (const auto& [type, test] : cases) {
    Model model;
    const ValueId x = model.input(test.input, type);
    model.expose(model.conv(x, model.constant(test.weights, type), test.geometry()));
    EXPECT_THAT(model.kernels(), ElementsAre("conv loop"));
    model.check(kSums);
  }
}

// oneDNN prefers different layouts of the same weights at different sizes.
TEST(CpuConv, OneCopyOfTheWeightsServesEverySize) {
  Model model;
  const Dim n = model.build.add_symbol({"n", 1, 1, 3}), size = model.build.add_symbol({"size", 1, 7, 30});
  const ValueId x = model.input({n, 16, size, size});
  for (const ConvCase& test :
       {ConvCase{{}, {512, 16, 1, 1}}, ConvCase{{}, {200, 16, 1, 1}},
        ConvCase{{}, {96, 16, 3, 3}, 1, 2, 1, 1, 1}, ConvCase{{}, {16, 1, 3, 3}, 16, 1, 1, 1, 1}}) {
    add_bias(model, model.conv(x, model.constant(test.weights), test.geometry()));
  }
  model.check(kSums, {{1, 7}, {1, 1}, {3, 2}, {1, 30}, {2, 12}, {2, 8}, {1, 7}});
}

}  // namespace
}  // namespace tare::cpu_test
