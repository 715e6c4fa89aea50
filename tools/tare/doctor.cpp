#include "base/error.h"
#include "base/text.h"
#include "commands.h"
#include "common/inputs.h"
#include "common/model.h"
#include "describe.h"
#include "measured_memory.h"
#include "tare/builder.h"

namespace tare::cli {
namespace {

// An ONNX model of one Relu on four floats.
std::string smallest_model() {
  const auto nested = [](int number, const std::string& contents) {
    return std::string{static_cast<char>(number << 3 | 2), static_cast<char>(contents.size())} + contents;
  };
  const auto integer = [](int number, char value) {
    return std::string{static_cast<char>(number << 3), value};
  };
  const std::string type = nested(2, nested(1, integer(1, 1) + nested(2, nested(1, integer(1, 4)))));
  const std::string node = nested(1, nested(1, "x") + nested(2, "y") + nested(4, "Relu"));
  const std::string graph = node + nested(11, nested(1, "x") + type) + nested(12, nested(1, "y") + type);
  return integer(1, 8) + nested(7, graph) + nested(8, integer(2, 17));
}

// A context that has run each profile holds all that its engine will ever take.
Context run_once(const Engine& engine) {
  Context context = engine.create_context();
  context.tolerate(Tolerated::All, [](LogLevel, std::string_view) {});  // the inputs are random
  for (std::size_t number = 0; number < engine.info().profiles.size(); ++number) {
    std::vector<Tensor> inputs;
    for (const TensorInfo& input : inputs_and_states(engine.info().profiles[number]))
      inputs.push_back(random_tensor(input, input.range.opt));
    context.set_profile(number);
    set_states_and_run(context, engine.info(), inputs);
  }
  return context;
}

std::vector<std::byte> build_smallest(const std::string& target) {
  const std::string model = smallest_model();
  return build(std::as_bytes(std::span(model)), {.target = target}).bytes();
}

// Prints what `check` returns, or else its error.
template <class Check>
bool report(Console& console, std::string_view label, const Check& check) {
  try {
    console.print(field(label, check()));
    return true;
  } catch (const Error& error) {
    console.print(field(label, error.what()));
    return false;
  }
}

void check_machine(Console& console, std::optional<GpuStatus>& gpu) {
  console.print(field("Tare", TARE_VERSION));
  report(console, "CPU", [] {
    const Engine engine = Engine::load(build_smallest("cpu"));
    run_once(engine);
    return engine.device_name() + ": builds and runs a small model";
  });
  report(console, "Driver", [&] { return "supports CUDA " + gpu.emplace(gpu_status()).driver_version; });
  console.print(field("GPU", gpu ? fmt::format("{}, {}", gpu->name, gpu->target) : "none"));
  if (gpu) console.print(field("GPU memory", describe(gpu->memory)));
  report(console, "NVRTC", [&] {
    const std::string target = gpu ? gpu->target : "sm_90";
    const std::vector<std::byte> engine = build_smallest(target);
    if (gpu) run_once(Engine::load(engine));
    return fmt::format("compiles kernels for {}{}", target, gpu ? ", and they run" : "");
  });
}

}  // namespace

void doctor_command(const Options& options, Console& console) {
  std::optional<GpuStatus> gpu;
  check_machine(console, gpu);
  if (options.engines.empty()) return;

  std::vector<Context> loaded;
  std::uint64_t stated = 0;
  for (const std::string& path : options.engines) {
    report(console, "Engine", [&] {
      const Engine engine = Engine::load(path, {.logger = console.logger(), .plugins = plugins_of(options)});
      loaded.push_back(with_context(path, [&] { return run_once(engine); }));
      stated += engine.info().memory.total;
      std::string text = fmt::format("{}: loads and runs on {}, in {}", path, engine.device_name(),
                                     size_text(engine.info().memory.total));
      for (const PluginInfo& plugin : engine.info().plugins) text += ", with the plugin " + describe(plugin);
      return text;
    });
  }
  if (gpu) console.print(field("GPU memory", describe(gpu_status().memory)));
  if (loaded.size() < options.engines.size()) {
    fail(ErrorCode::InvalidArgument, "{} of {} engines cannot run here; the lines above say why",
         options.engines.size() - loaded.size(), options.engines.size());
  }
  console.print(field("Together", fmt::format("they fit, in {}", size_text(stated))));
}

}  // namespace tare::cli
