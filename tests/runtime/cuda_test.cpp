#include "device/cuda/gpu_query.h"
#include "runtime/fake_gpu_test.h"

namespace tare::testing {
namespace {

using namespace ::testing;
using Cuda = FakeGpuTest;

Engine load(const SampleOptions& options = {}) { return Engine::load(sample_bytes(options)); }

std::vector<std::byte> bytes_with_maps() {
  format::Image image = sample_image({.weights_bytes = 16384});
  add_tensor_map_step(image);
  return format::serialize_engine(image);
}

TEST_F(Cuda, DescribesTheGpuWithoutAContext) {
  const auto gpu = device::cuda::describe_gpu(0);
  EXPECT_THAT(gpu, FieldsAre("Fake GPU", 90, 132));
  EXPECT_EQ(fake.calls["cuDevicePrimaryCtxRetain"], 0);
}

TEST_F(Cuda, NamesEachReasonForHavingNoGpu) {
  const auto attempt = [] { load(); };
  EXPECT_THAT([] { Engine::load(sample_bytes(), {.device = 3}); },
              fails_with(ErrorCode::NoGpu, "no GPU 3", "0 to 0"));
  fake.init_result = CUDA_ERROR_STUB_LIBRARY;
  EXPECT_THAT(attempt, fails_with(ErrorCode::NoDriver, "stub", "--target cpu"));
  fake.init_result = CUDA_ERROR_SYSTEM_DRIVER_MISMATCH;
  EXPECT_THAT(attempt, fails_with(ErrorCode::OldDriver, "reboot"));
  fake.gpus = 0;
  EXPECT_THAT(attempt, fails_with(ErrorCode::NoGpu, "--target cpu"));
  fake.version = 11080;
  EXPECT_THAT(attempt, fails_with(ErrorCode::OldDriver, "11.8", "12.0", "525"));
}

TEST_F(Cuda, BlamesAddressSanitizerOnlyWhenItIsThere) {
  fake.init_result = CUDA_ERROR_OUT_OF_MEMORY;
#ifdef __SANITIZE_ADDRESS__
  EXPECT_THAT([] { load(); }, fails_with(ErrorCode::SanitizerConflict, "ASAN_OPTIONS=protect_shadow_gap=0"));
#else
  EXPECT_THAT([] { load(); }, fails_with(ErrorCode::OutOfMemory, "address space"));
#endif
}

TEST_F(Cuda, RunsCodeOnLaterMinorVersionsOnly) {
  EXPECT_THAT([] { load({.architecture = 80}); },
              fails_with(ErrorCode::WrongGpu, "sm_80", "Fake GPU", "--target sm_90"));
  fake.architecture = 86;
  EXPECT_NO_THROW(load({.architecture = 80}));
  EXPECT_THAT([] { load({.architecture = 89}); }, fails_with(ErrorCode::WrongGpu, "sm_89", "sm_86"));
  format::Image exact = sample_image({.architecture = 80});
  exact.description.exact_architecture = true;
  EXPECT_THAT([&] { Engine::load(format::serialize_engine(exact)); },
              fails_with(ErrorCode::WrongGpu, "sm_80"));
}

TEST_F(Cuda, SaysWhatIsNeededFreeAndHeld) {
  fake.memory = 8 << 20;
  const Engine first = load({.weights_bytes = 5 << 20});
  EXPECT_THAT([] { load({.weights_bytes = 4 << 20}); },
              fails_with(ErrorCode::OutOfMemory, "the weights", "4.0 MiB is needed",
                         "3.0 MiB of 8.0 MiB is free", "Tare holds 5.0 MiB"));
}

TEST_F(Cuda, NamesTheDriverThatRefusesCode) {
  format::Image image = sample_image();
  image.code.clear();
  EXPECT_THAT([&] { Engine::load(format::serialize_engine(image)); },
              fails_with(ErrorCode::OldDriver, "kernel add", "13.0"));
}

TEST_F(Cuda, NamesAKernelsFault) {
  const Engine engine = load();
  const BoundSample tensors(engine, SampleData(8));
  Context context = engine.create_context();
  tensors.bind_to(context);
  context.enqueue();
  fake.fault = CUDA_ERROR_ILLEGAL_ADDRESS;
  EXPECT_THAT([&] { context.synchronize(); },
              fails_with(ErrorCode::DeviceFailure, "faulted", "ILLEGAL_ADDRESS"));
}

TEST_F(Cuda, UploadsWeightsInChunks) {
  const SampleData data(8);
  Context context = load({.weights_bytes = 9 << 20}).create_context();
  EXPECT_EQ(fake.calls["cuMemcpyHtoDAsync_v2"], 9);
  EXPECT_EQ(floats(context.run(data.inputs())[0]), data.y);
}

TEST_F(Cuda, APersistentGridFollowsTheCard) {
  format::Image image = sample_image();
  for (const auto& step : image.description.profiles[0]->steps)
    step->work.AsLaunch()->persistent_occupancy = 3;
  const auto blocks_on = [&](int multiprocessors) {
    fake.multiprocessors = multiprocessors;
    fake.launches.clear();
    Engine::load(format::serialize_engine(image)).create_context().run(SampleData(3000).inputs());
    return std::pair(fake.launches.at(0).blocks, fake.launches.at(1).blocks);
  };
  EXPECT_THAT(blocks_on(114), Pair(342, 342));
  EXPECT_THAT(blocks_on(7), Pair(21, 20));      // the second has clusters of two
  EXPECT_THAT(blocks_on(132), Pair(376, 376));  // which is all the work
}

TEST_F(Cuda, LaunchesAsRecorded) {
  load().create_context().run(SampleData(40).inputs());
  const auto carveout = Pair(CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, 100);
  EXPECT_THAT(fake.launches, ElementsAre(FieldsAre("add", Contains(carveout), 6, 32, 0, 1, false),
                                         FieldsAre("add", Contains(carveout), 6, 32, 65536, 2, true)));
}

TEST_F(Cuda, EncodesTensorMapsAsRecorded) {
  Engine::load(bytes_with_maps()).create_context().run(SampleData(8).inputs());
  ASSERT_EQ(fake.maps.size(), 2);
  const auto* weights = static_cast<const std::byte*>(fake.maps[1].address);
  EXPECT_THAT(fake.maps[0],
              FieldsAre(CU_TENSOR_MAP_DATA_TYPE_FLOAT16, weights + 128, ElementsAre(64, 63), ElementsAre(128),
                        ElementsAre(32, 16), ElementsAre(1, 1), IsEmpty(), IsEmpty(),
                        CU_TENSOR_MAP_SWIZZLE_64B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B));
  EXPECT_THAT(fake.maps[1],
              FieldsAre(_, _, ElementsAre(64, 8, 4, 2), ElementsAre(128, 1024, 4096), ElementsAre(64, 128),
                        ElementsAre(1, 2, 1, 1), ElementsAre(-1, 0), ElementsAre(-2, -1),
                        CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B));
}

TEST_F(Cuda, UpdatesOnlyTheNodesThatMoved) {
  const Engine engine = load();
  const BoundSample first(engine, SampleData(8)), other_shape(engine, SampleData(100));
  const DeviceMemory other_output = engine.allocate(128);
  Context context = engine.create_context();
  int& updates = fake.calls["cuGraphExecKernelNodeSetParams_v2"];
  first.bind_to(context);
  context.enqueue();
  first.bind_to(context);
  context.enqueue();
  EXPECT_EQ(updates, 0);
  context.bind("y", other_output.data(), other_output.size());
  context.enqueue();
  EXPECT_EQ(updates, 1);
  other_shape.bind_to(context);
  context.enqueue();
  EXPECT_EQ(updates, 3);
  EXPECT_EQ(fake.calls["cuGraphInstantiateWithFlags"], 1);
  EXPECT_TRUE(fake_cuda::has_pending_work());
}

TEST_F(Cuda, TimesRunsAndStepsOnTheGpusClock) {
  Context context = load().create_context();
  context.run(SampleData(8).inputs());
  const Timings timings = context.time(300, true);
  // Each of the double's kernels takes 1 ms.
  EXPECT_EQ(timings.runs_ms, std::vector(300, 2.0));
  EXPECT_THAT(timings.steps_ms, ElementsAre(1.0, 1.0));
  EXPECT_THAT(context.time(1).steps_ms, IsEmpty());
}

TEST_F(Cuda, RestoresWhatTimingAStepInPlaceSpoils) {
  for (const bool is_in_place : {false, true}) {
    format::Image image = sample_image();
    const auto arguments = [&](int step) -> auto& {
      return image.description.profiles[0]->steps[step]->work.AsLaunch()->arguments;
    };
    // y = x + w, and then y += b.
    if (is_in_place) arguments(0)[0]->buffer = arguments(1)[1]->buffer = arguments(1)[0]->buffer;
    Context context = Engine::load(format::serialize_engine(image)).create_context();
    context.run(SampleData(8).inputs());
    fake.calls.clear();
    context.time(1, true);
    EXPECT_EQ(fake.calls["cuLaunchKernelEx"], is_in_place ? 2 : 0);
  }
}

TEST_F(Cuda, EachFailedCallLeavesNothingBehind) {
  const std::vector<std::byte> bytes = bytes_with_maps();
  const int errors = fail_each_call([&] {
    const Engine engine = Engine::load(bytes);
    const BoundSample tensors(engine, SampleData(50));
    Context context = engine.create_context();
    const SampleData data(8);
    EXPECT_EQ(floats(context.run(data.inputs())[0]), data.y);
    tensors.bind_to(context);
    context.enqueue();
    context.time(2);
    EXPECT_TRUE(tensors.is_right());
  });
  EXPECT_GT(errors, 100);
}

TEST_F(Cuda, AContextRecoversFromEachFailedCall) {
  const SampleData small(8), large(50, 1);
  const int errors = fail_each_call([&] {
    const int call = std::exchange(fake.fail_in, 0);
    Context context = load().create_context();
    context.run(small.inputs());
    fake.fail_in = call;
    try {
      context.run(large.inputs());
    } catch (const Error&) {
      EXPECT_EQ(floats(context.run(small.inputs())[0]), small.y);
      EXPECT_EQ(floats(context.run(large.inputs())[0]), large.y);
      throw;
    }
  });
  EXPECT_GT(errors, 10);
}

}  // namespace
}  // namespace tare::testing
