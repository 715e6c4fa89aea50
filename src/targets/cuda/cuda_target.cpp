#include "targets/cuda/cuda_target.h"

#include <algorithm>
#include <map>

#include "base/log.h"
#include "base/parallel.h"
#include "base/text.h"
#include "ir/plugin_call.h"
#include "ir/routine.h"
#include "targets/cuda/candidates.h"
#include "targets/cuda/legalize.h"
#include "targets/cuda/nvrtc.h"

namespace tare::targets::cuda {
namespace {

std::unique_ptr<format::TensorMapT> write_map(ProgramWriter& program, DataType type, const TensorMap& map) {
  auto record = std::make_unique<format::TensorMapT>();
  record->type = static_cast<std::uint8_t>(type);
  record->extents = program.exprs(map.extents);
  record->strides = program.exprs(map.strides);
  record->box = map.box;
  record->element_strides = map.element_strides;
  record->swizzle_bytes = map.swizzle_bytes;
  record->lower_corner = map.lower_corner;
  record->upper_corner = map.upper_corner;
  record->rounds_to_tf32 = type == DataType::Float32;
  return record;
}

// A node's, by Scratch::number.
using ScratchBuffers = std::map<int, std::uint32_t>;

std::vector<const Kernel*> launches_of(const Kernel& last) {
  std::vector<const Kernel*> launches;
  launches.reserve(last.earlier.size() + 1);
  for (const Kernel& kernel : last.earlier) launches.push_back(&kernel);
  launches.push_back(&last);
  return launches;
}

std::unique_ptr<format::ArgumentT> write_argument(const ir::Graph& graph, ProgramWriter& program,
                                                  const Argument& argument, ScratchBuffers& scratch) {
  auto record = std::make_unique<format::ArgumentT>();
  record->value = program.expr(argument.number);
  record->kind = format::ArgumentKind::Int64;
  if (argument.scratch) {
    const auto [known, is_new] = scratch.try_emplace(argument.scratch->number);
    if (is_new) known->second = program.add_scratch("scratch", argument.scratch->bytes);
    program.touch(record->buffer = known->second);
    record->kind = format::ArgumentKind::Pointer;
  }
  if (argument.fault) {
    record->buffer = program.add_fault(*argument.fault);
    record->kind = format::ArgumentKind::Pointer;
  }
  if (argument.value == ir::kNoValue) return record;
  const ir::Value& value = graph[argument.value];
  record->buffer =
      argument.pack ? program.add_weights(value.name, argument.pack) : program.buffer(argument.value);
  record->kind = argument.map ? format::ArgumentKind::TensorMap : format::ArgumentKind::Pointer;
  if (argument.map) record->map = write_map(program, value.type, *argument.map);
  return record;
}

// Sends each kernel the other way from the last one that touched its largest input. See in_order() in
// kernels/common.cuh.
void alternate_directions(const ir::Graph& graph, std::vector<Kernel>& kernels) {
  std::map<ir::ValueId, bool> went_backwards;
  const auto bytes = [&](ir::ValueId value) {
    return went_backwards.contains(value) ? graph[value].count().typical() * size_of(graph[value].type) : 0;
  };
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    const std::vector<ir::ValueId> inputs = graph.nodes[i].inputs();
    const auto largest = std::ranges::max_element(inputs, {}, bytes);
    const auto direction = std::ranges::find(kernels[i].arguments, true, &Argument::is_direction);
    const bool backwards = direction != kernels[i].arguments.end() && largest != inputs.end() &&
                           bytes(*largest) > 0 && !went_backwards[*largest];
    if (backwards) direction->number = 1;
    for (const auto& values : {inputs, graph.nodes[i].outputs()}) {
      for (const ir::ValueId value : values) {
        if (!graph[value].data) went_backwards[value] = backwards;
      }
    }
  }
}

class CudaTarget final : public Target {
 public:
  explicit CudaTarget(TargetOptions options) : options_(std::move(options)) {}

  bool stores_half() const override { return true; }
  bool runs_attention(const ir::Node& node, DataType type) const override {
    return has_attention_kernel(node, type, options_);
  }
  bool rounds_to_tf32(const ir::Graph& graph, const ir::Node& node) const override {
    return uses_tensor_cores(graph, node, options_) &&
           graph[node.views()[0]->value].type == DataType::Float32;
  }
  void legalize(ir::Graph& graph) const override { cuda::legalize(graph, options_); }

  // In every template, the thread that stores an element has loaded it first.
  bool can_work_in_place(const ir::Node& /*node*/) const override { return true; }

