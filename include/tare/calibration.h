#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "tare/export.h"

namespace tare {

// The ranges of a model's tensors. Its text is that of TensorRT's calibration caches.
struct TARE_API Calibration {
  // By the tensor's name in the model, the largest magnitude to keep. A layer whose input has none is not
  // quantised.
  std::map<std::string, float> ranges;
  // TensorRT takes a cache only if this names its calibrator's algorithm.
  std::string algorithm = "EntropyCalibration2";

  static Calibration parse(std::string_view text);
  static Calibration load(const std::filesystem::path& file);
  std::string text() const;
  // Replaces the file atomically.
  void save(const std::filesystem::path& file) const;
};

}  // namespace tare
