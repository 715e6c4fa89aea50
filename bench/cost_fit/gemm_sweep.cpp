// Times many tactics for each matmul and convolution of some models, as CSV for tare-gemm-fit.
#include <fmt/ranges.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <map>
#include <random>

#include "base/file.h"
#include "base/float16.h"
#include "base/parallel.h"
#include "builder/compile.h"
#include "device/cuda/cuda_device.h"
#include "gemm_tiers.h"
#include "onnx/import/import.h"
#include "passes/pipeline.h"

namespace {

using namespace tare;
using namespace tare::targets::cuda;

// A layer runs this often in one graph, each time on weights of its own, as layers follow one another in a
// model.
constexpr int kCopies = 12;
constexpr std::size_t kMemoryBytes = std::size_t{1} << 30;

struct Layer {
  ir::Graph graph;
  std::string model;
  int count = 0;
};

template <class Tier>
using Layers = std::map<typename Tier::Problem, Layer>;

template <class Tier>
struct Trial {
  typename Tier::Problem problem;
  Tactic tactic;
  format::Image image;
  bool is_strained = false;
};

ir::Graph isolate(const ir::Graph& graph, const ir::Node& node) {
  ir::Graph alone{.values = graph.values, .nodes = {node}, .outputs = node.outputs()};
  for (const ir::ValueId input : node.inputs()) {
    if (!graph[input].data) alone.inputs.push_back(input);
  }
  passes::remove_dead_code(alone);
  return alone;
}

// The specialists would take some layers from the template that is being swept.
template <class Tier>
TargetOptions options_for_sweep() {
  TargetOptions options{.gpu = Tier::gpu()};
  std::erase_if(options.families, [](const Family& family) { return family.is_specialist; });
  return options;
}

template <class Tier>
Layers<Tier> find_layers(const std::filesystem::path& model) {
  const TargetOptions options{.gpu = Tier::gpu()};
  const auto target = make_target(options);
  ir::Graph graph =
      onnx::import_model(snapshot_file(model), {.external = std::make_shared<onnx::ExternalData>(model)});
  passes::run_pipeline(graph,
                       {.storage = passes::Storage::Fp16,
                        .runs_attention = [&](const ir::Node& node,
                                              DataType type) { return target->runs_attention(node, type); },
                        .legalize = [&](ir::Graph& current) { target->legalize(current); }});
  Layers<Tier> layers;
  for (const ir::Node& node : graph.nodes) {
    // A layer that writes one slice of a value makes no valid graph alone.
    const auto is_sliced = [&](ir::ValueId output) { return graph[output].count() != product(node.axes); };
    if (std::ranges::any_of(node.outputs(), is_sliced)) continue;
    const auto problem = Tier::problem_of(options.workload(graph, node));
    if (problem && layers[*problem].count++ == 0)
      layers[*problem] = {isolate(graph, node), model.string(), 1};
  }
  return layers;
}

// The model's best, and an even sample of the rest.
template <class Tier>
void add_trials(std::vector<Trial<Tier>>& trials, const typename Tier::Problem& problem,
                const ir::Graph& layer, std::size_t most) {
  const std::vector<Tactic> ranked = options_for_sweep<Tier>().match(layer, layer.nodes.front()).tactics();
  const std::size_t count = std::min(most, ranked.size()), best = count * 2 / 3;
  for (std::size_t i = 0; i < count; ++i) {
    trials.push_back(
        {problem, ranked[i < best ? i : best + (i - best) * (ranked.size() - best) / (count - best)]});
  }
}

double time_microseconds(device::Device& gpu, std::byte* memory, format::Image& image) {
  format::ProfileT& profile = *image.description.profiles[0];
  std::vector<std::byte*> addresses;
  std::byte* next = memory;
  const auto reserve = [&](const format::BufferT& buffer) {
    addresses.push_back(std::exchange(next, next + round_up(buffer.bytes, 4096)));
    ensure(next <= memory + kMemoryBytes, "the layer's copies fit the memory set aside");
  };
  for (const auto& buffer : profile.buffers) reserve(*buffer);
  for (int copy = 1; copy < kCopies; ++copy) {
    auto& step = *profile.steps.emplace_back(std::make_unique<format::StepT>(*profile.steps[0]));
    for (const auto& argument : step.work.AsLaunch()->arguments) {
      const format::BufferT buffer = *profile.buffers[argument->buffer];
      if (buffer.space != format::Space::Weights) continue;
      argument->buffer = profile.buffers.size();
      reserve(*profile.buffers.emplace_back(std::make_unique<format::BufferT>(buffer)));
    }
  }
  std::vector<std::int64_t> exprs;
  exprs.reserve(profile.exprs.size());
  for (const format::Expr& expr : profile.exprs) exprs.push_back(expr.value());
  flatbuffers::FlatBufferBuilder description;
  description.Finish(format::Engine::Pack(description, &image.description));
  std::vector<std::byte> code(image.description.code_bytes);
  std::memcpy(code.data(), image.code[0].bytes.data(), image.code[0].bytes.size());
  const auto program = gpu.load(*format::GetEngine(description.GetBufferPointer()), code, memory, {});
  std::vector<double> runs = program->create_executor(0)->time({exprs, addresses}, 7, false).runs_ms;
  std::sort(runs.begin(), runs.end());
  return runs[runs.size() / 2] * 1000 / kCopies;
}

std::byte* random_memory(device::Device& gpu) {
  std::vector<std::uint16_t> halves(std::size_t{1} << 24);
  std::mt19937 random(1);
  std::normal_distribution<float> normal(0, 0.1F);
  for (std::uint16_t& half : halves) half = float_to_half(normal(random));
  std::byte* memory = gpu.allocate(kMemoryBytes);
  for (std::size_t at = 0; at < kMemoryBytes; at += 2 * halves.size())
    gpu.copy_to_device(memory + at, std::as_bytes(std::span(halves)));
  return memory;
}

// Compiles its trials, then waits for its turn on the GPU.
template <class Tier>
void work(const Layers<Tier>& layers, std::vector<Trial<Tier>>& trials, std::FILE* turn) {
  for (Trial<Tier>& trial : trials) {
    TargetOptions options = options_for_sweep<Tier>();
    for (Family& family : options.families)
      family.tactics = [&](const Workload&) { return std::vector{trial.tactic}; };
    options.logger = [&](LogLevel level, auto) { trial.is_strained |= level >= LogLevel::Warning; };
    const auto target = make_target(std::move(options));
    trial.image = builder::compile(layers.at(trial.problem).graph, *target, {.optimize = false});
    trial.image.weights.clear();
  }
  ensure(lockf(fileno(turn), F_LOCK, 0) == 0, "the lock on the GPU is taken");

  const auto gpu = device::cuda::open_device(0);
  std::byte* memory = random_memory(*gpu);
  for (auto& [problem, chosen, image, is_strained] : trials) {
    auto tactic = std::any_cast<typename Tier::Tactic>(chosen.config);
    const auto numbers = std::apply([](auto... each) { return std::vector<std::int64_t>{each...}; },
                                    Tier::columns(problem, tactic));
    fmt::print("{},{},{},{:d},{:.3f},{:.3f}\n", layers.at(problem).model, layers.at(problem).count,
               fmt::join(numbers, ","), is_strained, Tier::estimate(problem, tactic, {}),
               time_microseconds(*gpu, memory, image));
    std::fflush(stdout);
  }
  gpu->release(memory);
}

// NVRTC's threads wait for each other, so the work is shared among processes. Each of them returns from here
// too.
template <class Tier>
bool sweep(std::size_t most_tactics, const std::vector<std::string>& models) {
  std::vector<Layers<Tier>> by_model(models.size());
  parallel_for(models.size(), [&](std::size_t i) { by_model[i] = find_layers<Tier>(models[i]); });
  Layers<Tier> layers;
  for (auto& found : by_model) layers.merge(found);
  std::vector<Trial<Tier>> trials;
  for (const auto& [problem, layer] : layers) add_trials(trials, problem, layer.graph, most_tactics);
  fmt::print("model,count,{},is_strained,estimate,microseconds\n", Tier::kColumns);
  std::fflush(stdout);
  std::FILE* turn = std::tmpfile();
  for (int worker = 0; worker < usable_cores(); ++worker) {
    if (fork() != 0) continue;
    std::vector<Trial<Tier>> own;
    for (std::size_t i = worker; i < trials.size(); i += usable_cores()) own.push_back(std::move(trials[i]));
    work(layers, own, turn);
    return true;
  }
  int succeeded = 0;
  for (int status = 0; wait(&status) > 0;) succeeded += status == 0 ? 1 : 0;
  return succeeded == usable_cores();
}

}  // namespace

int main(int count, char** words) {
  const long most_tactics = count < 4 ? 0 : std::strtol(words[2], nullptr, 10);
  const std::string_view tier = count < 4 ? "" : words[1];
  if (most_tactics < 1 || (tier != "hopper" && tier != "ampere" && tier != "turing")) {
    std::fputs("usage: tare-gemm-sweep hopper|ampere|turing TACTICS_FOR_EACH_LAYER MODEL.onnx...\n", stderr);
    return 2;
  }
  try {
    const auto run = tier == "hopper"   ? sweep<HopperTier>
                     : tier == "ampere" ? sweep<AmpereTier>
                                        : sweep<TuringTier>;
    return run(most_tactics, {words + 3, words + count}) ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "tare-gemm-sweep: %s\n", error.what());
    return 1;
  }
}
