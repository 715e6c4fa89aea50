#include "cuda/check.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <deque>
#include <set>

#include "base/parallel.h"
#include "builder/compile.h"
#include "device/cuda/cuda_device.h"
#include "device/cuda/gpu_query.h"
#include "ir/eval/evaluate.h"
#include "support/temporary_file.h"
#include "targets/cuda/families/gemm/hopper_tactics.h"

namespace tare::testing {
namespace {

// 0 without a GPU.
int gpu_architecture() {
  static const int architecture = [] {
    try {
      return device::cuda::describe_gpu(0).architecture;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::NoDriver && error.code() != ErrorCode::NoGpu) throw;
      return 0;
    }
  }();
  return architecture;
}

device::Device& gpu() {
  static const auto device = device::cuda::open_device(0);
  return *device;
}

// All ones is a NaN in every float type, so a read beyond an input shows too.
class GuardedBuffer {
 public:
  explicit GuardedBuffer(std::size_t bytes) : bytes_(bytes), start_(gpu().allocate(bytes + 2 * kGuard)) {
    poison();
  }
  GuardedBuffer(const GuardedBuffer&) = delete;
  ~GuardedBuffer() { gpu().release(start_); }

  std::byte* data() const { return start_ + kGuard; }
  void poison() { gpu().copy_to_device(start_, std::vector(bytes_ + 2 * kGuard, kPoison)); }

  std::vector<std::byte> read() const {
    std::vector<std::byte> all(bytes_ + 2 * kGuard);
    gpu().copy_to_host(all, start_);
    EXPECT_EQ(std::count(all.begin(), all.begin() + kGuard, kPoison), kGuard) << "a write before the buffer";
    EXPECT_EQ(std::count(all.end() - kGuard, all.end(), kPoison), kGuard) << "a write after the buffer";
    return {all.begin() + kGuard, all.end() - kGuard};
  }

 private:
  static constexpr std::ptrdiff_t kGuard = 4096 + 16;  // leaves the least alignment that a caller may give
  static constexpr std::byte kPoison{0xFF};
  std::size_t bytes_;
  std::byte* start_;
};

struct Sample {
  Symbols symbols;
  std::vector<Bytes> inputs, outputs;
};

std::vector<std::vector<std::byte>> run(Context& context, const ir::Graph& graph, const Sample& sample,
                                        double tolerance) {
  std::deque<GuardedBuffer> inputs, outputs;
  for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
    const ir::Value& value = graph[graph.inputs[i]];
    Shape shape;
    for (const Dim& size : value.shape) shape.push_back(size_at(size, sample.symbols));
    context.set_shape(value.name, shape);
    gpu().copy_to_device(inputs.emplace_back(sample.inputs[i].size()).data(), sample.inputs[i].span());
    context.bind(value.name, inputs.back().data(), sample.inputs[i].size());
  }
  for (std::size_t i = 0; i < graph.outputs.size(); ++i) {
    context.bind(graph[graph.outputs[i]].name, outputs.emplace_back(sample.outputs[i].size()).data(),
                 sample.outputs[i].size());
  }
  std::vector<std::vector<std::byte>> first;
  for (const bool is_repeat : {false, true}) {
    for (GuardedBuffer& output : outputs) output.poison();
    context.enqueue();
    context.synchronize();
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (is_repeat) {
        EXPECT_TRUE(outputs[i].read() == first[i]) << "output " << i << " changes between runs";
      } else {
        EXPECT_TRUE(elements_match(first.emplace_back(outputs[i].read()), sample.outputs[i],
                                   graph[graph.outputs[i]].type, tolerance))
            << "output " << i;
      }
    }
  }
  return first;
}

struct Built {
  std::vector<std::byte> engine;
  std::vector<std::vector<std::byte>> for_other_cards;
  std::string warnings;
};

