#pragma once

#include "tare/builder.h"
#include "tare/calibrate.h"
#include "tare/model_info.h"

namespace tare::nvinfer {

// The builder's public functions, for a library that must not link it.
struct BuilderCalls {
  ModelInfo (*inspect_file)(const std::filesystem::path&, const std::vector<PluginSource>&);
  ModelInfo (*inspect_bytes)(std::span<const std::byte>, const std::vector<PluginSource>&);
  BuiltEngine (*build_file)(const std::filesystem::path&, const BuildOptions&);
  BuiltEngine (*build_bytes)(std::span<const std::byte>, const BuildOptions&);
  std::vector<std::byte> (BuiltEngine::*bytes)() const;
  TimingCache (*empty_cache)();
  TimingCache (*parse_cache)(std::string_view);
  std::string (TimingCache::*cache_json)() const;
  void (TimingCache::*merge_cache)(const TimingCache&);
  Calibration (*calibrate_file)(const std::filesystem::path&, const BuildOptions&, const SampleSource&,
                                const CalibrationOptions&);
  Calibration (*calibrate_bytes)(std::span<const std::byte>, const BuildOptions&, const SampleSource&,
                                 const CalibrationOptions&);
  Calibration (*parse_calibration)(std::string_view);
  std::string (Calibration::*calibration_text)() const;
};

// Opens libtare_nvinfer_builder.so on first use. Throws MissingLibrary.
const BuilderCalls& builder_calls();

}  // namespace tare::nvinfer

// That library's one export. Null if `version` is not its own TARE_VERSION.
extern "C" TARE_API const tare::nvinfer::BuilderCalls* tare_nvinfer_builder_calls(const char* version);
