// The matmul and convolution templates, and whole layers.
#include "cuda/check.h"
#include "cuda/layer.h"
#include "targets/cuda/families/gemm/hopper_tactics.h"

namespace tare::testing {
namespace {

using namespace ir;
using enum DataType;
using targets::cuda::GemmTactic;

std::int64_t columns_of_last_product(const Net& net) {
  const Graph graph = optimized(net);
  std::int64_t columns = 0;
  for (const Node& node : graph.nodes) {
    if (const auto problem = as_hopper_gemm(targets::cuda::TargetOptions().workload(graph, node)))
      columns = problem->columns;
  }
  return columns;
}

TEST_F(Kernels, HopperGemmWithManyTilesForEachBlock) {
  Net net(Float16);
  const ValueId sums = net.linear(net.input({18001, 200}), 232);
  net.output(net.relu(net.binary(Op::Add, sums, net.input({18001, 232}))));
  check(net, {.kernel = "hopper_gemm", .tactics = varied_tactics(net), .other_cards = {114, 7}});
}

TEST_F(Kernels, HopperGemmSplitAlongTheDepth) {
  Net net(Float16);
  const ValueId sums = net.linear(net.input({101, 1336}), 136);
  net.output(net.binary(Op::Add, net.unary(Op::Gelu, sums), net.input({101, 136})));
  check(net, {.kernel = "hopper_gemm", .tactics = varied_tactics(net)});
}

TEST_F(Kernels, HopperGemmOfTwoActivations) {
  Net net(Float16), odd(BFloat16);
  const ValueId a = net.input({2, 1, 70, 1032});
  net.output(net.build.matmul(a, net.build.transpose(net.input({3, 72, 1032}), {0, 2, 1})));
  check(net, {.kernel = "hopper_gemm", .tactics = varied_tactics(net)});
  const ValueId b = odd.input({3, 33, 21});
  check(odd.output(odd.build.matmul(b, odd.input({3, 21, 13}))), {.kernel = "hopper_gemm"});
}

TEST_F(Kernels, HopperGemmOnAwkwardSizes) {
  for (const auto& [rows, depth, columns] :
       {std::array{1, 8, 1}, {3, 16, 10}, {65, 24, 12}, {130, 33, 1000}, {7, 100, 33}, {17, 2048, 1000}}) {
    Net net(Float16);
    const ValueId sums = net.linear(net.input({rows, depth}), columns);
    check(net.output(sums).output(net.build.transpose(net.relu(sums), {1, 0})), {.kernel = "hopper_gemm"});
  }
}

// Eleven rows of tiles make a whole band and a part of one.
TEST_F(Kernels, WideProductsTakeTheirTilesInBands) {
  Net net(Float16);
  const ValueId a = net.input({2, 650, 8});
  net.output(net.build.matmul(a, net.build.transpose(net.input({2, 4102, 8}), {0, 2, 1})));
  check(net, {.kernel = "hopper_gemm 64x128", .tactics = {{.config = GemmTactic{.tile_n = 128}}}});
  check(net, {.kernel = "ampere_gemm", .tier = 80});
}

TEST_F(Kernels, ProductsStoreRunsOfEveryLength) {
  for (const int columns : {72, 68, 70, 71}) {
    Net net(Float16);
    const ValueId a = net.input({37, 40});
    net.output(net.linear(a, columns)).output(net.build.matmul(a, net.input({40, columns})));
    check(net, {.kernel = "hopper_gemm"});
    check(net, {.kernel = "ampere_gemm", .tier = 80});
  }
}

// The last rows end inside a group of threads that exchange their results.
TEST_F(Kernels, ProductsWithShortVectorsStoreWholeRows) {
  for (const int columns : {135, 134}) {
    Net net(Float16);
    const ValueId sums = net.linear(net.input({139, 264}), columns);
    net.output(net.relu(net.binary(Op::Add, sums, net.input({139, columns}))));
    check(net, {.kernel = "hopper_gemm", .tactics = varied_tactics(net)});
    check(net, {.kernel = "ampere_gemm", .tier = 80});
  }
}

TEST_F(Kernels, HopperConvWithEveryTactic) {
  for (const Layer& layer : {Layer{{23, 24, 61, 53}, 104, 3, 2, 1}, Layer{{1, 136, 5, 7}, 128, 3, 1, 1}}) {
    Net net(Float16);
    layer.add_to(net);
    check(net, {.kernel = "hopper_conv", .tactics = varied_tactics(net)});
  }
}

TEST_F(Kernels, HopperDirectConvWithEveryTactic) {
  Net large(Float16), net(Float16);
  Layer{{90, 24, 30, 45}, 40, 3, 1, 1}.add_to(large);
  Layer{{5, 24, 30, 45}, 40, 3, 1, 1}.add_to(net);
  check(net, {.kernel = "hopper_direct_conv",
              .multiprocessors = 2,
              .tactics = tactics_of(large),
              .other_cards = {1}});
}

TEST_F(Kernels, HopperDirectConvOnAwkwardShapes) {
  for (const Layer& layer : {Layer{{2, 3, 45, 48}, 64, 7, 2, 3}, Layer{{2, 80, 27, 26}, 10, 3, 1, 0, 1, 2},
                             Layer{{2, 16, 23, 24}, 96, 2}, Layer{{1, 160, 24, 32}, 32, 3, 1, 1}}) {
    Net net(Float16);
    check(layer.add_to(net), {.kernel = "hopper_direct_conv", .multiprocessors = 2, .other_cards = {1}});
  }
}

TEST_F(Kernels, HopperDirectConvInGroups) {
  for (const auto& [width, groups, multiprocessors] :
       {std::tuple(24, 7, 2), {8, 12, 5}, {56, 3, 7}, {72, 2, 2}}) {
    Net net(Float16);
    check(Layer{{4, width * groups, 22, 23}, width * groups, 3, 1, 1, groups}.add_to(net),
          {.kernel = "hopper_direct_conv", .multiprocessors = multiprocessors});
  }
}

TEST_F(Kernels, HopperDirectConvInSlicesOfItsColumns) {
  // The cost model would want far more pixels.
  Check options{.kernel = "slices=", .multiprocessors = 7};
  std::ranges::find(options.families, "hopper_direct_conv", &targets::cuda::Family::name)->matches =
      [](const targets::cuda::Workload& workload) { return workload.node().as<ir::Conv>() != nullptr; };
  for (const auto& [inputs, outputs] : {std::pair(192, 64), {120, 160}}) {
    Net net(Float16);
    check(Layer{{2, inputs, 15, 17}, outputs, 3, 1, 1}.add_to(net), options);
  }
}

TEST_F(Kernels, HopperConvInGroupsOfAwkwardWidths) {
  for (const auto& [width, groups] : {std::pair(24, 7), {24, 4}, {8, 12}, {56, 3}, {72, 2}, {12, 6}}) {
    Net net(Float16);
    check(Layer{{2, width * groups, 6, 7}, width * groups, 3, 1, 1, groups}.add_to(net),
          {.kernel = "hopper_conv"});
  }
}

TEST_F(Kernels, RowsOfAwkwardWidthsArePaddedWithoutACopy) {
  const auto add_layers = [](Net& net, std::int64_t width) -> Net& {
    const ValueId first = net.relu(net.conv(net.input({2, 16, 9, 7}), width + 8, 1));
    const ValueId sum =
        net.binary(Op::Add, net.conv(net.max_pool(first), width, 3, 1, 1), net.conv(first, width, 3, 2, 1));
    return net.output(net.conv(sum, 40, 3, 1, 1));
  };
  for (const int tier : {75, 80, 90}) {
    Net net(Float16), aligned(Float16);
    const targets::cuda::TargetOptions options{.gpu = architecture_of(tier)};
    EXPECT_EQ(optimized(add_layers(net, 18), options).nodes.size(),
              optimized(add_layers(aligned, 24), options).nodes.size());
    check(net, {.kernel = "conv", .tier = tier});
  }
}

TEST_F(Kernels, ThinStemOverThreeAxesIsFolded) {
  Net net(Float16);
  Layer{{2, 3, 5, 13, 12}, 24, 5, 2, 2}.add_to(net);
  EXPECT_EQ(optimized(net, {.gpu = architecture_of(90)}).nodes.back().as<Conv>()->input.shape.back(), 48);
  check(net, {.kernel = "hopper_conv"});
  check(net, {.kernel = "ampere_conv", .tier = 80});
}

TEST_F(Kernels, HopperConvOverThreeAxes) {
  for (const Layer& layer : {Layer{{1, 24, 6, 7, 8}, 9, 3, 2, 1}, Layer{{2, 32, 5, 9, 7}, 48, 3, 1, 2, 2, 2},
                             Layer{{3, 72, 4, 5, 6}, 40, 1, 2}, Layer{{1, 16, 3, 4, 5}, 16, 3, 1, 1, 16}}) {
    Net net(Float16);
    check(layer.add_to(net), {.kernel = "hopper_conv"});
  }
  Net net(Float16);
  const Dim frames = net.build.add_symbol({"frames", 1, 6, 9}),
            width = net.build.add_symbol({"width", 3, 9, 20});
  const ValueId clip = net.input({2, 40, frames, 5, width});
  net.output(net.build.conv(clip, net.weights({24, 40, 3, 1, 2}, 0.1),
                            {1, {1, 2, 1}, {2, 1, 1}, {2, 0, 0}, {2, 0, 0}}));
  check(net, {.kernel = "hopper_conv", .sizes = {{1, 3}, {9, 14}}});
}

TEST_F(Kernels, ConvolutionsWriteSlicesAtOddChannels) {
  for (const std::int64_t first : {12, 26, 27}) {
    Net net(Float16);
    const ValueId x = net.input({2, 32, 9, 7});
    const ValueId two = net.concat(net.conv(x, first, 1), net.conv(x, 32, 3, 1, 1, 32), 1);
    check(net.output(net.conv(net.concat(two, net.conv(x, 40, 3, 1, 1), 1), 8, 1)),
          {.kernel = "depthwise", .tolerance = 6e-3});
  }
}

TEST_F(Kernels, HopperConvOnAwkwardShapes) {
  for (const Layer& layer : {Layer{{3, 64, 10, 11}, 40, 1, 2}, Layer{{1, 19, 8, 8}, 5, 3},
                             Layer{{2, 16, 12, 13}, 24, 3, 1, 4, 1, 4}, Layer{{2, 96, 7, 9}, 72, 3, 1, 1, 3},
                             Layer{{2, 80, 301}, 48, 5, 3, 2}, Layer{{1, 32, 6, 6}, 8, 6},
                             Layer{{2, 32, 5, 5}, 16, 1, 1, 2}, Layer{{2, 128, 7, 6}, 128, 3, 1, 1, 32},
                             Layer{{1, 72, 9, 9}, 36, 3, 2, 1, 3}, Layer{{1, 48, 14, 9}, 16, 2, 3}}) {
    Net net(Float16);
    check(layer.add_to(net), {.kernel = "hopper_conv"});
  }
}

TEST_F(Kernels, HopperConvOnFewChannels) {
  for (const Layer& layer : {Layer{{2, 3, 37, 42}, 64, 7, 2, 3}, Layer{{3, 3, 20, 21}, 32, 3, 2, 1},
                             Layer{{5, 1, 28, 28}, 6, 5, 1, 2}, Layer{{2, 3, 48, 32}, 96, 16, 16},
                             Layer{{1, 3, 35, 35}, 16, 11, 4, 2}, Layer{{2, 1, 400}, 32, 10, 5}}) {
    Net net;
    check(layer.add_to(net), {.kernel = "hopper_", .tolerance = 3e-3, .precision = Precision::Fp16});
  }
}

TEST_F(Kernels, Depthwise) {
  for (const DataType type : {Float16, Float32}) {
    for (const Layer& layer :
         {Layer{{2, 24, 9, 11}, 24, 3, 1, 1, 24}, Layer{{1, 7, 15, 14}, 7, 5, 2, 2, 7},
          Layer{{2, 16, 9, 9}, 16, 3, 1, 2, 16, 2}, Layer{{9, 96, 45, 47}, 96, 3, 1, 1, 96},
          Layer{{9, 96, 67, 65}, 96, 3, 2, 1, 96}, Layer{{2, 12, 50}, 12, 7, 1, 3, 12},
          Layer{{4, 96, 40, 40}, 96, 7, 1, 3, 96}, Layer{{2, 320, 13, 14}, 320, 5, 1, 4, 320, 2}}) {
      Net net(type);
      check(layer.add_to(net), {.kernel = "depthwise"});
    }
  }
}

TEST_F(Kernels, HopperSplitTf32Tactics) {
  for (const auto& [rows, depth, columns] : {std::array{70, 1100, 136}, {2500, 200, 520}}) {
    Net net;
    net.output(net.relu(net.linear(net.input({rows, depth}), columns)));
    check(net, {.kernel = "hopper_gemm 3xtf32", .tactics = varied_tactics(net)});
  }
}

TEST_F(Kernels, PlainGemmOfEveryType) {
  for (const DataType type : {Float32, Float64, Float16, Int32, Int64}) {
    Net net(type);
    const ValueId a = net.input({2, 1, 70, 37});
    net.output(net.build.matmul(a, net.input({3, 37, 45})));
    net.output(net.linear(net.build.transpose(net.input({19, 1300}), {1, 0}), 260));
    check(net, {.kernel = "plain_gemm 64x64", .tier = 70});
  }
}

TEST_F(Kernels, PlainConv) {
  for (const Layer& layer : {Layer{{2, 3, 37, 42}, 64, 7, 2, 3}, Layer{{2, 12, 9, 8}, 18, 3, 1, 2, 3, 2},
                             Layer{{1, 5, 6, 7, 8}, 9, 3, 2, 1}, Layer{{3, 4, 30}, 8, 4, 1, 0, 4}}) {
    Net net;
    check(layer.add_to(net), {.kernel = "plain_gemm", .tier = 70});
  }
}

// Fixed weights stand for a block of pixels, in either order of the result.
TEST_F(Kernels, ConvolutionsWithFewOutputsTakeBlocksOfPixels) {
  for (const auto& [channels, outputs, window, pad] :
       {std::array{32, 3, 3, 1}, {3, 32, 9, 4}, {16, 8, 5, 0}}) {
    for (const bool stores_planes : {true, false}) {
      Net net(Float16);
      const Dim batch = net.build.add_symbol({"batch", 1, 2000, 2000});
      const ValueId sums = net.conv(net.input({batch, channels, 12, 20}), outputs, window, 1, pad);
      const ValueId result = net.binary(Op::Add, sums, net.input(net.build.shape(sums)));
      net.output(stores_planes ? result : net.build.transpose(result, {0, 2, 3, 1}));
      EXPECT_GT(columns_of_last_product(net), outputs);
      check(net, {.kernel = "hopper_conv", .sizes = {{1}, {7}}});
      check(net, {.kernel = "ampere_conv", .tier = 80, .sizes = {{3}}});
    }
  }
  Net line(Float16);
  line.output(line.conv(line.input({1, 40, 72'000}), 1, 7, 1, 3));
  EXPECT_EQ(columns_of_last_product(line), 8);
  check(line, {.kernel = "hopper_conv"});
}

TEST_F(Kernels, ResidualsInPlaceConcatsAndSlices) {
  Net net;
  const ValueId x = net.relu(net.conv(net.input({8, 3, 96, 96}), 32, 3, 1, 1));
  const ValueId sum = net.binary(Op::Add, net.conv(net.conv(x, 16, 1), 32, 3, 1, 1), x);
  const ValueId left = net.conv(sum, 24, 1), joined = net.concat(left, net.conv(sum, 32, 3, 1, 1, 32), 1);
  net.output(net.conv(net.max_pool(net.conv(joined, 16, 1)), 8, 3, 4));
  check(net, {.kernel = "hopper_conv", .tolerance = 1e-2, .precision = Precision::Fp16});
  check(net,
        {.kernel = "hopper_conv", .tolerance = 1e-2, .precision = Precision::Fp16, .memory_limit = 5 << 20});
}

TEST_F(Kernels, TransformerLayerOverSymbolicSizes) {
  Net net;
  const Dim batch = net.build.add_symbol({"batch", 1, 2, 5}),
            tokens = net.build.add_symbol({"tokens", 1, 64, 200});
  const ValueId x = net.input({batch, tokens, 128});
  const ValueId q = net.linear(x, 128), k = net.linear(x, 128), v = net.linear(x, 128);
  const ValueId mixed = net.attention(q, k, v, 2, net.mask({batch, 1, 1, tokens}, -1e12));
  net.output(net.layer_norm(net.binary(Op::Add, net.linear(mixed, 128), x)));
  const std::vector<Symbols> sizes{{2, 64}, {1, 1}, {5, 200}, {3, 77}};
  check(net, {.kernel = "hopper_attention", .tolerance = 1e-2, .precision = Precision::Fp16, .sizes = sizes});
  check(net, {.kernel = "3xtf32", .sizes = sizes});
  check(net, {.kernel = "plain_gemm", .tier = 70, .sizes = sizes});
}

// The range alone makes every template use 64-bit offsets.
TEST_F(Kernels, ShapesThatMayPassTwoBillionElements) {
  Net net(Float16);
  const Dim batch = net.build.add_symbol({"batch", 1, 2, 1 << 21});
  const auto tokens = [&] { return net.input({batch, 24, 64}); };
  const auto image = [&] { return net.build.transpose(net.input({batch, 8, 8, 32}), {0, 3, 1, 2}); };
  const ValueId x = tokens();
  net.output(net.relu(tokens())).output(net.build.softmax(tokens(), 2, 3)).output(net.linear(tokens(), 72));
  net.output(net.attention(x, x, x, 1))
      .output(net.conv(image(), 32, 3, 1, 1))
      .output(net.conv(image(), 32, 3, 1, 1, 32));
  check(net, {.kernel = "hopper_attention", .tolerance = 6e-3, .sizes = {{1}, {37}}});
}

TEST_F(Kernels, ConvolutionsOverSymbolicSizes) {
  Net net;
  const Dim batch = net.build.add_symbol({"batch", 1, 2, 4}),
            height = net.build.add_symbol({"height", 8, 32, 50});
  const ValueId stem = net.relu(net.conv(net.input({batch, 3, height, 30}), 32, 3, 2, 1));
  net.output(net.conv(net.conv(net.max_pool(stem), 32, 3, 1, 1, 32), 48, 3, 2, 1));
  const std::vector<Symbols> sizes{{2, 32}, {1, 8}, {4, 50}, {3, 21}};
  check(net, {.kernel = "hopper_conv", .tolerance = 1e-2, .precision = Precision::Fp16, .sizes = sizes});
  check(net, {.kernel = "3xtf32", .sizes = sizes});
  check(net, {.kernel = "plain_gemm", .tier = 70, .sizes = sizes});
}

}  // namespace
}  // namespace tare::testing
