#include "cuda/check.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <deque>

#include "base/parallel.h"
#include "builder/compile.h"
#include "device/cuda/cuda_device.h"
#include "device/cuda/gpu_query.h"
#include "ir/evaluate.h"
#include "support/temporary_file.h"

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
  std::string warnings;
};

Built build_engine(const Net& net, const Check& options, std::size_t tactic) {
  Built built;
  const auto target =
      targets::cuda::make_target({.architecture = options.portable          ? 80
                                                  : gpu_architecture() == 0 ? 90
                                                                            : gpu_architecture(),
                                  .uses_hopper_tier = options.uses_hopper_tier,
                                  .uses_ampere_tier = options.uses_ampere_tier,
                                  .tf32 = options.tf32,
                                  .portable = options.portable,
                                  .rank_gemm =
                                      [&](const auto&, auto& ranked) {
                                        if (!options.tactics.empty()) ranked = {options.tactics[tactic]};
                                      },
                                  .rank_ampere_gemm =
                                      [&](const auto&, auto& ranked) {
                                        if (!options.ampere_tactics.empty())
                                          ranked = {options.ampere_tactics[tactic]};
                                      },
                                  .rank_attention =
                                      [&](auto& ranked) {
                                        if (!options.attention_tactics.empty())
                                          ranked = {options.attention_tactics[tactic]};
                                      },
                                  .logger =
                                      [&](LogLevel level, std::string_view text) {
                                        if (level >= LogLevel::Warning) built.warnings += text;
                                      }});
  built.engine = format::serialize_engine(builder::compile(
      net.graph, *target,
      {.precision = options.precision, .optimize = options.optimize, .memory_limit = options.memory_limit}));
  return built;
}

double default_tolerance(DataType type) {
  return type == DataType::Float16    ? 3e-3
         : type == DataType::BFloat16 ? 2.4e-2
         : type == DataType::Float64  ? 1e-12
                                      : 2e-5;
}

}  // namespace

void Kernels::check(const Net& net, const Check& options) {
  std::vector<Built> engines(std::max<std::size_t>(
      1, options.tactics.size() + options.ampere_tactics.size() + options.attention_tactics.size()));
  parallel_for(engines.size(), [&](std::size_t i) { engines[i] = build_engine(net, options, i); });
  std::vector<Sample> samples;
  for (const Symbols& symbols : gpu_architecture() == 0 ? std::vector<Symbols>() : options.sizes) {
    const std::vector<Bytes> inputs = random_inputs(net.graph, symbols);
    samples.push_back({symbols, inputs, ir::evaluate(net.graph, inputs, symbols)});
  }
  for (const Built& built : engines) {
    std::string steps;
    for (const StepInfo& step : inspect(built.engine).steps) steps += step.kernel + "; ";
    SCOPED_TRACE(shape_text(net.graph[net.graph.inputs[0]].shape) + ": " + steps);
    const bool has_tier = options.kernel.starts_with("hopper")
                              ? gpu_architecture() == 90
                              : !options.kernel.starts_with("ampere") || gpu_architecture() >= 80;
    if (gpu_architecture() == 0 || has_tier) {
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
    }
  }
}

bool Kernels::has_gpu() { return gpu_architecture() != 0; }

void Kernels::TearDown() {
  if (gpu_architecture() == 0 && !HasFailure())
    GTEST_SKIP() << "compiled for sm_90 but not run: there is no GPU";
}

}  // namespace tare::testing
