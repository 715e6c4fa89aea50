#include "tare/check.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "commands.h"
#include "common/given_inputs.h"
#include "common/inputs.h"
#include "common/model.h"

namespace tare::cli {
namespace {

// A CPU engine says what the inputs are.
std::vector<Tensor> complete_inputs(std::vector<Tensor> inputs, Options options, Console& console) {
  options.target = "cpu";
  options.states.clear();
  options.precision = options.memory_limit = options.weights = options.calibrate = options.calibration_cache =
      "";
  const Engine engine = open_model(options, inputs, console);
  inputs = match_inputs(std::move(inputs), engine.info().inputs, console);
  if (std::ranges::count(inputs, "", &Tensor::name) > 0) {
    console.note("inputs without --input are random, and may miss what overflows on real data");
  }
  add_random_inputs(inputs, engine, options);
  return inputs;
}

std::string ranking_text(const CheckReport& report, bool is_whole) {
  constexpr std::size_t kShown = 10;
  if (report.layers.empty()) return "";
  const std::size_t shown = is_whole ? report.layers.size() : std::min(report.layers.size(), kShown);
  std::string text = "the error that each layer adds:\n";
  for (const CheckReport::Layer& layer : std::span(report.layers).first(shown))
    text += fmt::format("  {:.1e}  {}\n", layer.error, layer.name);
  if (shown < report.layers.size())
    text += fmt::format("  and {} more, which --verbose lists\n", report.layers.size() - shown);
  return text;
}

std::string to_text(const CheckReport& report, const Options& options) {
  std::string text =
      report.is_simulated
          ? fmt::format("simulated {}: no GPU ran; a CPU engine rounded what that engine would round\n",
                        report.target)
          : fmt::format("ran the {} engine on the GPU\n", report.target);
  for (const CheckReport::Output& output : report.outputs) {
    text +=
        fmt::format("output '{}': error {:.1e} against FP32, {} the tolerance of {:g}\n", output.name,
                    output.error, output.error <= report.tolerance ? "within" : "beyond", report.tolerance);
    if (const auto& set = output.detections)
      text += fmt::format("  compared as a set of {} detections, of which {} have no partner\n", set->count,
                          set->unpaired);
  }
  text += ranking_text(report, options.verbose);
  if (report.matches) return text + "the engine matches\n";
  if (!options.weights.empty() || options.precision == "int8" || options.precision == "fp8") {
    return text + fmt::format(
                      "quantising is the cause. Keep the first of those layers with --keep-fp32{}, or accept "
                      "the error with --tolerance\n",
                      options.weights == "int4" ? ", use --weights int8"
                      : options.weights.empty()
                          ? ", calibrate with a lower --max-error or on more inputs like these"
                          : "");
  }
  if (!report.node.empty())
    text += fmt::format("they first part at node '{}': {}\n", report.node, report.cause);
  if (report.keep_fp32.empty() && report.matches_in_fp32) {
    return text +
           "no few nodes are the cause: rounding errors add up over the whole model. Build it with "
           "--precision fp32, "
           "without --tf32, or accept the error with --tolerance\n";
  }
  if (report.keep_fp32.empty())
    return text + "keeping every node in FP32 does not mend it, so 16-bit storage is not the cause\n";
  text += "with this added, the engine was checked again and matches:\n ";
  for (const std::string& pattern : report.keep_fp32) text += " --keep-fp32 " + for_shell(pattern);
  return text + "\n";
}

}  // namespace

void check_command(const Options& options, Console& console) {
  if (!is_onnx_path(options.model))
    throw UsageError("check needs the .onnx file, from which it builds the reference");
  const std::vector<Tensor> given = read_inputs(options, console),
                            inputs = complete_inputs(given, options, console);
  const CheckReport report = check(options.model, build_options_of(options, given, console), views_of(inputs),
                                   {.tolerance = options.tolerance, .threads = options.threads});
  console.print(to_text(report, options));
  if (!report.matches) fail(ErrorCode::LimitExceeded, "the engine does not match the FP32 reference");
}

}  // namespace tare::cli
