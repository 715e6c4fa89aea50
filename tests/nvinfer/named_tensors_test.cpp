// Loading and running, in generation 10.
#include <fstream>

#include "fixture.h"

namespace nvinfer_test {
namespace {

class NamedTensors : public Fixture {
 protected:
  // Profile 0 takes 1 to 4 rows, and profile 1 up to 512.
  void SetUp() override {
    static std::string bytes;
    if (bytes.empty()) {
      ASSERT_TRUE(parse(samples::quadruple()));
      add_profile(1, 2, 4);
      add_profile(5, 64, 512);
      ASSERT_TRUE(build());
      bytes.assign(static_cast<const char*>(plan->data()), plan->size());
    }
    file = bytes;
    ASSERT_TRUE(load(file));
  }

  bool bind(int rows) {
    return context->setInputShape("x", Dims2(rows, 4)) &&
           context->setInputTensorAddress("x", device.put(ramp(rows * 4))) &&
           context->setOutputTensorAddress("y", device.zeros(rows * 16));
  }
  bool runs_right(int rows) {
    return context->enqueueV3(device.stream) &&
           device.get(context->getTensorAddress("y"), rows * 4) == ramp(rows * 4, 4);
  }

  std::string file;
};

TEST_F(NamedTensors, TheEngineDescribesThem) {
  ASSERT_EQ(engine->getNbIOTensors(), 2);
  EXPECT_STREQ(engine->getIOTensorName(1), "y");
  EXPECT_EQ(engine->getTensorIOMode("x"), TensorIOMode::kINPUT);
  EXPECT_EQ(engine->getTensorIOMode("y"), TensorIOMode::kOUTPUT);
  EXPECT_EQ(engine->getTensorBytesPerComponent("y"), 4);
  EXPECT_EQ(sizes(engine->getTensorShape("y")), (Sizes{-1, 4}));
  EXPECT_EQ(engine->getNbOptimizationProfiles(), 2);
  EXPECT_EQ(sizes(engine->getProfileShape("x", 1, OptProfileSelector::kOPT)), (Sizes{64, 4}));
  EXPECT_REFUSED(engine->getTensorIOMode("xx") != TensorIOMode::kNONE, "did you mean 'x'");
  EXPECT_REFUSED(engine->getTensorShape(nullptr).nbDims != -1, "is null");
  EXPECT_REFUSED(engine->getProfileShape("x", 2, OptProfileSelector::kOPT).nbDims != -1, "no profile 2");
  EXPECT_REFUSED(engine->getIOTensorName(-1), "no tensor -1");
}

using States = Fixture;

TEST_F(States, AScatterWorksInItsInputsMemory) {
  ASSERT_TRUE(parse(samples::scatter()));
  ASSERT_TRUE(build());
  ASSERT_TRUE(load(std::string(static_cast<const char*>(plan->data()), plan->size())));
  EXPECT_STREQ(engine->getAliasedInputTensor("y"), "cache");
  void* cache = device.zeros(32);
  void* bindings[] = {cache, device.put(std::vector<float>{1, 2}), cache};
  ASSERT_TRUE(context->executeV2(bindings));
  EXPECT_EQ(device.get(cache, 8), (std::vector<float>{1, 2, 0, 0, 0, 0, 0, 0}));
}

TEST_F(States, AnEngineThatKeepsThemIsRefused) {
  std::ifstream file(TARE_FIXTURES "/format2/state-cpu.tare", std::ios::binary);
  EXPECT_REFUSED(load(std::string(std::istreambuf_iterator<char>(file), {})), "without --state");
}

TEST_F(NamedTensors, ShapesStartUnsetAndFollowTheProfile) {
  const char* missing = nullptr;
  EXPECT_EQ(context->inferShapes(1, &missing), 1);
  EXPECT_STREQ(missing, "x");
  EXPECT_EQ(context->getMaxOutputSize("y"), 64);
  EXPECT_REFUSED(context->enqueueV3(device.stream), "setInputShape()");
  for (const int rows : {4, 1, 100, 5}) {
    ASSERT_TRUE(context->setOptimizationProfileAsync(rows > 4, device.stream));
    EXPECT_EQ(context->allInputDimensionsSpecified(), rows == 1 || rows == 5);
    ASSERT_TRUE(bind(rows));
    EXPECT_EQ(sizes(context->getTensorShape("y")), (Sizes{rows, 4}));
    EXPECT_TRUE(runs_right(rows));
  }
  // In this generation, the array has one profile's addresses.
  void* bindings[] = {device.put(ramp(20)), device.zeros(80)};
  ASSERT_TRUE(context->executeV2(bindings));
  EXPECT_EQ(device.get(bindings[1], 20), ramp(20, 4));
}

TEST_F(NamedTensors, ARefusedShapeOrAddressIsNotReplacedByTheLastOne) {
  ASSERT_TRUE(bind(2));
  EXPECT_REFUSED(context->setInputShape("x", Dims2(5, 4)), "5x4", "profile 0 takes 1x4 to 4x4");
  EXPECT_REFUSED(context->enqueueV3(device.stream), "no shape");
  EXPECT_REFUSED(context->setInputShape("x", Dims2(-1, 4)), "-1x4");
  EXPECT_REFUSED(context->setInputShape("x", Dims3(1, 4, 1)), "1x4x1");
  EXPECT_REFUSED(context->setInputShape("x", Dims{9, {}}), "nbDims is 9");
  ASSERT_TRUE(bind(2));
  char* const memory = static_cast<char*>(device.zeros(64));
  EXPECT_REFUSED(context->setTensorAddress("y", memory + 4), "'y' is misaligned", "16 bytes");
  EXPECT_REFUSED(context->enqueueV3(device.stream), "'y' has no address");
  ASSERT_TRUE(context->setTensorAddress("x", memory) && context->setTensorAddress("y", memory + 16));
  EXPECT_REFUSED(context->enqueueV3(device.stream), "output 'y' overlaps input 'x'");
  EXPECT_TRUE(bind(2) && runs_right(2));
}

TEST_F(NamedTensors, ARunStaysWithinTheMemoryThatTheCallerWasTold) {
  const auto whole = static_cast<size_t>(engine->getDeviceMemorySizeV2());
  EXPECT_LT(engine->getDeviceMemorySizeForProfile(0), whole);
  context.reset(engine->createExecutionContext(ExecutionContextAllocationStrategy::kUSER_MANAGED));
  ASSERT_TRUE(context->setOptimizationProfile(1) && bind(40));
  EXPECT_EQ(sizes(context->getTensorShape("y")), (Sizes{40, 4}));
  EXPECT_REFUSED(context->enqueueV3(device.stream), "setDeviceMemory()");

  const size_t needed = context->updateDeviceMemorySizeForShapes();
  ASSERT_TRUE(needed > 0 && needed < whole);
  for (int move = 0; move < 2; ++move) {
    char* const arena = static_cast<char*>(device.put(std::vector<char>(whole, 7)));
    context->setDeviceMemory(arena);
    EXPECT_TRUE(bind(40) && runs_right(40));
    EXPECT_NE(device.get<char>(arena, needed), std::vector<char>(needed, 7));
    EXPECT_EQ(device.get<char>(arena + needed, whole - needed), std::vector<char>(whole - needed, 7));
  }
  ASSERT_TRUE(bind(512));
  EXPECT_REFUSED(context->enqueueV3(device.stream), "arena");
  context->setDeviceMemoryV2(device.zeros(whole), whole);
  EXPECT_TRUE(runs_right(512));
}

TEST_F(NamedTensors, AContextOutlivesItsEngineAndRuntime) {
  EXPECT_EQ(&context->getEngine(), engine.get());
  runtime.reset();
  engine.reset();
  EXPECT_STREQ(context->getEngine().getIOTensorName(0), "x");
  EXPECT_TRUE(bind(3) && runs_right(3));
}

TEST_F(NamedTensors, BadBytesAreNamed) {
  EXPECT_REFUSED(engine->serialize(), "no host copy");
  EXPECT_REFUSED(load(file.substr(0, file.size() / 2)), "IRuntime::deserializeCudaEngine", "truncated");
  EXPECT_REFUSED(load(nullptr, 0), "empty");
  EXPECT_REFUSED(load(nullptr, 100), "is null");
  EXPECT_REFUSED(load("ftrt" + std::string(200, '\0')), "TensorRT");
  EXPECT_REFUSED(load(samples::quadruple()), "ONNX");
}

TEST_F(NamedTensors, AnEngineLoadsFromAStream) {
  struct Reader : IStreamReader {
    int64_t read(void* destination, int64_t bytes) override {
      const size_t count = rest.copy(static_cast<char*>(destination), std::min<int64_t>(bytes, 1000));
      rest.erase(0, count);
      return count;
    }
    std::string rest;
  } reader;
  reader.rest = file;
  engine.reset(runtime->deserializeCudaEngine(reader));
  ASSERT_TRUE(engine);
  context.reset(engine->createExecutionContext());
  EXPECT_TRUE(bind(3) && runs_right(3));
}

TEST_F(NamedTensors, TheRecorderIsInheritedToldAndReleased) {
  struct Recorder : IErrorRecorder {
    int32_t getNbErrors() const noexcept override { return errors.size(); }
    ErrorCode getErrorCode(int32_t index) const noexcept override { return errors[index].first; }
    ErrorDesc getErrorDesc(int32_t index) const noexcept override { return errors[index].second.c_str(); }
    bool hasOverflowed() const noexcept override { return false; }
    void clear() noexcept override { errors.clear(); }
    bool reportError(ErrorCode code, ErrorDesc description) noexcept override {
      errors.emplace_back(code, description);
      return false;
    }
    RefCount incRefCount() noexcept override { return ++references; }
    RefCount decRefCount() noexcept override { return --references; }
    std::vector<std::pair<ErrorCode, std::string>> errors;
    RefCount references = 0;
  } recorder;
  runtime->setErrorRecorder(&recorder);
  runtime->setGpuAllocator(&allocator);
  EXPECT_TRUE(load(file));
  EXPECT_REFUSED(context->setTensorAddress(std::string(200, 'n').c_str(), nullptr), "no input or output");
  allocator.is_exhausted = true;
  EXPECT_REFUSED(load(file), "refused");
  runtime.reset();
  EXPECT_EQ(recorder.references, 0);
  ASSERT_EQ(recorder.getNbErrors(), 2);
  EXPECT_EQ(recorder.getErrorCode(0), ErrorCode::kINVALID_ARGUMENT);
  EXPECT_EQ(std::strlen(recorder.getErrorDesc(0)), 127U);
  EXPECT_EQ(recorder.getErrorCode(1), ErrorCode::kFAILED_ALLOCATION);
}

TEST_F(NamedTensors, WhatTheApplicationThrowsStopsAtTheEdge) {
  struct Thrower : IOutputAllocator, ILogger {
    void* reallocateOutput(const char*, void*, uint64_t, uint64_t) override { throw 1; }
    void notifyShape(const char*, const Dims&) override {}
    void log(Severity, const char*) override { throw std::runtime_error("fatal"); }
  } thrower;
  ASSERT_TRUE(bind(2) && context->setOutputAllocator("y", &thrower));
  EXPECT_REFUSED(context->enqueueV3(device.stream), "a callback of the application threw");
  EXPECT_EQ(own(createInferRuntime(thrower))->deserializeCudaEngine("junk", 4), nullptr);
}

TEST_F(NamedTensors, AProfilerGetsEachStepByItsNodes) {
  struct Profiler : IProfiler {
    void reportLayerTime(const char* name, float) noexcept override { names += std::string(name) + ";"; }
    std::string names;
  } profiler;
  context->setProfiler(&profiler);
  EXPECT_TRUE(bind(2) && runs_right(2));
  EXPECT_NE(profiler.names.find("first + positive;"), std::string::npos) << profiler.names;
  context->setEnqueueEmitsProfile(false);
  const std::string once = std::exchange(profiler.names, "");
  EXPECT_TRUE(runs_right(2) && context->reportToProfiler());
  EXPECT_EQ(profiler.names, once);

  // The application has the output again, and uses it for something else.
  void* const output = context->getOutputTensorAddress("y");
  ASSERT_TRUE(context->setInputTensorAddress("x", device.zeros(32)));
  ASSERT_TRUE(context->enqueueV3(device.stream));
  device.overwrite(output, ramp(8));
  EXPECT_TRUE(context->reportToProfiler());
  EXPECT_EQ(device.get(output, 8), ramp(8));
}

TEST_F(NamedTensors, AGatherOutOfRangeGivesZerosAndAWarning) {
  ASSERT_TRUE(parse(samples::tokens()) && build());
  void* const values = device.put(ramp(4));
  ASSERT_TRUE(context->setTensorAddress("ids", device.put(std::vector<int64_t>{2, 3, -3, 1})) &&
              context->setTensorAddress("values", values) &&
              context->setTensorAddress("scaled", device.zeros(32)));
  log.warnings.clear();
  ASSERT_TRUE(context->enqueueV3(device.stream));
  EXPECT_EQ(device.get(values, 4), (Floats{30, 0, 10, 20}));
  context.reset();
  EXPECT_NE(log.warnings.find("Gather node 'values': the index is 3"), std::string::npos) << log.warnings;
}

}  // namespace
}  // namespace nvinfer_test
