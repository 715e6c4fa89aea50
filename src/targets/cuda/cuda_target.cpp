#include "targets/cuda/cuda_target.h"

#include <algorithm>
#include <map>

#include "base/log.h"
#include "base/parallel.h"
#include "base/text.h"
#include "ir/core/print.h"
#include "targets/cuda/families/products.h"
#include "targets/cuda/jit/nvrtc.h"
#include "targets/cuda/kernel_origin.h"
#include "targets/cuda/layer_parts.h"
#include "targets/cuda/rewrites/legalize.h"
#include "targets/cuda/step_order.h"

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
  record->rounds_to_tf32 = map.rounds_to_tf32;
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

std::uint32_t buffer_of(const ir::Graph& graph, ProgramWriter& program, const Argument& argument,
                        const LayerPart* part) {
  const ir::Value& value = graph[argument.value];
  if (argument.pack) return program.add_weights(value.name, argument.pack);
  if (part == nullptr || argument.value != part->weights) return program.buffer(argument.value);
  if (part->whole != ir::kNoValue && part->offset % format::kBufferAlignment == 0)
    return program.add_weights_within(part->whole, part->offset, value.data->size());
  return program.add_weights(value.name, [data = *value.data] { return data; });
}

std::unique_ptr<format::ArgumentT> write_argument(const ir::Graph& graph, ProgramWriter& program,
                                                  const Argument& argument, ScratchBuffers& scratch,
                                                  const LayerPart* part) {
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
  record->buffer = buffer_of(graph, program, argument, part);
  record->kind = argument.map ? format::ArgumentKind::TensorMap : format::ArgumentKind::Pointer;
  if (argument.map) record->map = write_map(program, value.type, *argument.map);
  return record;
}

void take_given_kernels(std::vector<Group>& groups, std::span<const std::uint64_t> hashes,
                        const TargetOptions& options) {
  if (hashes.size() != groups.size()) fail_as_other_program();
  for (std::size_t number = 0; number < groups.size(); ++number) {
    Group& group = groups[number];
    if (!group.match) continue;
    const std::optional<KernelOrigin> origin = find_origin(*group.match, hashes[number], options.families);
    if (!origin) fail_as_other_program();
    group.kernel = origin->family->emit(group.match->workload, origin->tactic);
  }
}

// Replaces each large layer by its parts, whose weights keep `graph` alive.
void cut_large_layers(const std::shared_ptr<ir::Graph>& graph, std::vector<Group>& groups,
                      std::uint64_t bytes, const TargetOptions& options) {
  for (Group& group : std::exchange(groups, {})) {
    std::vector<LayerPart> parts;
    if (group.match) parts = cut_layer(*graph, *group.match, group.kernel, bytes, options);
    for (LayerPart& cut : parts) {
      for (Argument& argument : cut.kernel.arguments) {
        if (argument.pack) argument.pack = [graph, pack = argument.pack] { return pack(); };
      }
      const auto part = std::make_shared<const LayerPart>(std::move(cut));
      groups.push_back({.nodes = part->nodes, .match = group.match, .kernel = part->kernel, .part = part});
    }
    if (parts.empty()) groups.push_back(std::move(group));
  }
}

class CudaTarget final : public Target {
 public:
  explicit CudaTarget(TargetOptions options) : options_(std::move(options)) {}

  bool stores_half() const override { return true; }
  bool runs_attention(const ir::Node& node, DataType type) const override {
    return has_attention_kernel(node, type, options_.gpu, options_.tf32);
  }
  bool multiplies(DataType codes) const override {
    return codes == DataType::Int8 || options_.gpu.has_float8();
  }

  bool unpacks_weights(const ir::Graph& graph, const ir::Node& node) const override {
    return cuda::unpacks_weights(options_.workload(graph, node));
  }

  bool rounds_to_tf32(const ir::Graph& graph, const ir::Node& node) const override {
    const Workload workload = options_.workload(graph, node);
    return uses_tensor_cores(workload) && operand_form(workload) == OperandForm::Rounded;
  }
  void legalize(ir::Graph& graph) const override { cuda::legalize(graph, options_); }
  bool gathers_peaks() const override { return true; }
  bool coalesces_stores() const override { return true; }

  // In every template, the thread that stores an element has loaded it first.
  bool can_work_in_place(const ir::Node& /*node*/) const override { return true; }

