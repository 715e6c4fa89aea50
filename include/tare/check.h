#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "tare/builder.h"
#include "tare/runtime.h"

namespace tare {

struct CheckOptions {
  // The largest error that counts as a match. The default goes by the narrowest float that the engine stores:
  // 1e-4 for FP32, or 2e-3 with TF32; 1e-2 for FP16, 5e-2 for BF16, and 0.1 if it quantises activations or
  // weights.
  std::optional<double> tolerance;
  int threads = 0;  // as in LoadOptions
};

struct CheckReport {
  struct Detections {
    std::size_t count = 0, unpaired = 0;
  };
  struct Output {
    std::string name;
    // For floats, the relative L2 error; for the rest, the share of elements that differ. Infinite if the
    // shapes differ, or where one has a NaN or an infinity that the other lacks.
    double error = 0;
    // Set where it lists detections in another order or number than the reference. They are then paired up,
    // and `error` is that of the pairs or, if it is more, the share that has no partner.
    std::optional<Detections> detections;
  };

  struct Layer {
    std::string name;  // of an ONNX node, or of those that share an input
    double error = 0;
  };

  std::string target;  // "sm_90"
  // If so no GPU ran. A CPU engine did, which has the GPU engine's steps and rounds what that would round.
  bool is_simulated = false;
  double tolerance = 0;
  std::vector<Output> outputs;
  bool matches = false;

  // The rest is for a mismatch. The first ONNX node whose result differs, and for people, how it does.
  std::string node, cause;
  // With these added to BuildOptions::keep_fp32, the engine was seen to match. Empty if no few nodes do that.
  std::vector<std::string> keep_fp32;
  bool matches_in_fp32 = false;  // with every node kept in FP32

  // For a quantised engine, its layers by the error that each adds, the largest first. Where Tare quantises
  // the model, that is the outputs' error with only that layer quantised. In a model that came quantised, it
  // is how much further the layer's result is from the reference than its inputs were.
  std::vector<Layer> layers;
};

// Compares the engine that `build` describes with an FP32 engine on the CPU, on these inputs. It is simulated
// unless this machine's GPU is the target; "cpu", and "auto" with no GPU, simulate sm_90.
TARE_API CheckReport check(const std::filesystem::path& onnx_file, const BuildOptions& build,
                           const std::vector<TensorView>& inputs, const CheckOptions& options = {});

}  // namespace tare
