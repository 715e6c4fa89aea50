// A 1 x 1 convolution that is one kernel with the depthwise one after it.
#include "cuda/check.h"
#include "cuda/layer.h"

namespace tare::testing {
namespace {

using namespace ir;
using enum DataType;

// To `layer.groups` channels. A padded pixel would not come out as 0.
ValueId expand(Net& net, const Layer& layer) {
  return net.binary(Op::Add, net.relu(net.conv(net.input(layer.image), layer.groups, 1)), net.scalar(0.5));
}

Net& add_depthwise(Net& net, ValueId wide, const Layer& layer) {
  return net.output(
      net.relu(net.conv(wide, layer.outputs, layer.window, layer.stride, layer.pad, layer.groups)));
}

Dims symbolic_image(Net& net) {
  const Dim batch = net.build.add_symbol({"batch", 1, 2, 3}),
            height = net.build.add_symbol({"height", 1, 20, 33}),
            width = net.build.add_symbol({"width", 1, 20, 33});
  return {batch, 24, height, width};
}

TEST_F(Kernels, ExpandDepthwiseOnAwkwardShapes) {
  for (const Layer& layer : {Layer{{2, 24, 9, 11}, 144, 3, 1, 1, 144},
                             Layer{{3, 16, 15, 14}, 42, 3, 2, 1, 42}, Layer{{1, 40, 7, 9}, 120, 5, 1, 2, 120},
                             Layer{{2, 44, 12, 13}, 72, 5, 2, 2, 72}, Layer{{1, 32, 10, 9}, 64, 2, 3, 0, 64},
                             Layer{{2, 16, 6, 5}, 64, 3, 1, 3, 64}, Layer{{2, 16, 50}, 48, 7, 1, 3, 48}}) {
    Net net(layer.window == 2 ? BFloat16 : Float16);
    check(add_depthwise(net, expand(net, layer), layer),
          {.kernel = "expand_depthwise", .tier = layer.pad == 2 ? 80 : 90});
  }
}

TEST_F(Kernels, ExpandDepthwiseWithEveryTacticOverSymbolicSizes) {
  for (const int stride : {1, 2}) {
    Net net(Float16);
    const Layer layer{symbolic_image(net), 40, 3, stride, 1, 40};
    add_depthwise(net, expand(net, layer), layer);
    std::vector<targets::cuda::Tactic> tactics = tactics_of_group(net, 2);
    ASSERT_FALSE(tactics.empty());
    std::erase_if(tactics, [&, place = 0](const auto&) mutable { return ++place % 2 == stride % 2; });
    check(net,
          {.kernel = "expand_depthwise", .sizes = {{1, 1, 1}, {3, 33, 17}, {2, 8, 28}}, .tactics = tactics});
  }
}

// With a residual sum where the shapes allow one.
Net& add_bottleneck(Net& net, const Layer& layer, std::int64_t columns) {
  const ValueId wide = expand(net, layer), input = net.graph.inputs.back();
  const ValueId narrow =
      net.conv(net.relu(net.conv(wide, layer.outputs, layer.window, layer.stride, layer.pad, layer.groups)),
               columns, 1);
  return net.output(net.build.shape(narrow) == layer.image ? net.binary(Op::Add, narrow, input) : narrow);
}

TEST_F(Kernels, InvertedBottleneckOnAwkwardShapes) {
  for (const auto& [layer, columns] : {std::pair{Layer{{2, 24, 9, 11}, 144, 3, 1, 1, 144}, 24},
                                       {{{3, 16, 15, 14}, 42, 3, 2, 1, 42}, 70},
                                       {{{1, 40, 7, 9}, 120, 5, 1, 2, 120}, 40},
                                       {{{1, 32, 10, 9}, 64, 2, 3, 0, 64}, 17},
                                       {{{2, 16, 50}, 48, 7, 1, 3, 48}, 16}}) {
    Net net(layer.window == 2 ? BFloat16 : Float16);
    check(add_bottleneck(net, layer, columns),
          {.kernel = "inverted_bottleneck", .tier = layer.pad == 2 ? 80 : 90});
  }
}

TEST_F(Kernels, InvertedBottleneckWithManyTacticsOverSymbolicSizes) {
  for (const int stride : {1, 2}) {
    Net net(Float16);
    add_bottleneck(net, {symbolic_image(net), 72, 3, stride, 1, 72}, 24 * stride);
    std::vector<targets::cuda::Tactic> tactics = tactics_of_group(net, 3);
    ASSERT_FALSE(tactics.empty());
    std::erase_if(tactics, [&, place = 0](const auto&) mutable { return ++place % 11 != stride; });
    check(net, {.kernel = "inverted_bottleneck", .sizes = {{1, 1, 1}, {3, 33, 17}}, .tactics = tactics});
  }
}

TEST(ExpandDepthwise, TakesOnlyAResultThatNothingElseNeeds) {
  const Layer layer{{8, 16, 56, 56}, 96, 3, 2, 1, 96};
  for (const bool is_output : {false, true}) {
    Net net(Float16);
    const ValueId wide = expand(net, layer);
    add_depthwise(net, wide, layer);
    if (is_output) net.output(wide);
    EXPECT_EQ(tactics_of_group(net, 2).empty(), is_output);
  }
}

TEST(ExpandDepthwise, LeavesDeepPixelsToTheTiledProduct) {
  const Layer layer{{32, 256, 16, 16}, 1024, 3, 1, 1, 1024};
  Net net(Float16);
  EXPECT_TRUE(tactics_of_group(add_depthwise(net, expand(net, layer), layer), 2).empty());
}

}  // namespace
}  // namespace tare::testing
