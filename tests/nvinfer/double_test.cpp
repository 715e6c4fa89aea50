// What only the driver's double can show.
#include <fstream>
#include <iterator>

#include "fixture.h"
#include "runtime/fake_cuda/fake_cuda.h"

namespace nvinfer_test {
namespace {

// After all the tests of this program, those of each generation too.
class NothingIsLeft : public testing::Environment {
  void TearDown() override {
    // The one reference that keeps a context for the life of the process.
    EXPECT_EQ(fake_cuda::handles(), (std::map<std::string, int>{{"context", 1}}));
    EXPECT_EQ(fake_cuda::controls().misuses, std::vector<std::string>());
  }
};
const testing::Environment* const kCheck = testing::AddGlobalTestEnvironment(new NothingIsLeft);

class Double : public Fixture {
 protected:
  bool set_up_run() {
    for (const char* input : {"x", "bias"}) {
      if (!context->setInputShape(input, Dims2(1, 4))) return false;
    }
    return true;
  }

  fake_cuda::Controls& fake = fake_cuda::controls();
  const std::string file = samples::gpu_engine(90);
  void* bindings[3] = {device.put(ramp(4)), device.put(ramp(4)), device.zeros(16)};
};

TEST_F(Double, RunningLoadsNoBuilder) {
  ASSERT_TRUE(load(file) && set_up_run() && context->executeV2(bindings));
  std::ifstream maps("/proc/self/maps");
  const std::string loaded{std::istreambuf_iterator<char>(maps), {}};
  EXPECT_NE(loaded.find("libtare_runtime.so"), std::string::npos);
  EXPECT_EQ(loaded.find("builder.so"), std::string::npos);
}

TEST_F(Double, OnlyExecuteWaitsAndARepeatedRunChecksNothingAgain) {
  ASSERT_TRUE(load(file) && set_up_run() && context->executeV2(bindings));
  EXPECT_FALSE(fake_cuda::has_pending_work());
  CUevent consumed = nullptr;
  DRIVER(cuEventCreate)(&consumed, 0);
  fake.calls.clear();
  ASSERT_TRUE(context->enqueueV2(bindings, device.stream, &consumed));
  EXPECT_TRUE(fake_cuda::has_pending_work());
  EXPECT_EQ(fake.calls["cuEventRecord"], 2);  // Tare's own, and the application's
  EXPECT_EQ(fake.calls["cuPointerGetAttributes"], 0);
  DRIVER(cuEventDestroy)(consumed);
}

TEST_F(Double, TheEngineGoesToTheCurrentGpu) {
  fake.gpus = 2;
  CUcontext second = nullptr;
  DRIVER(cuDevicePrimaryCtxRetain)(&second, 1);
  DRIVER(cuCtxPushCurrent)(second);
  EXPECT_REFUSED(load(samples::gpu_engine(75)), "GPU 1 (Fake GPU) is sm_90");
  DRIVER(cuCtxPopCurrent)(&second);
  DRIVER(cuDevicePrimaryCtxRelease)(1);
  fake.gpus = 1;
  EXPECT_REFUSED(load(samples::gpu_engine(75)), "GPU 0 (Fake GPU) is sm_90");
}

TEST_F(Double, ACpuEngineRefusesGpuMemory) {
  std::ifstream fixture(CPU_ENGINE, std::ios::binary);
  const std::string bytes{std::istreambuf_iterator<char>(fixture), {}};
  ASSERT_TRUE(load(bytes));
  EXPECT_NE(log.warnings.find("built for the CPU"), std::string::npos);
  const char* input = engine->getIOTensorName(0);
  ASSERT_TRUE(context->setInputShape(input, engine->getProfileShape(input, 0, OptProfileSelector::kMIN)));
  EXPECT_REFUSED(context->executeV2(bindings), "is in GPU memory");
  runtime->setGpuAllocator(&allocator);
  EXPECT_REFUSED(load(bytes), "the allocator gave GPU memory");
  EXPECT_TRUE(allocator.blocks.empty());
}

TEST_F(Double, EachFailureOfTheDriverIsLoggedAndLeaksNothing) {
  ASSERT_TRUE(load(file));  // so that the process holds its reference to the GPU
  context.reset();
  engine.reset();
  const auto before = fake_cuda::handles();
  int failures = 0;
  for (int call = 1, left = 0; left == 0 && !HasFailure(); ++call) {
    fake.fail_in = call;
    const bool has_run = load(file) && set_up_run() && context->executeV2(bindings);
    EXPECT_EQ(log.errors.size(), has_run ? 0U : 1U) << fake.failed_call;
    context.reset();  // which waits for the last run, and logs a failure to do so
    engine.reset();
    left = std::exchange(fake.fail_in, 0);
    EXPECT_LE(log.errors.size(), 1U) << fake.failed_call;
    EXPECT_EQ(fake_cuda::handles(), before) << fake.failed_call;
    log.errors.clear();
    failures += !has_run;
  }
  EXPECT_GT(failures, 20);
}

}  // namespace
}  // namespace nvinfer_test
