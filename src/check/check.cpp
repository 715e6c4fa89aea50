#include "tare/check.h"

#include <algorithm>
#include <cmath>

#include "base/file.h"
#include "builder/choose_target.h"
#include "builder/compile.h"
#include "builder/import_profiles.h"
#include "calibrate/sensitivity.h"
#include "check/detections.h"
#include "check/diagnosis.h"
#include "check/difference.h"
#include "device/cuda/gpu_query.h"
#include "targets/cuda/cuda_target.h"

namespace tare {
namespace {

using Pins = std::vector<std::string>;

// Each of these builds and runs the model again.
constexpr int kMostRounds = 12;
constexpr std::int64_t kMostPrunings = 12;

constexpr std::size_t kMostPins = 24;

void ignore_message(LogLevel /*level*/, std::string_view /*text*/) {}

// "" without a GPU.
std::string own_architecture() {
  try {
    return fmt::format("sm_{}", device::cuda::describe_gpu(0).architecture);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::NoDriver && error.code() != ErrorCode::NoGpu) throw;
    return "";
  }
}

class Checker {
 public:
  Checker(const std::filesystem::path& file, const BuildOptions& build, const std::vector<TensorView>& inputs,
          const CheckOptions& options)
      : file_(file),
        build_(build),
        model_(snapshot_file(file)),
        target_(choose_target()),
        bench_{*target_,
               report_.is_simulated,
               build.precision,
               builder::quantization_of(build),
               inputs,
               {.threads = options.threads, .logger = ignore_message, .plugins = build.plugins}},
        tolerance_(options.tolerance) {
    build_.logger = ignore_message;
    build_.progress = {};
    progress_ = build.progress;
    if (!progress_) return;
    build_.progress = [this](std::string_view stage, std::size_t done, std::size_t total) {
      progress_(fmt::format("{}: {}", stage_, stage), done, total);
    };
  }

  CheckReport run() && {
    run_reference();
    show("checking", 0, 0);
    const checker::Trial trial = try_with({});
    report_.tolerance = tolerance_.value_or(default_tolerance(trial));
    report_.outputs = compare(trial, {});
    report_.matches = are_close(report_.outputs);
    if (bench_.quantization.layers || bench_.quantization.weights) {
      rank_quantized_layers();
      return std::move(report_);
    }
    if (trial.stores_codes()) report_.layers = checker::rank_steps(trial);
    if (report_.matches) return std::move(report_);
    show("finding where they part", 0, 0);
    const checker::Diagnosis first(trial, report_.tolerance);
    report_.node = first.node();
    report_.cause = first.cause();
    show("checking with every node in FP32", 0, 0);
    report_.matches_in_fp32 = is_mended_by({"*"});
    if (report_.matches_in_fp32) report_.keep_fp32 = pruned(find_pins(first.suspects({})));
    // Overflow may recur in every layer. For rounding, a long list says no more than "all of them".
    if (report_.keep_fp32.size() > kMostPins && first.all_that_overflow().empty()) report_.keep_fp32.clear();
    return std::move(report_);
  }

 private:
  std::unique_ptr<targets::Target> choose_target() {
    const std::string& name = build_.target;
    const std::string own = name == "cpu" ? "" : own_architecture();
    BuildOptions quiet = build_;
    quiet.logger = ignore_message;
    if (build_.portable) {
      report_.target = "sm_80+";
      report_.is_simulated = own.empty() || std::stoi(own.substr(3)) < portable_architecture().number;
      return builder::choose_target(quiet);
    }
    if (name == "cpu" || (name == "auto" && own.empty())) {
      report_.target = "sm_90";
      report_.is_simulated = true;
      return targets::cuda::make_target({.tf32 = build_.tf32, .logger = ignore_message, .compiles = false});
    }
    report_.target = name == "auto" || name == "cuda" ? own : name == "sm_90a" ? "sm_90" : name;
    report_.is_simulated = report_.target != own;
    return builder::choose_target(quiet);
  }

  void show(std::string_view stage, std::size_t done, std::size_t total) const {
    stage_ = stage;
    if (progress_) progress_(stage, done, total);
  }

  BuildOptions options_with(const Pins& pins) const {
    BuildOptions options = build_;
    options.keep_fp32.insert(options.keep_fp32.end(), pins.begin(), pins.end());
    return options;
  }

  Context open(BuildOptions options) const {
    options.states.clear();
    return Engine::load(build(file_, options).bytes(), bench_.load).create_context();
  }

