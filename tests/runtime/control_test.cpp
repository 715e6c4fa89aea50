#include "runtime/fake_gpu_test.h"
#include "runtime/looping_sample.h"

namespace tare::testing {
namespace {

using ControlSteps = FakeGpuTest;

TEST_F(ControlSteps, ALoopBecomesAGraphOnceItsFrameRepeats) {
  Context context = Engine::load(looping_sample({}, 3)).create_context();
  const SampleData data = after_rounds(SampleData(8), 3);
  for (int run = 0; run < 4; ++run) EXPECT_EQ(floats(context.run(data.inputs())[0]), data.y);
  EXPECT_EQ(fake.calls["cuLaunchKernelEx"], 5);
  EXPECT_EQ(fake.calls["cuGraphCreate"], 1);
  EXPECT_EQ(fake.calls["cuGraphLaunch"], 3);
  // The test double's kernels take a millisecond each.
  const Timings timings = context.time(2, true);
  EXPECT_EQ(timings.runs_ms, std::vector<double>({5, 5}));
  EXPECT_EQ(timings.steps_ms, std::vector<double>({1, 0, 3, 1}));
}

TEST_F(ControlSteps, NoKernelStartsEarlyAcrossARead) {
  Context context = Engine::load(looping_sample({}, std::nullopt)).create_context();
  run_rounds(context, SampleData(8), 1);
  std::vector<bool> starts_early;
  starts_early.reserve(fake.launches.size());
  for (const fake_cuda::Launch& launch : fake.launches) starts_early.push_back(launch.starts_early);
  EXPECT_EQ(starts_early, std::vector({false, false, true}));
}

TEST_F(ControlSteps, EachFailingCallLeavesNothingBehind) {
  const std::vector<std::byte> counted = looping_sample({}, 2), read = looping_sample({}, std::nullopt);
  const SampleData data = after_rounds(SampleData(8), 2);
  EXPECT_GT(fail_each_call([&] {
              Context context = Engine::load(counted).create_context();
              for (int run = 0; run < 2; ++run) EXPECT_EQ(floats(context.run(data.inputs())[0]), data.y);
              context = Engine::load(read).create_context();
              EXPECT_EQ(run_rounds(context, data, 2), data.y);
            }),
            50);
}

TEST_F(ControlSteps, BadRecordsAreRefused) {
  const auto with_step = [](const auto& work) {
    return [work] {
      format::Image image = sample_image();
      image.description.profiles[0]
          ->steps.emplace_back(std::make_unique<format::StepT>())
          ->work.Set(std::remove_cvref_t<decltype(work)>(work));
      format::serialize_engine(image);
    };
  };
  const auto refused = [](const char* words) {
    return ::testing::ThrowsMessage<Error>(::testing::HasSubstr(words));
  };
  format::RepeatT too_long, counts_an_input;
  too_long.steps = 1;
  counts_an_input.counter = 0;
  format::SizeCheckT compares_nothing;
  compares_nothing.limit = 1000;
  EXPECT_THAT(with_step(too_long), refused("do not nest"));
  EXPECT_THAT(with_step(counts_an_input), refused("no internal symbol 0"));
  EXPECT_THAT(with_step(format::ReadSizeT{}), refused("no internal symbol 0"));
  EXPECT_THAT(with_step(compares_nothing), refused("compares no expressions"));
}

}  // namespace
}  // namespace tare::testing
