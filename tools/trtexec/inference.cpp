#include "inference.h"

#include <algorithm>
#include <limits>

#include "base/text.h"
#include "common/model.h"
#include "entries.h"
#include "exports.h"
#include "layers.h"
#include "summary.h"

namespace tare::trtexec {
namespace {

constexpr int kMostStreams = 1024, kMostRuns = std::numeric_limits<int>::max();
constexpr double kLongest = 1e9;

void read_timing(CommandLine& line, Inference& inference) {
  TimingOptions& timing = inference.timing;
  timing.iterations = line.integer("--iterations", 0, kMostRuns).value_or(timing.iterations);
  timing.warm_up_ms = line.number("--warmUp", 0, kLongest).value_or(timing.warm_up_ms);
  timing.idle_ms = line.number("--idleTime", 0, kLongest).value_or(0);
  inference.is_endless = line.text("--duration") == "-1";
  if (line.has("--duration") && !inference.is_endless)
    timing.duration_ms = 1000 * *line.number("--duration", 0, kLongest);
  for (const auto& [flag, value] : line.all({"--streams", "--infStreams"}))
    inference.streams = parse_integer(flag, value, 1, kMostStreams);
  timing.has_thread_for_each_stream = line.has("--threads");

  if (line.has("--exposeDMA")) inference.transfers = Transfers::Serial;
  if (line.has("--noDataTransfers")) inference.transfers = Transfers::None;
  if (line.has("--includeDataTransfers") && inference.transfers == Transfers::None)
    refuse("--includeDataTransfers", "it contradicts --noDataTransfers; keep one");
}

Context create_context(const Inference& inference, const Engine& engine, const InputShapes& shapes,
                       Console& console) {
  const auto sized = [&] {
    if (inference.allocation == "static") return engine.create_context();
    const EngineInfo best = engine.info(shapes);
    const std::size_t profile = inference.profile.value_or(best.profile);
    if (inference.allocation == "runtime" && profile == best.profile)
      return engine.create_context_for(shapes);
    const std::uint64_t bytes =
        std::max(best.memory.activations, engine.info().profiles[profile].memory.activations);
    return engine.create_context_for(shapes, engine.allocate(bytes));
  };
  Context context = sized();
  context.set_profile(inference.profile);
  context.tolerate(inference.tolerated, console.logger());
  return context;
}

void note_bindings(const Context& context, std::string_view role, const std::vector<TensorInfo>& tensors,
                   Console& console) {
  for (const TensorInfo& tensor : tensors) {
    console.note(fmt::format("{} binding for {} with dimensions {} is created.", role, tensor.name,
                             shape_text(context.shape(tensor.name))));
  }
}

void report_tensors(const Inference& inference, const std::vector<Tensor>& inputs, InferenceStream& stream,
                    Console& console) {
  if (!inference.dumps_output && !inference.dumps_raw_files && !inference.output_file) return;
  const std::vector<Tensor> outputs = stream.outputs();
  if (inference.dumps_output) console.note(outputs_text(outputs));
  if (inference.output_file) write_text(*inference.output_file, outputs_json(outputs));
  if (!inference.dumps_raw_files) return;
  write_raw_files(inputs, "input", console);
  write_raw_files(outputs, "output", console);
}

void report_layers(const Inference& inference, const Engine& engine, Context& context, Console& console) {
  if (!inference.dumps_layer_times && !inference.layer_times_file) return;
  std::vector<Sample> times;
  for (std::vector<double>& step : time_steps(context, inference.timing)) times.emplace_back(std::move(step));
  const ProfileInfo& profile = engine.info().profiles[context.profile()];
  if (inference.dumps_layer_times) console.note(layer_times_text(profile, times));
  if (inference.layer_times_file) write_text(*inference.layer_times_file, layer_times_json(profile, times));
}

}  // namespace

Inference read_inference(CommandLine& line, std::vector<std::string>& spared) {
  Inference inference;
  read_timing(line, inference);
  inference.tolerated = line.has("--loadInputs") ? Tolerated::Gathers : Tolerated::All;
  inference.profile = line.integer("--useProfile", 0, kMostRuns);
  inference.allocation =
      line.choice("--allocationStrategy", {"static", "profile", "runtime"}).value_or(inference.allocation);
  inference.runs_in_average = line.integer("--avgRuns", 1, kMostRuns).value_or(inference.runs_in_average);
  if (const auto list = line.text("--percentile")) {
    inference.percentiles.clear();
    for (const std::string& share : split(*list, ','))
      inference.percentiles.push_back(parse_number("--percentile", share, 0, 100));
  }
  inference.dumps_output = line.has("--dumpOutput");
  inference.dumps_raw_files = line.has("--dumpRawBindingsToFile");
  inference.dumps_layer_times = line.has("--dumpProfile");
  inference.output_file = read_export_path(line, "--exportOutput", spared);
  inference.times_file = read_export_path(line, "--exportTimes", spared);
  inference.layer_times_file = read_export_path(line, "--exportProfile", spared);
  return inference;
}

void run_inference(const Inference& inference, const Engine& engine, int device,
                   const std::vector<Tensor>& inputs, Console& console) {
  std::vector<InferenceStream> streams;
  streams.reserve(inference.streams);
  for (int stream = 0; stream < inference.streams; ++stream)
    streams.emplace_back(engine, create_context(inference, engine, cli::shapes_of(inputs), console), inputs,
                         device, inference.transfers);
  Context& context = streams.front().context();
  note_bindings(context, "Input", engine.info().inputs, console);
  note_bindings(context, "Output", engine.info().outputs, console);
  if (engine.info().profiles.size() > 1) console.note(fmt::format("Using profile {}", context.profile()));
  console.note(fmt::format("Starting inference on {}{}", engine.device_name(),
                           device == kCpu ? ": the figures for the GPU are the CPU's" : ""));

  while (inference.is_endless) time_queries(streams, device, inference.timing);
  const Trace trace = time_queries(streams, device, inference.timing);
  console.note(trace_details(trace, inference.runs_in_average));
  console.note(performance_summary(trace, inference.percentiles));
  if (inference.times_file) write_text(*inference.times_file, times_json(trace.queries));
  report_tensors(inference, inputs, streams.front(), console);
  // Last, since timing a step that works in place spoils the outputs.
  report_layers(inference, engine, context, console);
}

}  // namespace tare::trtexec