  void run_reference() {
    show("running the reference", 0, 0);
    BuildOptions options = build_;
    options.target = "cpu";
    options.portable = false;
    options.precision = Precision::Fp32;
    options.memory_limit.reset();
    options.calibration.reset();
    options.weights = WeightType::Model;
    Context context = open(options);
    expected_ = context.run(bench_.inputs);
    profile_ = context.profile();
    imported_ = std::move(builder::import_profiles(model_, file_, options).at(profile_));
    detection_axes_ = checker::detection_axes(imported_);
  }

  void rank_quantized_layers() {
    const calibrator::Sensitivity sensitivity(imported_, {bench_.inputs}, bench_.load);
    const auto layers = sensitivity.rank(bench_.quantization, [&](std::size_t done, std::size_t total) {
      show("measuring each layer's error", done, total);
    });
    report_.layers.assign(layers.begin(), layers.end());
  }

  double default_tolerance(const checker::Trial& trial) const {
    const auto stores = [&](DataType type, Precision precision) {
      for (ir::ValueId id = 0; id < trial.fused().values.size(); ++id) {
        if (trial.stored_type(id) == type) return true;
      }
      return build_.precision == precision;
    };
    if (trial.stores_codes() || bench_.quantization.weights) return 0.1;
    if (stores(DataType::BFloat16, Precision::Bf16)) return 5e-2;
    return stores(DataType::Float16, Precision::Fp16) ? 1e-2 : trial.uses_tf32() ? 2e-3 : 1e-4;
  }

  checker::Trial try_with(const Pins& pins) const {
    if (pins.empty()) return {bench_, imported_};
    return {bench_, std::move(builder::import_profiles(model_, file_, options_with(pins)).at(profile_))};
  }

  // On a GPU, the verdict is on the very engine that build() gives.
  std::vector<CheckReport::Output> compare(const checker::Trial& trial, const Pins& pins) const {
    const std::vector<Tensor> actual =
        bench_.is_simulated ? trial.run() : open(options_with(pins)).run(bench_.inputs);
    return checker::compare_outputs(actual, expected_, detection_axes_);
  }

  bool are_close(const std::vector<CheckReport::Output>& outputs) const {
    return std::ranges::all_of(outputs,
                               [&](const auto& output) { return output.error <= report_.tolerance; });
  }

  bool is_mended_by(const Pins& pins) const { return are_close(compare(try_with(pins), pins)); }

  // Only for a model that pinning everything mends.
  Pins find_pins(Pins suspects) const {
    Pins pins;
    for (int round = 0; round < kMostRounds && !suspects.empty(); ++round) {
      show("looking for nodes to keep in FP32", round, 0);
      pins.insert(pins.end(), suspects.begin(), suspects.end());
      const checker::Trial trial = try_with(pins);
      if (are_close(compare(trial, pins))) return pins;
      suspects = checker::Diagnosis(trial, report_.tolerance).suspects(pins);
    }
    return {};
  }

  // Drops the pins that are seen to be needless, last first.
  Pins pruned(Pins pins) const {
    const std::int64_t total = std::ssize(pins), group = ceil_div(total, kMostPrunings);
    for (std::int64_t end = total; end > 0; end -= group) {
      show("dropping needless nodes", total - end, total);
      Pins fewer = pins;
      fewer.erase(fewer.begin() + std::max<std::int64_t>(end - group, 0), fewer.begin() + end);
      if (!fewer.empty() && is_mended_by(fewer)) pins = std::move(fewer);
    }
    return pins;
  }

  const std::filesystem::path& file_;
  BuildOptions build_;
  Bytes model_;
  CheckReport report_;
  std::unique_ptr<targets::Target> target_;
  checker::Bench bench_;
  std::optional<double> tolerance_;
  targets::Progress progress_;
  mutable std::string stage_;  // of the check, within which each build has stages of its own
  ir::Graph imported_;
  std::vector<int> detection_axes_;
  std::vector<Tensor> expected_;
  std::size_t profile_ = 0;  // that takes the inputs
};

}  // namespace

CheckReport check(const std::filesystem::path& onnx_file, const BuildOptions& build,
                  const std::vector<TensorView>& inputs, const CheckOptions& options) {
  return at_api_boundary([&] {
    if (options.tolerance && !(std::isfinite(*options.tolerance) && *options.tolerance >= 0)) {
      fail(ErrorCode::InvalidArgument, "the tolerance is {}; it must be a finite number, 0 or more",
           *options.tolerance);
    }
    return Checker(onnx_file, build, inputs, options).run();
  });
}

}  // namespace tare
