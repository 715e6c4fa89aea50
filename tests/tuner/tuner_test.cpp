#include <cmath>
#include <set>

#include "base/shared_library.h"
#include "runtime/fake_cuda/fake_cuda.h"
#include "tuner/layer_key.h"
#include "tuner/lone_layer.h"
#include "tuner/sample_data.h"
#include "tuner/tuning.h"

namespace tare::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

// Workers get the double too, in every test of this program.
[[maybe_unused]] const int kStatus = setenv("LD_LIBRARY_PATH", (own_folder() / "fake_cuda").c_str(), 1);

class FakeTuning : public Tuning {
 protected:
  void TearDown() override { fake_cuda::controls() = {}; }

  ErrorCode failure_of(const Net& net) {
    try {
      build(net);
    } catch (const Error& error) {
      return error.code();
    }
    return {};
  }
};

Net linear(std::int64_t rows, std::int64_t depth, DataType type = DataType::Float16) {
  Net net(type);
  net.output(net.linear(net.input({rows, depth}), 64));
  return net;
}

ir::Graph optimized(const Net& net) {
  ir::Graph graph = net.graph;
  const auto target = targets::cuda::make_target({});
  passes::run_pipeline(graph, builder::pipeline_for(*target, {}));
  return graph;
}

std::vector<std::string> keys_of(const Net& net, const targets::cuda::TargetOptions& options = {}) {
  const ir::Graph graph = optimized(net);
  std::vector<std::string> keys;
  keys.reserve(graph.nodes.size());
  for (const ir::Node& node : graph.nodes) keys.push_back(tuner::layer_key(graph, node, options));
  return keys;
}

TEST_F(FakeTuning, GoesOnToTheQuickestAfterACrashAndAFault) {
  offer({{"crashes"}, {"faults"}, {"is_barely_quicker"}, {"is_quick"}});
  EXPECT_EQ(first_kernel(build(one_map())), "is_quick");
  EXPECT_THAT(warnings, HasSubstr("'crashes' is skipped: its process died of signal 6"));
  EXPECT_THAT(messages, HasSubstr("'is_quick' takes 500.00 us"));
  EXPECT_THAT(options.cache.json(), HasSubstr("\"untuned_microseconds\": 1000.0"));
}

TEST_F(FakeTuning, KeepsTheUntunedKernelUnlessItIsClearlyBeaten) {
  offer({{"is_barely_quicker"}});
  const format::Image tuned = build(one_map());
  EXPECT_THAT(messages, HasSubstr("'is_barely_quicker' takes 995.00 us"));
  const format::Image untuned = builder::compile(one_map().graph, *targets::cuda::make_target({}));
  EXPECT_TRUE(format::serialize_engine(tuned) == format::serialize_engine(untuned));
}

TEST_F(FakeTuning, NeedsTheTargetsGpuOnlyForLayersThatTheCacheLacks) {
  offer({{"is_quick"}});
  fake_cuda::controls().architecture = 80;
  EXPECT_EQ(failure_of(one_map()), ErrorCode::WrongGpu);
  fake_cuda::controls().architecture = 90;
  const std::vector<std::byte> tuned = format::serialize_engine(build(one_map()));

  fake_cuda::controls().gpus = 0;
  options.cache = TimingCache::parse(options.cache.json());
  EXPECT_TRUE(format::serialize_engine(build(one_map())) == tuned);
  options.cache = {};
  EXPECT_EQ(failure_of(one_map()), ErrorCode::NoGpu);
}

TEST_F(FakeTuning, FallsBackFromATacticThatIsGoneAndThenReplacesIt) {
  offer({{"is_quick"}});
  build(one_map());
  TimingCache on_disk = TimingCache::parse(options.cache.json());

  offer({{"is_barely_quicker"}});
  options.tunes = false;
  EXPECT_THAT(first_kernel(build(one_map())), HasSubstr("map"));
  EXPECT_THAT(warnings, HasSubstr("tactic 'is_quick' does not exist"));
  options.tunes = true;
  build(one_map());
  EXPECT_EQ(warnings, "");
  on_disk.merge(options.cache);
  EXPECT_THAT(on_disk.json(), Not(HasSubstr("is_quick")));
}

TEST_F(FakeTuning, TunesTheSlicesThatAMemoryLimitMakes) {
  Net net(DataType::Float16);
  net.output(net.linear(net.relu(net.linear(net.input({4096, 16}), 1024)), 16));
  offer({{"is_quick"}});
  options.memory_limit = 3 << 20;
  const format::Image image = build(net);
  EXPECT_EQ(warnings, "");
  EXPECT_GT(image.description.profiles.front()->steps.size(), 4);
  for (const auto& step : image.description.profiles.front()->steps) EXPECT_EQ(step->kernel, "is_quick");
  EXPECT_THAT(options.cache.json(), Not(HasSubstr("4096x")));
}

