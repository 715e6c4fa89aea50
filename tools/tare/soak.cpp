#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "base/text.h"
#include "commands.h"
#include "common/given_inputs.h"
#include "common/inputs.h"
#include "common/model.h"
#include "measured_memory.h"
#include "shape_changes.h"

namespace tare::cli {
namespace {

constexpr int kMostWarmUpCycles = 100;
constexpr std::int64_t kAllowedBytes = 1 << 20;

struct Figure {
  std::string name;
  std::int64_t value = 0;
  bool is_bytes = false;
};

std::vector<Figure> take_figures(const EngineInfo& engine) {
  const auto [host, gpu] = measure_memory(engine);
  std::vector<Figure> figures{
      {"host memory", host.resident_bytes, true}, {"open files", host.open_files}, {"threads", host.threads}};
  if (gpu && gpu->rest_of_process) {
    figures.push_back(
        {"GPU memory of this process", static_cast<std::int64_t>(gpu->tare + *gpu->rest_of_process), true});
  }
  if (gpu)
    figures.push_back(
        {"GPU memory of all processes", static_cast<std::int64_t>(gpu->total - gpu->free), true});
  return figures;
}

std::string amount(const Figure& figure, std::int64_t value) {
  return figure.is_bytes ? size_text(value) : std::to_string(value);
}

// Prints each figure, and returns the names of those that grew.
std::vector<std::string> compare(const std::vector<Figure>& before, const std::vector<Figure>& after,
                                 Console& console) {
  std::vector<std::string> grown;
  for (const Figure& now : after) {
    const auto then = std::ranges::find(before, now.name, &Figure::name);
    if (then == before.end()) continue;
    const std::int64_t growth = now.value - then->value;
    console.print(fmt::format("{:<28} {:>10} -> {:>10}  ({}{})\n", now.name, amount(now, then->value),
                              amount(now, now.value), growth < 0 ? "-" : "+", amount(now, std::abs(growth))));
    if (growth > (now.is_bytes ? kAllowedBytes : 0)) grown.push_back(now.name);
    // The whole GPU's figure moves with other processes, so it counts only for want of this process's own.
    if (now.name.starts_with("GPU")) break;
  }
  return grown;
}

}  // namespace

void soak_command(const Options& options, Console& console) {
  // oneDNN's cache is bounded, but its size wanders by more than the limit as shapes come and go.
  if (options.vary_shapes) setenv("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "0", /*overwrite=*/0);
  const std::vector<Tensor> given = read_inputs(options, console);
  std::vector<Tensor> inputs;
  EngineInfo info;
  std::optional<ShapeChanges> changes;
  {
    const Engine engine = open_model(options, given, console);
    info = engine.info();
    inputs = match_inputs(given, inputs_and_states(info), console);
    add_random_inputs(inputs, engine, options);
    if (options.vary_shapes && !info.states.empty())
      throw UsageError("--vary-shapes draws shapes that an engine's states would not suit; leave it out");
    if (options.vary_shapes) changes.emplace(engine);
  }
  take_figures(info);  // measuring has first-time costs of its own

  Console quiet(LogLevel::Error);
  // The heap takes many shapes to reach its peak.
  const int warm_up = changes ? options.cycles / 2 : std::min(kMostWarmUpCycles, options.cycles / 2);
  std::vector<Figure> before;
  for (int cycle = 0; cycle < options.cycles; ++cycle) {
    if (cycle == warm_up) before = take_figures(info);
    console.show_progress("soaking", cycle, options.cycles);
    if (changes) {
      changes->run_next();
    } else {
      Context context = open_model(options, given, quiet).create_context();
      tolerate_if_random(context, options, quiet);
      set_states_and_run(context, info, inputs);
    }
  }
  const std::vector<Figure> after = take_figures(info);

  const char* cycle = changes                       ? "new shapes and addresses"
                      : is_onnx_path(options.model) ? "build, load, run and release"
                                                    : "load, run and release";
  console.print(fmt::format("{} cycles of {}; growth after the first {}:\n", options.cycles, cycle, warm_up));
  const std::vector<std::string> grown = compare(before, after, console);
  if (!grown.empty()) {
    fail(ErrorCode::Internal, "{} grew; if it grows further with more --cycles, please report it",
         join(grown, " and "));
  }
  console.print(fmt::format("No growth: the limit is {} of memory, and no file or thread.\n",
                            size_text(kAllowedBytes)));
}

}  // namespace tare::cli
