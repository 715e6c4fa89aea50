#include <gmock/gmock.h>

#include <algorithm>

#include "builder/compile.h"
#include "ir/core/indexing.h"
#include "ir/core/print.h"
#include "ir/core/verify.h"
#include "ir/eval/evaluate.h"
#include "passes/pipeline.h"
#include "support/random_graph.h"
#include "tare/runtime.h"
#include "targets/cpu/cpu_target.h"

namespace tare::testing {
namespace {

using namespace ir;
using passes::Storage;

bool always(const Node& /*node*/) { return true; }

void expect_same_outputs(const Graph& original, const Graph& changed, double tolerance = 1e-4,
                         const Symbols& symbols = {}) {
  const std::vector<Bytes> inputs = random_inputs(original, symbols);
  const auto expected = evaluate(original, inputs, symbols), actual = evaluate(changed, inputs, symbols);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    EXPECT_TRUE(elements_match(actual[i].span(), expected[i], original[original.outputs[i]].type, tolerance))
        << to_text(changed);
  }
}

Graph optimized(const Net& net, Storage storage = Storage::AsModelled, const Symbols& symbols = {}) {
  Graph graph = net.graph;
  passes::run_pipeline(
      graph,
      {.storage = storage, .runs_attention = [](auto&&...) { return true; }, .can_work_in_place = always});
  expect_same_outputs(net.graph, graph, storage == Storage::Fp16 ? 1e-2 : 1e-4, symbols);
  return graph;
}

std::string kinds(const Graph& graph) {
  std::string text;
  for (const Node& node : graph.nodes) text.append(text.empty() ? "" : " ").append(kind_name(node));
  return text;
}

std::int64_t peak(const Graph& graph) { return std::ranges::max(passes::live_bytes(graph, always)); }

void expect_cpu_engine_matches(const Graph& graph, const builder::CompileOptions& options) {
  const std::vector<Bytes> inputs = random_inputs(graph), expected = evaluate(graph, inputs);
  const Engine engine =
      Engine::load(format::serialize_engine(builder::compile(graph, *targets::cpu::make_target(), options)),
                   {.threads = 1});
  EXPECT_LE(engine.info().memory.total, options.memory_limit.value_or(UINT64_MAX));
  std::vector<TensorView> views;
  for (const TensorInfo& info : engine.info().inputs)
    views.push_back({info.name, info.type, info.shape, inputs[views.size()].data()});
  const std::vector<Tensor> outputs = engine.create_context().run(views);
  for (std::size_t i = 0; i < outputs.size(); ++i)
    EXPECT_TRUE(elements_match(outputs[i].data, expected[i], outputs[i].type, 1e-4));
}

ValueId residual_block(Net& net, ValueId x) {
  const ValueId inner = net.relu(net.batch_norm(net.conv(x, 4, 3, 1, 1)));
  return net.relu(net.binary(Op::Add, net.batch_norm(net.conv(inner, 16, 1)), x));
}

void add_cnn(Net& net) {
  const ValueId stem = net.relu(net.conv(net.input({8, 3, 32, 32}), 16, 3, 1, 1));
  net.output(net.conv(net.max_pool(residual_block(net, stem)), 4, 3, 4));
}

void add_transformer_layer(Net& net, const Dim& batch, const Dim& tokens) {
  const ValueId x = net.input({batch, tokens, 32});
  const ValueId q = net.linear(x, 32), k = net.linear(x, 32), v = net.linear(x, 32);
  const ValueId mixed = net.attention(q, k, v, 4, net.mask({batch, 1, 1, tokens}, -1e12), true);
  net.output(net.layer_norm(net.binary(Op::Add, net.linear(mixed, 32), x)));
}

TEST(Passes, AResidualBlockIsItsConvolutionsWithBatchNormFolded) {
  Net net;
  add_cnn(net);
  const Graph graph = optimized(net);
  ASSERT_EQ(kinds(graph), "conv conv conv reduce conv");
  EXPECT_EQ(std::ranges::count(graph.nodes[1].body.code, Op::Mul, &Instr::op), 0);
  EXPECT_EQ(graph.nodes[4].as<Conv>()->input.strides.back(), 1) << "channels stay last through the pool";
  EXPECT_EQ(peak(graph), 8 * 32 * 32 * (16 + 4) * 4) << "the sum overwrites the block's input";
}

TEST(Passes, AStridedShortcutRunsBeforeTheProductThatAddsIt) {
  Net net;
  const ValueId x = net.input({2, 8, 9, 9}), branch = net.conv(net.relu(net.conv(x, 4, 3, 2, 1)), 16, 1);
  net.output(net.relu(net.binary(Op::Add, branch, net.conv(x, 16, 1, 2))));
  const Graph graph = optimized(net);
  ASSERT_EQ(kinds(graph), "conv conv conv");
  EXPECT_THAT(graph.nodes.back().as<Conv>()->strides, ::testing::ElementsAre(1, 1));
}

TEST(Passes, MixedHeadsStayInPlanes) {
  Net net;
  const auto mix = [&](ValueId heads) {
    return net.build.transpose(net.linear(net.build.transpose(heads, {0, 2, 3, 1}), 4), {0, 3, 1, 2});
  };
  net.output(mix(net.build.softmax(mix(net.input({2, 4, 128, 128})), 3, 4)));
  const Graph graph = optimized(net);
  const Node& softmax = graph.nodes.front();
  ASSERT_NE(softmax.as<Reduce>(), nullptr) << kinds(graph);
  EXPECT_EQ(as_affine(softmax.body.stores[0].offset, softmax.axes.size())->strides.back(), 1);
}

TEST(Passes, ATransformerLayerIsFiveSteps) {
  Net fixed, open;
  add_transformer_layer(fixed, 2, 7);
  EXPECT_EQ(kinds(optimized(fixed)), "matmul map attention matmul reduce");
  const Dim batch = open.build.add_symbol({"batch", 1, 2, 4});
  add_transformer_layer(open, batch, open.build.add_symbol({"tokens", 1, 8, 20}));
  EXPECT_EQ(kinds(optimized(open, Storage::AsModelled, {3, 5})), "matmul map attention matmul reduce");
}

TEST(Passes, RotaryEmbeddingsLeaveTheirProjectionsAsOneProduct) {
  Net net;
  const ValueId x = net.input({1, 7, 32}), cosines = net.weights({7, 32}), sines = net.weights({7, 32});
  const auto rotated = [&](ValueId y) {
    const ValueId straight = net.binary(Op::Mul, y, cosines);
    const ValueId turned = net.concat(net.unary(Op::Neg, net.slice(y, 2, 16, 16)), net.slice(y, 2, 0, 16), 2);
    return net.binary(Op::Add, straight, net.binary(Op::Mul, turned, sines));
  };
  const ValueId q = net.linear(x, 32), k = net.linear(x, 32), v = net.linear(x, 32);
  EXPECT_EQ(kinds(optimized(net.output(net.attention(rotated(q), rotated(k), v, 1)))),
            "matmul map map attention");
}

TEST(Passes, LayersThatShareTheirProjectionsShareTheJoinedWeights) {
  for (const bool has_other_reader : {false, true}) {
    Net net;
    const std::array weights{net.weights({32, 32}, 0.2), net.weights({32, 32}, 0.2),
                             net.weights({32, 32}, 0.2)};
    ValueId x = net.input({2, 7, 32});
    for (int layer = 0; layer < 2; ++layer) {
      const ValueId q = net.build.matmul(x, weights[0]), k = net.build.matmul(x, weights[1]);
      x = net.attention(q, k, net.build.matmul(x, weights[2]), 2);
    }
    const Graph graph = optimized(net.output(has_other_reader ? net.build.matmul(x, weights[1]) : x));
    EXPECT_EQ(graph.nodes.size(), has_other_reader ? 9 : 4);
    std::size_t bytes = 0;
    for (const Value& value : graph.values) bytes += value.data ? value.data->size() : 0;
    EXPECT_EQ(bytes, 3 * 32 * 32 * sizeof(float));
  }
}

// As torch.nn.MultiheadAttention has them, with samples and heads as one axis.
TEST(Passes, ProjectionsThatAreStoredHeadByHeadAreOneProduct) {
  Net net;
  const Dim tokens = net.build.add_symbol({"tokens", 2, 8, 20});
  const ValueId x = net.input({2, tokens, 32});
  const auto project = [&] {
    const ValueId heads = net.build.reshape(net.linear(x, 32), {2, tokens, 4, 8});
    return net.build.reshape(net.build.transpose(heads, {0, 2, 1, 3}), {8, tokens, 8});
  };
  const ValueId q = project(), k = net.build.transpose(project(), {0, 2, 1}), v = project();
  net.output(net.build.matmul(net.build.softmax(net.build.matmul(q, k), 2, 3), v));
  EXPECT_EQ(kinds(optimized(net, Storage::AsModelled, {5})), "matmul attention");
}

TEST(Passes, AGeluThatIsWrittenWithTanhIsOneOperation) {
  for (const auto& [cubic, is_gelu] : {std::pair{0.044715, true}, {0.0447, false}}) {
    Net net;
    const auto times = [&](ValueId a, ValueId b) { return net.binary(Op::Mul, a, b); };
    const ValueId x = net.linear(net.input({3, 8}), 8), root = net.scalar(0.7978845608), one = net.scalar(1);
    const ValueId square = times(times(x, net.scalar(cubic)), x);
    for (const ValueId inner : {times(root, net.binary(Op::Add, x, times(square, x))),
                                times(times(x, root), net.binary(Op::Add, one, square))})
      net.output(times(times(net.scalar(0.5), x), net.binary(Op::Add, one, net.unary(Op::Tanh, inner))));
    EXPECT_EQ(to_text(optimized(net)).find("= tanh") == std::string::npos, is_gelu);
  }
}

TEST(Passes, ABiasOfHeadsAndAMaskOfSamplesAreAddedInsideEachLayer) {
  Net net;
  const ValueId bias = net.binary(Op::Add, net.weights({1, 4, 7, 7}), net.input({3, 1, 1, 7}));
  ValueId x = net.input({3, 7, 32});
  for (int layer = 0; layer < 5; ++layer) x = net.attention(x, x, x, 4, bias);
  EXPECT_THAT(kinds(optimized(net.output(x))), ::testing::Not(::testing::HasSubstr("map")));
}

TEST(Passes, Fp16KeepsMasksWideAndTheModelsOwnTypesAtItsEdges) {
  Net net;
  add_transformer_layer(net, 2, 7);
  const Graph graph = optimized(net, Storage::Fp16);
  EXPECT_EQ(graph[graph.outputs[0]].type, DataType::Float32);
  const Node& node =
      *std::ranges::find_if(graph.nodes, [](const Node& n) { return n.as<Attention>() != nullptr; });
  EXPECT_EQ(graph[node.inputs().front()].type, DataType::Float16);
  EXPECT_EQ(graph[node.inputs().back()].type, DataType::Float32);
}

TEST(Passes, WeightsBeyondFp16StayFp32) {
  Net net;
  const ValueId x = net.input({4, 8});
  const Graph graph = optimized(net.output(net.build.matmul(x, net.weights({8, 8}, 1e9))), Storage::Fp16);
  EXPECT_EQ(graph[graph.nodes.back().as<Matmul>()->b.value].type, DataType::Float32);
}

TEST(Passes, ConstantsFoldAndEqualWorkIsDoneOnce) {
  Net net;
  const ValueId x = net.input({3, 8}), w = net.unary(Op::Tanh, net.linear(net.weights({8, 5}), 8));
  const ValueId first = net.build.matmul(x, w);
  net.linear(x, 9);
  EXPECT_EQ(kinds(optimized(net.output(net.binary(Op::Mul, first, net.build.matmul(x, w))))), "matmul");
}

TEST(Passes, NarrowIntegersStillWrapWhenFused) {
  Net net(DataType::Int8);
  const ValueId x = net.input({64});
  EXPECT_EQ(kinds(optimized(net.output(net.binary(Op::Div, net.binary(Op::Mul, x, x), net.scalar(3))))),
            "map");
}

TEST(Passes, ProducersWriteIntoTheirSlicesOfAConcat) {
  Net net;
  const ValueId x = net.input({2, 4, 6, 6}), left = net.relu(net.conv(x, 8, 1));
  EXPECT_EQ(kinds(optimized(net.output(net.conv(net.concat(left, net.conv(x, 5, 3, 1, 1), 1), 4, 1)))),
            "conv conv conv");
}

TEST(Passes, ASumOfTwoWideningProductsIsOneProduct) {
  Net images;
  const ValueId stem = images.relu(images.conv(images.input({2, 3, 6, 5}), 8, 3, 1, 1));
  const ValueId branch = images.batch_norm(images.conv(images.relu(images.conv(stem, 16, 3, 1, 1)), 32, 1));
  images.output(images.relu(images.binary(Op::Add, branch, images.conv(stem, 32, 1))));
  const Graph joined = optimized(images);
  ASSERT_EQ(kinds(joined), "conv conv conv");
  EXPECT_EQ(joined.nodes.back().as<Conv>()->input.shape.back(), 8 + 16);

  Net rows;
  const Dim batch = rows.build.add_symbol({"batch", 1, 2, 4});
  const ValueId left = rows.linear(rows.input({batch, 8}), 32),
                right = rows.linear(rows.input({batch, 16}), 32);
  EXPECT_EQ(kinds(optimized(rows.output(rows.binary(Op::Add, left, right)), Storage::AsModelled, {3})),
            "map matmul");
}

TEST(Passes, ProductsStayApartIfOneIsNeededAloneOrJoiningMovesMore) {
  const auto sum = [](std::int64_t columns, bool is_output, bool is_rectified) {
    Net net;
    ValueId left = net.linear(net.input({5, 8}), columns);
    const ValueId right = net.linear(net.input({5, 16}), columns);
    if (is_output) net.output(left);
    if (is_rectified) left = net.relu(left);
    return kinds(optimized(net.output(net.binary(Op::Add, left, right))));
  };
  EXPECT_EQ(sum(32, false, false), "map matmul");
  EXPECT_EQ(sum(32, true, false), "matmul matmul");
  EXPECT_EQ(sum(32, false, true), "matmul matmul");
  EXPECT_EQ(sum(16, false, false), "matmul matmul");
}

// The number of elements that each node stores first, at the `opt` shapes.
std::vector<std::int64_t> result_sizes(const Graph& graph) {
  std::vector<std::int64_t> sizes;
  sizes.reserve(graph.nodes.size());
  for (const Node& node : graph.nodes) sizes.push_back(graph[node.outputs().front()].count().typical());
  return sizes;
}

TEST(Passes, ALastLayerComputesOnlyTheTokenThatIsRead) {
  for (const bool is_dynamic : {false, true}) {
    for (const bool is_last : {false, true}) {
      Net net;
      const Dim batch = is_dynamic ? net.build.add_symbol({"batch", 1, 3, 4}) : Dim(3),
                tokens = is_dynamic ? net.build.add_symbol({"tokens", 1, 5, 9}) : Dim(5);
      const ValueId x = net.input({batch, tokens, 16});
      const ValueId mixed =
          net.attention(net.linear(x, 16), x, x, 2, net.mask({batch, 1, tokens, tokens}, -4));
      const ValueId sum = net.binary(Op::Add, x, net.linear(mixed, 16));
      const ValueId y =
          net.binary(Op::Add, sum, net.linear(net.relu(net.linear(net.layer_norm(sum), 32)), 16));
      net.output(net.linear(net.slice(y, 1, is_last ? tokens - 1 : 0, 1), 8));
      for (const Symbols& sizes :
           is_dynamic ? std::vector<Symbols>{{1, 1}, {4, 9}} : std::vector<Symbols>(1)) {
        const Graph graph = optimized(net, Storage::AsModelled, sizes);
        EXPECT_THAT(result_sizes(graph), ::testing::ElementsAre(48, 48, 48, 48, 96, 48, 24))
            << to_text(graph);
      }
    }
  }
}

TEST(Passes, RowsAreSkippedOnlyIfNobodyReadsThem) {
  const auto product_size = [](const std::function<void(Net&, ValueId)>& read) {
    Net net;
    read(net, net.linear(net.input({12, 8}), 8));
    return result_sizes(optimized(net)).front();
  };
  const auto rows = [](Net& net, ValueId all, int first, int count, int step) {
    net.output(net.linear(net.slice(all, 0, first, count, step), 4));
  };
  EXPECT_EQ(product_size([&](Net& net, ValueId all) { rows(net, all, 2, 4, 3); }), 4 * 8);
  EXPECT_EQ(product_size([&](Net& net, ValueId all) { rows(net, all, 7, 5, 1), rows(net, all, 7, 5, 1); }),
            5 * 8);
  EXPECT_EQ(product_size([&](Net& net, ValueId all) { rows(net, all, 0, 4, 1), rows(net, all, 1, 4, 1); }),
            12 * 8);
  EXPECT_EQ(product_size([&](Net& net, ValueId all) { rows(net, all, 0, 4, 1), net.output(all); }), 12 * 8);
  EXPECT_EQ(product_size([&](Net& net, ValueId all) { rows(net, all, 11, 3, -1); }), 12 * 8);
}

TEST(Passes, ConcatsThatShareTheirPartsAddNoSteps) {
  Net net;
  ValueId all = net.conv(net.input({1, 3, 4, 4}), 8, 1);
  std::vector<ValueId> parts{all};
  for (int layer = 0; layer < 8; ++layer) {
    parts.push_back(net.conv(net.relu(net.batch_norm(all)), 4, 1));
    all = parts[0];
    for (std::size_t i = 1; i < parts.size(); ++i) all = net.concat(all, parts[i], 1);
  }
  const Graph graph = optimized(net.output(net.conv(all, 4, 1)));
  EXPECT_LE(graph.nodes.size(), 10 + 9) << kinds(graph);
}

TEST(Passes, StepsAreOrderedForALowPeak) {
  Net net;
  const ValueId x = net.input({16, 8});
  std::vector<ValueId> wide(4);
  for (ValueId& branch : wide) branch = net.relu(net.linear(x, 256));
  for (const ValueId branch : wide) net.output(net.linear(branch, 3));
  EXPECT_EQ(peak(optimized(net)), 16 * 256 * 4);
}

TEST(Slicing, NeverSplitsWhatMixesSamples) {
  Net net;
  net.output(net.linear(net.build.softmax(net.linear(net.input({8, 5}), 7), 0, 1), 3));
  const Graph graph = optimized(net);
  const auto slicings = passes::find_slicings(graph, always);
  ASSERT_FALSE(slicings.empty());
  for (const passes::Slicing& slicing : slicings) EXPECT_EQ(slicing.end, 1);
}

TEST(Slicing, MeetsALimitOrNamesTheLeastThatWorks) {
  Net net;
  add_cnn(net);
  try {
    builder::compile(net.graph, *targets::cpu::make_target(), {.memory_limit = 1000});
    FAIL() << "a limit below the weights was met";
  } catch (const Error& error) {
    const std::string message = error.what(), label = "would do is ";
    EXPECT_EQ(error.code(), ErrorCode::LimitExceeded);
    EXPECT_THAT(message, ::testing::HasSubstr("'x0' (96.0 KiB of an input)"));
    const std::uint64_t least = std::stoull(message.substr(message.find(label) + label.size()));
    const auto usual =
        inspect(format::serialize_engine(builder::compile(net.graph, *targets::cpu::make_target())));
    EXPECT_LT(least, usual.memory.total);
    expect_cpu_engine_matches(net.graph, {.memory_limit = least});
    expect_cpu_engine_matches(net.graph, {.memory_limit = usual.memory.total - 1});
  }
}

TEST(RandomGraphs, KeepTheirMeaningWhenOptimisedAndSliced) {
  int sliced = 0;
  for (unsigned seed = 0; seed < 1500 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Net net;
    const Symbols symbols = add_random_graph(net, seed).back();
    const Graph graph = optimized(net, Storage::AsModelled, symbols);
    const auto slicings = passes::find_slicings(graph, always);
    if (slicings.empty()) continue;
    const Graph in_slices = passes::slice_batch(graph, slicings[seed % slicings.size()]);
    verify(in_slices);
    expect_same_outputs(graph, in_slices, 1e-6, symbols);
    ++sliced;
  }
  EXPECT_GT(sliced, 500);
}

}  // namespace
}  // namespace tare::testing
