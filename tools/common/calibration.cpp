#include "common/calibration.h"

#include <strings.h>

#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "common/input_files.h"
#include "common/model.h"
#include "tare/calibrate.h"

namespace tare::cli {
namespace {

namespace fs = std::filesystem;

bool is_sample_file(const fs::path& file) {
  const auto is = [&](const char* extension) { return strcasecmp(file.extension().c_str(), extension) == 0; };
  // An archive from macOS adds a hidden twin of each file.
  return (is(".npz") || is(".npy") || is(".pb")) && !file.filename().string().starts_with('.');
}

// In the order of their names.
std::vector<fs::path> sample_files(const fs::path& path) {
  if (!fs::is_directory(path)) return {path};
  std::vector<fs::path> files;
  std::ranges::copy_if(fs::recursive_directory_iterator(path), std::back_inserter(files), is_sample_file);
  if (files.empty()) {
    fail(ErrorCode::FileNotFound,
         "{}: the folder has no .npz or .npy files; save the model's inputs there with numpy.savez",
         path.string());
  }
  std::ranges::sort(files);
  return files;
}

void check_spares_other_files(const Options& options) {
  const std::string& cache = options.calibration_cache;
  check_spares_model(options, cache);
  const auto is_cache = [&](const std::string& file) {
    return !file.empty() &&
           fs::weakly_canonical(fs::absolute(file)) == fs::weakly_canonical(fs::absolute(cache));
  };
  if (is_sample_file(cache) || is_cache(options.engine) || is_cache(options.timing_cache) ||
      is_cache(options.calibrate))
    throw UsageError(fmt::format(
        "writing the calibration cache {} would destroy another file; choose another name", cache));
  const AtomicFile fails_before_a_long_calibration(cache);
}

}  // namespace

std::optional<Calibration> calibration_of(const Options& options, const BuildOptions& build,
                                          Console& console) {
  if (options.calibrate.empty() && options.calibration_cache.empty()) return std::nullopt;
  if (build.precision != Precision::Int8 && build.precision != Precision::Fp8 &&
      build.precision != Precision::Fp16)
    throw UsageError("a calibration needs --precision int8, fp8 or fp16");
  if (options.calibrate.empty()) return Calibration::load(options.calibration_cache);
  if (!options.calibration_cache.empty()) check_spares_other_files(options);
  const std::vector<fs::path> files = sample_files(options.calibrate);
  if (files.size() == 1 && !is_sample_file(files[0])) return Calibration::load(files[0]);

  std::vector<ModelTensor> inputs = inspect_model(options.model, build.plugins).inputs;
  for (const Tensor& constant : build.constants)
    std::erase_if(inputs, [&](const ModelTensor& input) { return input.name == constant.name; });
  std::size_t files_read = 0;
  const SampleSource samples = [&]() -> std::optional<Sample> {
    if (files_read == files.size()) return std::nullopt;
    const std::string file = files[files_read++].string();
    return Sample{file, read_input_files(
                            {{"", file}}, [&] { return inputs; }, console)};
  };
  // Only the command knows how many there are.
  BuildOptions shown = build;
  shown.progress = [&](std::string_view stage, std::size_t done, std::size_t total) {
    if (stage != "calibrating") return console.show_progress(stage, done, total);
    if (files.size() > 1) return console.show_progress(stage, files_read - 1, files.size());
    console.show_progress(fmt::format("calibrating, batch {}", done + 1));
  };
  Calibration calibration = calibrate(options.model, shown, samples, {options.max_error, options.threads});
  if (!options.calibration_cache.empty()) calibration.save(options.calibration_cache);
  return calibration;
}

}  // namespace tare::cli
