// A convolution and its pool as one kernel.
#include "cuda/check.h"

namespace tare::testing {
namespace {

using namespace ir;
using enum DataType;

struct Pool {
  std::int64_t window = 3, stride = 2, pad = 1, dilation = 1;
  std::int64_t beyond = 0;  // more results than windows fit
  Op reduction = Op::ReduceMax;

  ValueId of(Net& net, ValueId image) const {
    const Dims from = net.build.shape(image);
    Dims shape = from;
    for (const int axis : {2, 3})
      shape[axis] =
          floor_div(max(from[axis] + 2 * pad - (window - 1) * dilation - 1, 0), stride) + 1 + beyond;
    return net.build.reduce(
        reduction, net.type, shape, {window, window}, [&](BodyBuilder& body, const Dims& at) {
          const auto clamped = [&](int axis) {
            return min(max(stride * at[axis] + dilation * at[axis + 2] - pad, 0), from[axis] - 1);
          };
          return body.load(image, Dims{at[0], at[1], clamped(2), clamped(3)});
        });
  }
};

Net& output_pixels(Net& net, ValueId image) { return net.output(net.build.transpose(image, {0, 2, 3, 1})); }

TEST_F(Kernels, HopperPooledConvOnAwkwardShapes) {
  struct Case {
    DataType type;
    std::int64_t channels, outputs, window, stride;
    Pool pool;
  };
  for (const Case& one : {Case{Float16, 3, 64, 7, 2, {}},
                          {BFloat16, 3, 24, 3, 1, {.window = 2, .pad = 0}},
                          {Float16, 24, 96, 3, 1, {.pad = 0, .beyond = 2}},
                          {Float16, 72, 40, 3, 1, {.window = 2, .pad = 0, .reduction = Op::ReduceSum}},
                          {Float16, 3, 160, 3, 1, {.window = 2, .stride = 3, .dilation = 2}}}) {
    Net net(one.type);
    const ValueId x = net.input({net.build.add_symbol({"batch", 1, 600, 600}), one.channels, 29, 38});
    const ValueId pooled =
        one.pool.of(net, net.relu(net.conv(x, one.outputs, one.window, one.stride, one.window / 2)));
    check(output_pixels(net, net.binary(Op::Mul, pooled, net.weights({one.outputs, 1, 1}))),
          {.kernel = "hopper_pooled_conv", .sizes = {{2}}, .other_cards = {1}});
  }
}

TEST_F(Kernels, HopperPooledConvWithEveryTacticOverSymbolicSizes) {
  Net net(Float16);
  const ValueId x =
      net.input({net.build.add_symbol({"batch", 1, 32, 32}), 3, net.build.add_symbol({"height", 1, 224, 300}),
                 net.build.add_symbol({"width", 1, 224, 300})});
  output_pixels(net, net.max_pool(net.conv(x, 64, 7, 2, 3)));
  const std::vector<targets::cuda::Tactic> tactics = tactics_of_group(net, 2);
  ASSERT_FALSE(tactics.empty());
  check(net, {.kernel = "hopper_pooled_conv",
              .sizes = {{1, 1, 1}, {2, 70, 41}},
              .tactics = tactics,
              .other_cards = {1}});
}

TEST(HopperPooledConv, LeavesAResultThatOthersRead) {
  for (const bool is_output : {false, true}) {
    Net net(Float16);
    const ValueId stem = net.relu(net.conv(net.input({1, 3, 640, 640}), 64, 7, 2, 3));
    output_pixels(net, net.max_pool(stem));
    if (is_output) output_pixels(net, stem);
    EXPECT_FALSE(tactics_of_group(net, is_output ? 1 : 2).empty());
  }
}

}  // namespace
}  // namespace tare::testing
