#include "tare/calibrate.h"

#include <cmath>

#include "base/checked.h"
#include "base/file.h"
#include "base/log.h"
#include "builder/compile.h"
#include "builder/import_profiles.h"
#include "calibrate/sensitivity.h"
#include "calibrate/statistics.h"

namespace tare {
namespace {

// Errors are measured on about this many examples, since every layer may need a run of them.
constexpr std::int64_t kTrialExamples = 8;

// To a step of 8 binary digits. A cache then holds the range exactly, and the last digits of the CPU's sums,
// which vary with the processor, hardly ever change it.
float rounded_up(float range) {
  int exponent = 0;
  const double fraction = std::frexp(std::max(range / 127.0, 0x1p-100), &exponent);
  return static_cast<float>(
      std::min(127 * std::ldexp(std::ceil(fraction * 256) / 256, exponent), 127 * 0x1p120));
}

class Calibrator {
 public:
  Calibrator(const Bytes& model, const std::optional<std::filesystem::path>& file, const BuildOptions& build,
             const CalibrationOptions& options)
      : build_(build),
        max_error_(options.max_error.value_or(build.precision == Precision::Fp8 ? 0.15 : 0.08)),
        load_{.threads = options.threads,
              .logger = [](LogLevel, std::string_view) {},
              .plugins = build.plugins} {
    BuildOptions quiet = build;
    quiet.logger = load_.logger;
    show("importing", 0, 0);
    profiles_ = with_context(file ? file->string() : "the model",
                             [&] { return builder::import_profiles(model, file, quiet); });
  }

  Calibration run(const SampleSource& samples) {
    measure_ranges(samples);
    if (build_.precision != Precision::Fp16) keep_sensitive_layers();
    return calibration_;
  }

 private:
  void show(std::string_view stage, std::size_t done, std::size_t total) const {
    if (build_.progress) build_.progress(stage, done, total);
  }

  void measure_ranges(const SampleSource& samples) {
    calibrator::Statistics statistics(profiles_, build_.precision == Precision::Int8, load_);
    calibrator::Batches batches(profiles_, samples);
    std::size_t runs = 0;
    while (auto batch = batches.next()) {
      show("calibrating", runs, 0);
      statistics.add(*batch);
      choose_for_trials(*std::move(batch), runs++);
    }
    if (runs == 0)
      fail(ErrorCode::InvalidArgument,
           "there are no samples to calibrate on; give some real inputs of the model");
    for (const auto& [name, tensor] : statistics.tensors()) {
      const bool is_clipped = tensor.histogram && tensor.peak <= passes::kLargestFp16Range;
      calibration_.ranges[name] =
          rounded_up(is_clipped ? tensor.histogram->best_range(tensor.is_unsigned ? 255 : 127, tensor.peak)
                                : tensor.peak);
    }
    log(build_.logger, LogLevel::Info, "calibrated {} tensors on {} examples", calibration_.ranges.size(),
        batches.examples());
  }

  // Keeps batches of one profile from all through the samples, which are often sorted.
  void choose_for_trials(calibrator::Batch batch, std::size_t number) {
    if (number % trial_stride_ != 0 || (number > 0 && batch.profile != trials_.front().profile)) return;
    const std::int64_t rows =
        batch.inputs.empty() || batch.inputs[0].shape.empty() ? 1 : batch.inputs[0].shape[0];
    trials_.push_back(std::move(batch));
    if (std::ssize(trials_) <= ceil_div(kTrialExamples, rows)) return;
    for (std::size_t i = 1; 2 * i < trials_.size(); ++i) trials_[i] = std::move(trials_[2 * i]);
    trials_.resize((trials_.size() + 1) / 2);
    trial_stride_ *= 2;
  }

  passes::Quantization quantization() const {
    BuildOptions options{.precision = build_.precision};
    options.calibration = calibration_;
    return builder::quantization_of(options);
  }

  void keep_sensitive_layers() {
    show("measuring the error", 0, 0);
    std::vector<std::vector<TensorView>> runs;
    runs.reserve(trials_.size());
    for (const calibrator::Batch& batch : trials_) runs.push_back(views_of(batch.inputs));
    const calibrator::Sensitivity sensitivity(profiles_[trials_.front().profile], std::move(runs), load_);
    double error = sensitivity.error_of(quantization());
    std::vector<calibrator::Sensitivity::Layer> layers;
    if (error > max_error_)
      layers = sensitivity.rank(quantization(), [&](std::size_t done, std::size_t total) {
        show("measuring each layer's error", done, total);
      });
    // The layers' errors are nearly independent, so their squares add up. Each guess by that rule is then
    // measured.
    auto next = layers.begin();
    while (error > max_error_ && next != layers.end()) {
      double squares = 0;
      for (auto layer = next; layer != layers.end(); ++layer) squares += layer->error * layer->error;
      const double allowed = squares * std::pow(max_error_ / error, 2);
      do {
        log(build_.logger, LogLevel::Info,
            "keeping '{}' in FP16: quantising it alone gives an error of {:.3f}", next->name, next->error);
        if (calibration_.ranges.at(next->input) <= passes::kLargestFp16Range)
          calibration_.ranges.erase(next->input);
        squares -= next->error * next->error;
      } while (++next != layers.end() && squares > allowed);
      error = sensitivity.error_of(quantization());
    }
    log(build_.logger, LogLevel::Info, "quantising gives the outputs an error of {:.3f} on the samples",
        error);
  }

  const BuildOptions& build_;
  double max_error_;
  LoadOptions load_;
  std::vector<ir::Graph> profiles_;
  Calibration calibration_;
  std::vector<calibrator::Batch> trials_;
  std::size_t trial_stride_ = 1;
};

Calibration calibrate_model(const Bytes& model, const std::optional<std::filesystem::path>& file,
                            const BuildOptions& build, const SampleSource& samples,
                            const CalibrationOptions& options) {
  if (build.precision != Precision::Int8 && build.precision != Precision::Fp8 &&
      build.precision != Precision::Fp16)
    fail(ErrorCode::InvalidArgument, "calibrating needs the precision int8, fp8 or fp16; choose one");
  if (!(options.max_error.value_or(0) >= 0))
    fail(ErrorCode::InvalidArgument, "the largest error is {}; it must be 0 or more", *options.max_error);
  if (!samples) fail(ErrorCode::InvalidArgument, "the source of samples is empty; give a function");
  return Calibrator(model, file, build, options).run(samples);
}

}  // namespace

Calibration calibrate(const std::filesystem::path& onnx_file, const BuildOptions& build,
                      const SampleSource& samples, const CalibrationOptions& options) {
  return at_api_boundary(
      [&] { return calibrate_model(snapshot_file(onnx_file), onnx_file, build, samples, options); });
}

Calibration calibrate(std::span<const std::byte> onnx_bytes, const BuildOptions& build,
                      const SampleSource& samples, const CalibrationOptions& options) {
  return at_api_boundary(
      [&] { return calibrate_model(Bytes::copy_of(onnx_bytes), std::nullopt, build, samples, options); });
}

}  // namespace tare