  void lower(const ir::Graph& graph, ProgramWriter& program, const Progress& progress) const override {
    program.description().target =
        fmt::format("sm_{}{}", options_.architecture, options_.portable ? "+" : "");
    program.description().is_portable = options_.portable;
    program.description().architecture = options_.architecture;
    program.description().exact_architecture = options_.architecture == 90;

    std::map<std::string, Cubin> cubins;  // by source
    std::vector<Kernel> kernels = choose_kernels(graph, cubins, progress);
    alternate_directions(graph, kernels);
    std::map<std::string_view, std::uint32_t> numbers;
    for (std::size_t i = 0; i < kernels.size(); ++i) {
      progress("laying out weights", i, kernels.size());
      if (program.add_control_step(graph.nodes[i])) continue;
      ScratchBuffers scratch;
      for (const Kernel* kernel : launches_of(kernels[i])) {
        if (!numbers.contains(kernel->source)) {
          report(graph.nodes[i], *kernel, cubins.at(kernel->source));
          const Cubin& cubin = cubins.at(kernel->source);
          numbers[kernel->source] = program.add_kernel(kernel->entry, cubin.bytes, cubin.ptx_bytes);
        }
        program.add_step(graph.nodes[i], kernel->tactic,
                         write_launch(graph, program, *kernel, numbers[kernel->source], scratch));
      }
    }
  }

 private:
  // One kernel for each node. Those that strain the registers are chosen again, more thriftily.
  std::vector<Kernel> choose_kernels(const ir::Graph& graph, std::map<std::string, Cubin>& cubins,
                                     const Progress& progress) const {
    std::vector<Kernel> kernels(graph.nodes.size());
    std::vector<bool> is_given(kernels.size());
    for (int thrift = 0; thrift <= kMostThrift; ++thrift) {
      std::vector<std::pair<const ir::Node*, const Kernel*>> fresh;
      for (std::size_t i = 0; i < kernels.size(); ++i) {
        if (ir::sets_symbols(graph.nodes[i]) || graph.nodes[i].routine<ir::PluginCall>() != nullptr) continue;
        if (thrift > 0 && (is_given[i] || !cubins.at(kernels[i].source).is_strained())) continue;
        const ir::Node& node = graph.nodes[i];
        if (thrift > 0)
          log(options_.logger, LogLevel::Debug, "{}: {} is short of registers", describe(node),
              kernels[i].tactic);
        kernels[i] = with_context(describe(node), [&] {
          auto given =
              thrift == 0 && options_.choose_kernel ? options_.choose_kernel(graph, node) : std::nullopt;
          is_given[i] = given.has_value();
          return given ? std::move(*given) : usual_kernel(graph, node, options_, thrift);
        });
        for (const Kernel* kernel : launches_of(kernels[i])) {
          if (cubins.try_emplace(kernel->source).second) fresh.emplace_back(&node, kernel);
        }
      }
      const auto compile = [&](std::size_t job) {
        const Kernel& kernel = *fresh[job].second;
        if (auto known = options_.known_cubin ? options_.known_cubin(kernel.source) : std::nullopt) {
          cubins.at(kernel.source) = std::move(*known);
          return;
        }
        cubins.at(kernel.source) =
            with_context(fmt::format("{}, {}", describe(*fresh[job].first), kernel.tactic),
                         [&] { return compile_kernel(kernel.source, options_.toolchain()); });
      };
      parallel_for(fresh.size(), compile,
                   [&](std::size_t done) { progress("compiling kernels", done, fresh.size()); });
    }
    return kernels;
  }

  void report(const ir::Node& node, const Kernel& kernel, const Cubin& cubin) const {
    log(options_.logger, LogLevel::Debug, "{}: {}, {} registers", describe(node), kernel.tactic,
        cubin.registers);
    if (cubin.stack_bytes > 0 || cubin.is_strained()) {
      log(options_.logger, LogLevel::Warning,
          "{}: the kernel '{}' has a stack frame of {} bytes and spills {}{}", describe(node), kernel.tactic,
          cubin.stack_bytes, cubin.spill_bytes,
          cubin.serializes_wgmma ? ", and its multiplies do not overlap" : "");
    }
  }

  format::WorkUnion write_launch(const ir::Graph& graph, ProgramWriter& program, const Kernel& kernel,
                                 std::uint32_t number, ScratchBuffers& scratch) const {
    format::LaunchT launch;
    launch.kernel = number;
    launch.grid = program.exprs(Dims{kernel.blocks, 1, 1});
    launch.threads = kernel.threads;
    launch.cluster = kernel.cluster;
    launch.shared_bytes = kernel.shared_bytes;
    launch.starts_early = options_.architecture >= 90 || options_.portable;
    for (const Argument& argument : kernel.arguments)
      launch.arguments.push_back(write_argument(graph, program, argument, scratch));
    format::WorkUnion work;
    work.Set(std::move(launch));
    return work;
  }

  TargetOptions options_;
};

}  // namespace

std::string describe(const ir::Node& node) {
  return node.origins.empty() ? "a copy" : "node " + node.origins.front();
}

std::unique_ptr<Target> make_target(TargetOptions options) {
  if (options.compiles) require_nvrtc(options.toolchain());
  return std::make_unique<CudaTarget>(std::move(options));
}

}  // namespace tare::targets::cuda