TEST(LoneLayer, RepeatsOnFreshWeightsWithinTheMemoryLimit) {
  constexpr std::uint64_t kL2 = 1 << 20;
  const ir::Graph graph = optimized(linear(128, 512));
  for (const std::uint64_t limit : {100 * kL2, 2 * kL2, kL2 / 2}) {
    const tuner::LoneLayer layer(graph, graph.nodes.front(), limit, kL2);
    const tuner::Trial trial = layer.trial(
        targets::cuda::TargetOptions().match(layer.graph(), layer.node()).usual_kernel(0), {}, 16);
    std::uint64_t total = trial.block_bytes;
    for (const tuner::TrialTensor& tensor : trial.tensors) total += tensor.bytes + 2 * tuner::kGuardBytes;
    EXPECT_LE(total, limit);
    EXPECT_EQ(layer.clears_l2(), limit > kL2);
    if (limit < 100 * kL2) continue;

    EXPECT_EQ(trial.tensors.front().bytes, 2 * kL2);
    const auto& steps =
        *format::GetEngine(trial.description.data())->profiles()->Get(tuner::kEvictAndRepeat)->steps();
    ASSERT_EQ(steps.size(), 1 + 16);
    std::set<std::uint64_t> weights;
    for (std::uint32_t step = 1; step < steps.size(); ++step) {
      EXPECT_TRUE(steps[step]->work_as_Launch()->starts_early());
      const tuner::Place& place =
          trial.buffers.at(steps[step]->work_as_Launch()->arguments()->Get(1)->buffer());
      EXPECT_EQ(place.tensor, -1);
      EXPECT_LT(place.offset, trial.block_bytes);
      weights.insert(place.offset);
    }
    EXPECT_EQ(weights.size(), 16);
  }
}

TEST(LayerKey, IsSharedByEqualLayersWhateverTheirNamesAndWeights) {
  Net net(DataType::Float16);
  net.output(net.linear(net.linear(net.input({128, 64}), 64), 64));
  const std::vector<std::string> keys = keys_of(net);
  ASSERT_EQ(keys.size(), 2);
  EXPECT_EQ(keys[0], keys[1]);
  EXPECT_THAT(keys[0], ::testing::StartsWith("sm_90 matmul float16 128x64 by 64x64 #"));
}

TEST(LayerKey, TellsApartWhatChangesTheCandidates) {
  Net with_relu(DataType::Float16);
  with_relu.output(with_relu.relu(with_relu.linear(with_relu.input({128, 64}), 64)));
  const std::set<std::vector<std::string>> keys{
      keys_of(linear(128, 64)),
      keys_of(linear(129, 64)),
      keys_of(linear(128, 64, DataType::BFloat16)),
      keys_of(with_relu),
      keys_of(linear(128, 64), {.gpu = architecture_of(80)}),
      keys_of(linear(128, 64), {.gpu = portable_architecture(), .portable = true}),
      keys_of(linear(128, 64, DataType::Float32)),
      keys_of(linear(128, 64, DataType::Float32), {.tf32 = true})};
  EXPECT_EQ(keys.size(), 8);
}

TEST(SampleData, VariesAndShowsMistakesButNotRoundings) {
  const std::vector<std::byte> data = tuner::sample_data(DataType::Float32, 4000, 1);
  std::vector<float> right(1000);
  std::memcpy(right.data(), data.data(), data.size());
  EXPECT_EQ(std::set(right.begin(), right.end()).size(), 32);
  right[5] = INFINITY, right[6] = NAN;
  const auto mistake_with = [&](std::size_t at, float value) {
    std::vector<float> changed = right;
    changed[at] = value;
    return tuner::find_mistake(std::as_bytes(std::span(changed)), std::as_bytes(std::span(right)),
                               DataType::Float32, 1e-3);
  };
  EXPECT_EQ(mistake_with(7, right[7] + 1e-4F), "");
  EXPECT_EQ(mistake_with(6, -NAN), "");
  EXPECT_THAT(mistake_with(7, right[7] + 1e-2F), HasSubstr("element 7"));
  EXPECT_THAT(mistake_with(7, NAN), HasSubstr("element 7"));
  EXPECT_THAT(mistake_with(5, 1), HasSubstr("element 5"));
  EXPECT_THAT(mistake_with(6, 1), HasSubstr("element 6"));
}

}  // namespace
}  // namespace tare::testing
