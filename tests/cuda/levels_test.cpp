// Kernels that do not depend on each other, and run at once.
#include "builder/compile.h"
#include "cuda/check.h"

namespace tare::testing {
namespace {

using namespace ir;
using enum DataType;

// As in Inception. One branch ends in a sum that takes over the memory which another reads.
Net& add_branches(Net& net, const Dims& image) {
  const ValueId stem = net.relu(net.conv(net.input(image), 64, 3, 1, 1));
  const ValueId x = net.relu(net.conv(net.relu(net.conv(stem, 256, 1)), 32, 3, 1, 1));
  ValueId joined = net.relu(net.conv(x, 16, 1));
  for (const std::int64_t window : {3, 5})
    joined = net.concat(joined, net.conv(net.relu(net.conv(x, 24, window, 1, window / 2)), 16, 3, 1, 1), 1);
  const ValueId filtered = net.conv(net.relu(net.conv(x, 32, 3, 1, 1, 32)), 32, 3, 1, 1);
  joined = net.concat(joined, net.binary(Op::Add, filtered, x), 1);
  return net.output(net.conv(joined, 8, 3, 1, 1));
}

EngineInfo built(const Net& net, bool forms_levels) {
  return inspect(format::serialize_engine(
      builder::compile(net.graph, *targets::cuda::make_target({.forms_levels = forms_levels}), {})));
}

std::int64_t count_followers(const EngineInfo& engine) {
  return std::ranges::count_if(engine.steps,
                               [](const StepInfo& step) { return step.kernel.ends_with("beside the last"); });
}

TEST_F(Kernels, BranchesOfAwkwardShapesRunInLevels) {
  Net net(Float16);
  check(add_branches(net, {net.build.add_symbol({"batch", 1, 2, 3}), 16, 9, 7}),
        {.kernel = "beside the last", .sizes = {{1}, {3}}});
}

TEST(Levels, TakeNoMoreMemory) {
  Net net(Float16);
  add_branches(net, {2, 16, 20, 20});
  const EngineInfo in_turn = built(net, false), in_levels = built(net, true);
  EXPECT_EQ(count_followers(in_turn), 0);
  EXPECT_GE(count_followers(in_levels), 4);
  EXPECT_EQ(in_levels.memory.lower_bound, in_turn.memory.lower_bound);
}

TEST(Levels, LeaveBranchesInTurnIfBothWouldRaiseThePeak) {
  Net net(Float16);
  const ValueId x = net.input({64, 64}), other = net.input({64, 64});
  for (const ValueId input : {x, other}) net.output(net.linear(net.relu(net.linear(input, 4096)), 32));
  EXPECT_EQ(count_followers(built(net, true)), 0);
}

}  // namespace
}  // namespace tare::testing