// With the grids that the runtime would give its persistent kernels on such a card.
// NOLINTNEXTLINE(performance-unnecessary-value-param): the copy is changed, through its pointers
std::vector<std::byte> with_multiprocessors(format::Image image, int count) {
  format::ProfileT& profile = *image.description.profiles[0];
  int persistent = 0;
  for (const auto& step : profile.steps) {
    format::LaunchT& launch = *step->work.AsLaunch();
    const std::uint32_t wave = count * std::exchange(launch.persistent_occupancy, 0);
    if (wave == 0) continue;
    ++persistent;
    profile.exprs.emplace_back(wave / launch.cluster * launch.cluster, 0, 0, format::ExprOp::Constant);
    profile.exprs.emplace_back(0, launch.grid[0], profile.exprs.size() - 1, format::ExprOp::Min);
    launch.grid[0] = profile.exprs.size() - 1;
  }
  return persistent > 0 ? format::serialize_engine(image) : std::vector<std::byte>();
}

Built build_engine(const Net& net, const Check& options, std::size_t tactic) {
  Built built;
  const Architecture own = architecture_of(gpu_architecture() == 0 ? 90 : gpu_architecture());
  targets::cuda::TargetOptions target{
      .gpu = options.portable ? portable_architecture() : own.limited_to(architecture_of(options.tier)),
      .tf32 = options.tf32,
      .portable = options.portable,
      .families = options.families,
      .logger = [&](LogLevel level, std::string_view text) {
        if (level >= LogLevel::Warning) built.warnings += text;
      }};
  // At a test's sizes, it would take the nodes that the test is about.
  if (!options.kernel.empty() && !options.kernel.starts_with("per_sample"))
    std::erase_if(target.families, [](const auto& family) { return family.name == "per_sample"; });
  if (options.multiprocessors > 0) target.gpu.multiprocessors = options.multiprocessors;
  for (targets::cuda::Family& family : target.families) {
    if (options.tactics.empty()) break;
    family.tactics = [usual = family.tactics, &forced = options.tactics[tactic]](const auto& workload) {
      const std::vector<targets::cuda::Tactic> all = usual(workload);
      return all.front().config.type() == forced.config.type() ? std::vector{forced} : all;
    };
  }
  const format::Image image = builder::compile(
      net.graph, *targets::cuda::make_target(std::move(target)),
      {.precision = options.precision, .optimize = options.optimize, .memory_limit = options.memory_limit});
  built.engine = format::serialize_engine(image);
  for (const int count : options.other_cards)
    built.for_other_cards.push_back(with_multiprocessors(image, count));
  std::erase(built.for_other_cards, std::vector<std::byte>());
  return built;
}

// Whether this machine's GPU can have the kernel, which is named for its tier.
bool has_tier_of(std::string_view kernel) {
  const Architecture own = architecture_of(gpu_architecture() == 0 ? 90 : gpu_architecture());
  if (kernel.starts_with("per_sample") || kernel.starts_with("beside")) return own.cluster > 1;
  return own.tensor_cores >= (kernel.starts_with("hopper")   ? TensorCores::Hopper
                              : kernel.starts_with("ampere") ? TensorCores::Ampere
                              : kernel.starts_with("turing") ? TensorCores::Turing
                                                             : TensorCores::None);
}

double default_tolerance(DataType type) {
  return type == DataType::Float16    ? 3e-3
         : type == DataType::BFloat16 ? 2.4e-2
         : type == DataType::Float64  ? 1e-12
                                      : 2e-5;
}

}  // namespace

ir::Graph optimized(const Net& net, targets::cuda::TargetOptions options) {
  options.compiles = false;
  ir::Graph graph = net.graph;
  passes::run_pipeline(graph, builder::pipeline_for(*targets::cuda::make_target(std::move(options)), {}));
  return graph;
}

std::vector<targets::cuda::Tactic> tactics_of(const Net& net, int architecture) {
  const targets::cuda::TargetOptions options{.gpu = architecture_of(architecture)};
  const ir::Graph graph = optimized(net, options);
  const auto product = std::find_if(graph.nodes.rbegin(), graph.nodes.rend(),
                                    [](const ir::Node& node) { return !node.views().empty(); });
  return options.match(graph, *product).tactics();
}

