#include "fixture.h"

namespace nvinfer_test {
namespace {

class Calibrator : public IInt8MinMaxCalibrator {
 public:
  int32_t getBatchSize() const noexcept override { return 2; }
  bool getBatch(void* bindings[], const char* names[], int32_t count) noexcept override {
    if (batches.empty() || count != 1 || std::string(names[0]) != "x") return false;
    bindings[0] = batches.back();
    batches.pop_back();
    return true;
  }
  const void* readCalibrationCache(size_t& length) noexcept override {
    length = cache.size();
    return cache.empty() ? nullptr : cache.data();
  }
  void writeCalibrationCache(const void* text, size_t length) noexcept override {
    cache.assign(static_cast<const char*>(text), length);
  }

  std::vector<void*> batches;
  std::string cache;
};

class Int8 : public Fixture {
 protected:
  void SetUp() override {
    ASSERT_TRUE(parse(samples::wide_relu()));
    config->addOptimizationProfile(profile_of(1));
    config->setFlag(BuilderFlag::kINT8);
  }

  IOptimizationProfile* profile_of(int rows) {
    IOptimizationProfile* profile = builder->createOptimizationProfile();
    for (const auto which : {OptProfileSelector::kMIN, OptProfileSelector::kOPT, OptProfileSelector::kMAX})
      profile->setDimensions("x", which, Dims2(rows, 64));
    return profile;
  }

  // Of 10, 20, ... 640, which shows where the codes end.
  float largest_result() {
    void* bindings[] = {device.put(ramp(64, 10)), device.zeros(64 * sizeof(float))};
    EXPECT_TRUE(build() && context->executeV2(bindings));
    return device.get<float>(bindings[1], 64).back();
  }

  Calibrator calibrator;
};

TEST_F(Int8, ACalibratorGivesBatchesOnceAndThenItsCache) {
  calibrator.batches = {device.put(ramp(128)), device.put(ramp(128, 2))};
  config->setInt8Calibrator(&calibrator);
  ASSERT_TRUE(config->setCalibrationProfile(profile_of(2)));
  const float calibrated = largest_result();
  EXPECT_NEAR(calibrated, 256, 3);
  EXPECT_NE(calibrator.cache.find("-MinMaxCalibration\n"), std::string::npos);
  EXPECT_EQ(largest_result(), calibrated);
  calibrator.cache.clear();
  EXPECT_REFUSED(build(), "no samples");
  calibrator.cache = "something else";
  EXPECT_REFUSED(build(), "the calibrator's cache");
  calibrator.cache.clear(), calibrator.batches = {nullptr};
  EXPECT_REFUSED(build(), "no address for 'x'");
}

TEST_F(Int8, DynamicRangesTakeTheCalibratorsPlace) {
  EXPECT_REFUSED(build(), "kINT8 is set", "setDynamicRange");
  ITensor* positive = network->getLayer(0)->getOutput(0);
  ASSERT_EQ(network->getLayer(1)->getInput(0), positive);
  EXPECT_EQ(network->getLayer(1)->getOutput(0), network->getOutput(0));
  EXPECT_EQ(network->getLayer(1)->getOutput(1), nullptr);
  EXPECT_FALSE(positive->isNetworkOutput());
  EXPECT_FALSE(positive->setDynamicRange(1, -1));
  ASSERT_TRUE(positive->setDynamicRange(-100, 20));
  EXPECT_NEAR(largest_result(), 100, 0.1);
  network->getLayer(1)->setPrecision(DataType::kHALF);
  EXPECT_EQ(largest_result(), 640);
}

}  // namespace
}  // namespace nvinfer_test
