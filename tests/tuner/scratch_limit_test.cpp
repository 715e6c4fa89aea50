#include <gmock/gmock.h>

#include "builder/compile.h"
#include "ir/eval/evaluate.h"
#include "ir/routines/sort.h"
#include "support/tensors.h"
#include "tare/runtime.h"
#include "targets/cpu/cpu_target.h"
#include "targets/cuda/cuda_target.h"

namespace tare::testing {
namespace {

using ::testing::HasSubstr;

std::string refusal(const Net& net, const targets::Target& target, std::uint64_t limit) {
  try {
    builder::compile(net.graph, target, {.scratch_limit = limit});
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), ErrorCode::LimitExceeded);
    return error.what();
  }
  return "";
}

// Checks that it is exact.
std::uint64_t least_limit(const Net& net, const targets::Target& target) {
  const std::string message = refusal(net, target, 0), before = "would do is ";
  const std::uint64_t least = std::stoull(message.substr(message.find(before) + before.size()));
  EXPECT_NE(refusal(net, target, least - 1), "");
  EXPECT_EQ(refusal(net, target, least), "");
  return least;
}

TEST(ScratchLimit, NamesTheNeediestNodeOnEachTarget) {
  Net net;
  for (const std::int64_t length : {3000, 5000}) {
    net.output(ir::sort(net.build, net.input({length}), length));
    for (ir::Node& node : net.graph.nodes) {
      if (node.origins.empty()) node.origins = {"sort" + std::to_string(length)};
    }
  }
  for (const auto& target : {targets::cpu::make_target(), targets::cuda::make_target({})}) {
    EXPECT_THAT(refusal(net, *target, 100), HasSubstr("node 'sort5000'"));
    EXPECT_EQ(least_limit(net, *target), 5000 * 8);
  }
}

TEST(ScratchLimit, LeavesOutWeightsAndActivations) {
  Net net;
  net.output(net.linear(net.relu(net.linear(net.input({64, 64}), 64)), 64));
  EXPECT_EQ(refusal(net, *targets::cuda::make_target({}), 0), "");
}

TEST(ScratchLimit, ShrinksACpuProductWhichStaysRight) {
  Net net;
  net.output(net.relu(net.conv(net.input({1, 16, 32, 32}), 32, 3, 1, 1)));
  const auto target = targets::cpu::make_target();
  const format::Image lean =
      builder::compile(net.graph, *target, {.scratch_limit = least_limit(net, *target)});
  EXPECT_LT(lean.description.profiles.front()->arena_bytes,
            builder::compile(net.graph, *target).description.profiles.front()->arena_bytes);

  const std::vector<Bytes> inputs = random_inputs(net.graph);
  const std::vector<Tensor> outputs =
      Engine::load(format::serialize_engine(lean))
          .create_context()
          .run({{"", DataType::Float32, {1, 16, 32, 32}, inputs.front().data()}});
  EXPECT_TRUE(
      elements_match(outputs.front().data, ir::evaluate(net.graph, inputs).front(), DataType::Float32, 2e-5));
}

}  // namespace
}  // namespace tare::testing
