#include "common/tuning.h"

#include <algorithm>

#include "base/error.h"

namespace tare::cli {
namespace {

void check_is_no_output(const Options& options) {
  const auto is_cache = [&](const std::string& path) {
    const auto resolved = [](const std::string& file) {
      std::error_code ignored;
      return std::filesystem::weakly_canonical(std::filesystem::absolute(file, ignored), ignored);
    };
    return !path.empty() && resolved(path) == resolved(options.timing_cache);
  };
  if (is_cache(options.engine) || std::ranges::any_of(options.outputs, is_cache))
    throw UsageError("--output would overwrite the timing cache; choose another name");
}

}  // namespace

BuiltEngine build_with_timing_cache(const Options& options, BuildOptions build_options, Console& console) {
  check_is_no_output(options);
  const std::string& file = options.timing_cache;
  TimingCache& cache = build_options.timing_cache.emplace(TimingCache::load(file));
  if (!options.tune) {
    // A slip in the name would otherwise cost speed in silence.
    if (!std::filesystem::exists(file))
      fail(ErrorCode::FileNotFound, "{}: no such timing cache; check the path, or add --tune to make it",
           file);
    return build(options.model, build_options);
  }

  cache.save(file);  // a new file fails before a long build
  BuiltEngine engine = [&] {
    try {
      return build(options.model, build_options);
    } catch (const Error&) {
      try {
        cache.save(file);  // the layers that it did tune
      } catch (const Error& error) {
        console.log(LogLevel::Warning, error.what());
      }
      throw;
    }
  }();
  cache.save(file);

  // The file keeps the first choice for a layer, and must give this engine again.
  const TimingCache saved = TimingCache::load(file);
  cache.merge(saved);
  if (cache.json() == saved.json()) return engine;
  console.note("another build tuned some of these layers first; building again with its choices");
  cache = saved;
  build_options.tune = false;
  return build(options.model, build_options);
}

}  // namespace tare::cli
