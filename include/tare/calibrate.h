#pragma once

#include "tare/builder.h"

namespace tare {

// Real inputs of the model. Their first axis may hold any number of examples, or be left out for one.
struct Sample {
  std::string name;            // for messages, such as its file's
  std::vector<Tensor> inputs;  // "" names a model's only input
};

// Gives the next sample, or nothing after the last. It is called on the calibrating thread.
using SampleSource = std::function<std::optional<Sample>()>;

struct CalibrationOptions {
  // The relative error of the outputs, on the samples, that quantising may add. To stay within it, the layers
  // that add most are given no range, and so stay in FP16. Unset, it is 0.08 for Int8, and 0.15 for Fp8,
  // whose three binary digits cost more in every layer.
  std::optional<double> max_error;
  int threads = 0;  // as in LoadOptions
};

// Runs the model in FP32 on the CPU, and gives the ranges for BuildOptions::calibration. `build` has the
// precision that they are for: Int8, Fp8 or Fp16. The same model, options and samples give the same ranges.
TARE_API Calibration calibrate(const std::filesystem::path& onnx_file, const BuildOptions& build,
                               const SampleSource& samples, const CalibrationOptions& options = {});
TARE_API Calibration calibrate(std::span<const std::byte> onnx_bytes, const BuildOptions& build,
                               const SampleSource& samples, const CalibrationOptions& options = {});

}  // namespace tare