std::vector<targets::cuda::Tactic> tactics_of_group(const Net& net, std::size_t nodes) {
  const targets::cuda::TargetOptions options{.gpu = architecture_of(90)};
  const ir::Graph graph = optimized(net, options);
  const auto first =
      std::ranges::find_if(graph.nodes, [](const ir::Node& node) { return !node.views().empty(); });
  const std::vector<int> readers = targets::cuda::count_readers(graph);
  const auto match = targets::cuda::first_match(
      options.families, {graph, {first, graph.nodes.end()}, options.gpu, false, readers});
  return match.workload.nodes.size() == nodes ? match.tactics() : std::vector<targets::cuda::Tactic>();
}

std::vector<targets::cuda::Tactic> varied_tactics(const Net& net) {
  std::vector<targets::cuda::Tactic> chosen;
  std::set<std::vector<int>> seen;
  for (const targets::cuda::Tactic& tactic : tactics_of(net)) {
    const auto t = std::any_cast<targets::cuda::GemmTactic>(tactic.config);
    const bool has_new_schedule =
        seen.insert({t.consumers, t.row_blocks, t.is_ping_pong, t.multicasts, t.split_k, t.moves_registers()})
            .second;
    const bool has_new_width = seen.insert({t.tile_n}).second,
               has_new_occupancy = seen.insert({0, t.occupancy}).second;
    if (has_new_schedule || has_new_width || has_new_occupancy) chosen.push_back(tactic);
  }
  return chosen;
}

void Kernels::check(const Net& net, const Check& options) {
  std::vector<Built> engines(std::max<std::size_t>(1, options.tactics.size()));
  parallel_for(engines.size(), [&](std::size_t i) { engines[i] = build_engine(net, options, i); });
  if (!options.other_cards.empty() && has_tier_of(options.kernel)) {
    EXPECT_TRUE(std::ranges::any_of(engines, [](const Built& built) {
      return !built.for_other_cards.empty();
    })) << "no kernel is persistent";
  }
  std::vector<Sample> samples;
  for (const Symbols& symbols : gpu_architecture() == 0 ? std::vector<Symbols>() : options.sizes) {
    const std::vector<Bytes> inputs = random_inputs(net.graph, symbols);
    samples.push_back({symbols, inputs, ir::evaluate(net.graph, inputs, symbols)});
  }
  for (const Built& built : engines) {
    std::string steps;
    for (const StepInfo& step : inspect(built.engine).steps) steps += step.kernel + "; ";
    SCOPED_TRACE(shape_text(net.graph[net.graph.inputs[0]].shape) + ": " + steps);
    if (has_tier_of(options.kernel)) {
      EXPECT_THAT(steps, ::testing::HasSubstr(options.kernel));
    }
    if (!options.may_use_stack) {
      EXPECT_EQ(built.warnings, "");
    }
    if (samples.empty()) continue;
    Context context = Engine::load(built.engine).create_context();
    Context reloaded = Engine::load(TemporaryFile(built.engine).path).create_context();
    const double tolerance = options.tolerance > 0 ? options.tolerance : default_tolerance(net.type);
    for (const Sample& sample : samples) {
      const auto outputs = run(context, net.graph, sample, tolerance);
      EXPECT_TRUE(run(reloaded, net.graph, sample, tolerance) == outputs) << "the reloaded engine differs";
      for (const std::vector<std::byte>& engine : built.for_other_cards) {
        Context other = Engine::load(engine).create_context();
        EXPECT_TRUE(run(other, net.graph, sample, tolerance) == outputs) << "another grid gives other bits";
      }
    }
  }
}

bool Kernels::has_gpu() { return gpu_architecture() != 0; }

void Kernels::TearDown() {
  if (gpu_architecture() == 0 && !HasFailure())
    GTEST_SKIP() << "compiled for sm_90 but not run: there is no GPU";
}

}  // namespace tare::testing
