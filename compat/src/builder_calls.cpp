#include "builder_calls.h"

const tare::nvinfer::BuilderCalls* tare_nvinfer_builder_calls(const char* version) {
  using namespace tare;
  static constexpr nvinfer::BuilderCalls kCalls{.inspect_file = inspect_model,
                                                .inspect_bytes = inspect_model,
                                                .build_file = build,
                                                .build_bytes = build,
                                                .bytes = &BuiltEngine::bytes,
                                                .empty_cache = [] { return TimingCache(); },
                                                .parse_cache = TimingCache::parse,
                                                .cache_json = &TimingCache::json,
                                                .merge_cache = &TimingCache::merge,
                                                .calibrate_file = calibrate,
                                                .calibrate_bytes = calibrate,
                                                .parse_calibration = Calibration::parse,
                                                .calibration_text = &Calibration::text};
  return std::string_view(version) == TARE_VERSION ? &kCalls : nullptr;
}