  void lower(const ir::Graph& whole, ProgramWriter& program, const Progress& progress) const override {
    program.description().target = fmt::format("sm_{}{}", options_.gpu.number, options_.portable ? "+" : "");
    program.description().is_portable = options_.portable;
    program.description().architecture = options_.gpu.number;
    program.description().exact_architecture = architecture_of(options_.gpu.number).has_exclusive_code();

    std::map<std::string, Cubin> cubins;  // by source
    const std::vector<int> readers = count_readers(whole);
    std::vector<Group> groups = form_groups(whole, readers, options_);
    for (const Group& group : groups) program.forbid_overwrites(group.nodes);
    // The parts of a layer come only later, and could not share a level.
    if (options_.forms_levels && options_.gpu.has_dependent_launch() && program.part_bytes == UINT64_MAX)
      form_levels(whole, groups, program.overwrites());
    if (program.given != nullptr)
      take_given_kernels(groups, program.given->kernels, options_);
    else
      choose_kernels(whole, groups, cubins, progress);
    for (const Group& group : groups) program.choices().kernels.push_back(hash_of_source(group.kernel));
    const auto cut = program.part_bytes < UINT64_MAX ? copy_for_parts(whole) : nullptr;
    const ir::Graph& graph = cut ? *cut : whole;
    if (cut) {
      cut_large_layers(cut, groups, program.part_bytes, options_);
      if (program.given == nullptr) compile_new_kernels(groups, cubins, progress);
    }
    alternate_directions(graph, groups);
    std::map<std::string, std::uint32_t> numbers;
    for (const Group& group : groups) {
      progress("laying out weights", &group - groups.data(), groups.size());
      if (!group.match && program.add_control_step(group.nodes.front())) continue;
      const bool follows = group.role == Group::Role::Follows;
      if (follows) program.keep_last_step_alive();
      const ir::Node& main = main_node(group);
      ScratchBuffers scratch;
      for (const Kernel* kernel : launches_of(group.kernel)) {
        const std::string source = group.source_of(*kernel);
        if (!numbers.contains(source)) {
          const Cubin& cubin = cubins[source];  // a refit has none
          report(group.nodes.front(), *kernel, cubin);
          numbers[source] = program.add_kernel(kernel->entry, cubin.bytes, cubin.ptx_bytes);
        }
        format::WorkUnion work =
            write_launch(graph, program, *kernel, numbers[source], scratch, group.part.get());
        work.AsLaunch()->is_beside_last = follows;
        program.add_step(group.nodes, kernel->tactic + (follows ? ", beside the last" : ""), std::move(work));
        program.set_types(ir::types_text(graph, main, main.views().empty() ? group.nodes.back() : main));
      }
    }
  }

 private:
  // Those that strain the registers are chosen again, with more backoff.
  void choose_kernels(const ir::Graph& graph, std::vector<Group>& groups,
                      std::map<std::string, Cubin>& cubins, const Progress& progress) const {
    for (int backoff = 0; backoff <= kMostBackoff; ++backoff) {
      for (Group& group : groups) {
        if (!group.match) continue;
        if (backoff > 0 && (group.is_given || !cubins.at(group.source_of(group.kernel)).is_strained()))
          continue;
        const ir::Node& node = group.nodes.front();
        if (backoff > 0)
          log(options_.logger, LogLevel::Debug, "{}: {} is short of registers", describe(node),
              group.kernel.tactic);
        group.kernel = with_context(describe(node), [&] {
          auto given = backoff == 0 ? tuned_kernel(graph, group) : std::nullopt;
          group.is_given = given && group.nodes.size() == 1;
          return given ? std::move(*given) : group.match->usual_kernel(backoff);
        });
      }
      compile_new_kernels(groups, cubins, progress);
    }
  }

  // The tuner times nodes alone. A group takes the tactic that was best for its product, if it has that one.
  std::optional<Kernel> tuned_kernel(const ir::Graph& graph, const Group& group) const {
    if (!options_.choose_kernel) return std::nullopt;
    std::optional<Kernel> alone = options_.choose_kernel(graph, main_node(group));
    if (!alone || group.nodes.size() == 1) return alone;
    for (const Tactic& tactic : group.match->tactics()) {
      Kernel kernel = group.match->emit(tactic);
      if ((", " + kernel.tactic + ",").find(", " + alone->tactic + ",") != std::string::npos) return kernel;
    }
    return std::nullopt;
  }

  void compile_new_kernels(const std::vector<Group>& groups, std::map<std::string, Cubin>& cubins,
                           const Progress& progress) const {
    std::vector<std::pair<const Group*, const Kernel*>> fresh;
    for (const Group& group : groups) {
      if (!group.match) continue;
      for (const Kernel* kernel : launches_of(group.kernel)) {
        if (cubins.try_emplace(group.source_of(*kernel)).second) fresh.emplace_back(&group, kernel);
      }
    }
    const auto compile = [&](std::size_t job) {
      const auto& [group, kernel] = fresh[job];
      const std::string source = group->source_of(*kernel);
      if (auto known = options_.known_cubin ? options_.known_cubin(source) : std::nullopt) {
        cubins.at(source) = std::move(*known);
        return;
      }
      cubins.at(source) = with_context(fmt::format("{}, {}", describe(group->nodes.front()), kernel->tactic),
                                       [&] { return compile_kernel(source, options_.toolchain()); });
    };
    parallel_for(fresh.size(), compile,
                 [&](std::size_t done) { progress("compiling kernels", done, fresh.size()); });
  }

  void report(const ir::Node& node, const Kernel& kernel, const Cubin& cubin) const {
    log(options_.logger, LogLevel::Debug, "{}: {}, {} registers", describe(node), kernel.tactic,
        cubin.registers);
    if (cubin.stack_bytes > 0 || cubin.is_strained()) {
      log(options_.logger, LogLevel::Debug,
          "{}: the kernel '{}' has a stack frame of {} bytes and spills {}{}", describe(node), kernel.tactic,
          cubin.stack_bytes, cubin.spill_bytes,
          cubin.serializes_wgmma ? ", and its multiplies do not overlap" : "");
    }
  }

  format::WorkUnion write_launch(const ir::Graph& graph, ProgramWriter& program, const Kernel& kernel,
                                 std::uint32_t number, ScratchBuffers& scratch, const LayerPart* part) const {
    format::LaunchT launch;
    launch.kernel = number;
    launch.grid = program.exprs(Dims{kernel.blocks, 1, 1});
    launch.threads = kernel.threads;
    launch.cluster = kernel.cluster;
    launch.shared_bytes = kernel.shared_bytes;
    launch.persistent_occupancy = kernel.persistent_occupancy;
    launch.starts_early = options_.gpu.has_dependent_launch() || options_.portable;
    for (const Argument& argument : kernel.arguments)
      launch.arguments.push_back(write_argument(graph, program, argument, scratch, part));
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
