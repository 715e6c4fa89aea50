#include "builder/compile.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <memory>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "builder/memory_limit.h"
#include "format/header.h"
#include "ir/core/print.h"
#include "ir/core/verify.h"
#include "passes/schedule/independent_rows.h"
#include "plan/checker.h"

namespace tare::builder {
namespace {

passes::Storage choose_storage(const targets::Target& target, const CompileOptions& options) {
  if (!target.stores_half()) {
    if (options.precision == Precision::Fp16 || options.precision == Precision::Bf16) {
      log(options.logger, LogLevel::Warning, "this target gains nothing from {}, so the engine stores fp32",
          options.precision == Precision::Fp16 ? "fp16" : "bf16");
    }
    return passes::Storage::Fp32ButWeights;
  }
  if (options.precision == Precision::Model) return passes::Storage::AsModelled;
  if (options.precision == Precision::Bf16) return passes::Storage::Bf16;
  return options.precision == Precision::Fp32 ? passes::Storage::Fp32 : passes::Storage::Fp16;
}

passes::CanWorkInPlace in_place_rule(const targets::Target& target, const CompileOptions& options) {
  return [&target, optimize = options.optimize](const ir::Node& node) {
    return optimize && target.can_work_in_place(node);
  };
}

void dump(const ir::Graph& graph, int number, std::string_view pass) {
  const char* folder = std::getenv("TARE_DUMP");
  if (folder == nullptr) return;
  std::string name = fmt::format("{:02}-{}.txt", number, pass);
  std::replace(name.begin(), name.end(), ' ', '-');
  const std::string text = ir::to_text(graph);
  AtomicFile file(std::filesystem::path(folder) / name);
  file.write(std::as_bytes(std::span(text)));
  file.commit();
}

void place_arena(format::ProfileT& profile) {
  std::vector<format::BufferT*> buffers;
  std::vector<plan::Lifetime> lifetimes;
  for (const auto& buffer : profile.buffers) {
    if (buffer->space != format::Space::Arena) continue;
    buffers.push_back(buffer.get());
    lifetimes.push_back({buffer->first_step, buffer->last_step, static_cast<std::int64_t>(buffer->bytes)});
  }
  const plan::Plan plan = plan::plan_memory(lifetimes, format::kBufferAlignment);
  plan::check_plan(lifetimes, format::kBufferAlignment, plan);
  for (std::size_t i = 0; i < buffers.size(); ++i) buffers[i]->place = plan.offsets[i];
  profile.arena_bytes = plan.bytes;
  profile.arena_lower_bound = plan.lower_bound;
}

targets::Progress progress_of(const CompileOptions& options) {
  return options.progress ? options.progress : [](auto...) {};
}

void check_scratch(const targets::ScratchNeed& most, std::optional<std::uint64_t> limit) {
  if (!limit || most.bytes <= *limit) return;
  fail(ErrorCode::LimitExceeded,
       "{} does not fit the scratch limit (the workspace) of {}. The least that would do is {} bytes ({}). "
       "Raise the limit, or use a smaller shape",
       most.step, size_text(*limit), most.bytes, size_text(most.bytes));
}

std::uint64_t fingerprint_of(const format::ProfileT& profile) {
  flatbuffers::FlatBufferBuilder packer;
  packer.Finish(format::Profile::Pack(packer, &profile));
  return format::checksum([&](const format::Sink& add) {
    add(std::as_bytes(std::span(packer.GetBufferPointer(), packer.GetSize())));
  });
}

struct Writing {
  std::size_t profile = 0;
  std::uint64_t part_bytes = UINT64_MAX;
  targets::ScratchNeed* most_scratch = nullptr;
  const format::Choices* given = nullptr;
};

// All of lower() but placing the arena.
format::Image write_program(const ir::Graph& graph, const targets::Target& target,
                            const CompileOptions& options, const Writing& how) {
  const auto kept = std::make_shared<const ir::Graph>(graph);
  ir::verify(*kept);
  targets::ProgramWriter program(*kept, passes::find_overwrites(*kept, in_place_rule(target, options)));
  program.follows_a_profile = how.profile > 0;
  program.scratch_limit = options.scratch_limit.value_or(UINT64_MAX);
  program.part_bytes = program.choices().part_bytes = how.part_bytes;
  program.given = how.given;
  program.keeps_names_apart = options.refittable;
  target.lower(*kept, program, progress_of(options));
  if (how.most_scratch != nullptr && program.most_scratch().bytes > how.most_scratch->bytes)
    *how.most_scratch = program.most_scratch();
  format::Image image = program.finish();
  // Weights are laid out from the graph when the image is written.
  for (format::Piece& piece : image.weights)
    piece.make = [kept, make = std::move(piece.make)] { return make(); };
  if (options.refittable)
    image.choices.front().fingerprint = fingerprint_of(*image.description.profiles.front());
  return image;
}

}  // namespace

CompileOptions compile_options_of(const BuildOptions& options) {
  return {.precision = options.precision,
          .memory_limit = options.memory_limit,
          .logger = options.logger,
          .progress = options.progress,
          .scratch_limit = options.scratch_limit,
          .tolerate_gathers = options.tolerate_gathers,
          .quantization = quantization_of(options),
          .stream_weights = options.stream_weights,
          .refittable = options.refittable || options.strip_weights};
}

passes::Quantization quantization_of(const BuildOptions& options) {
  passes::Quantization quantization;
  if (options.weights != WeightType::Model)
    quantization.weights = options.weights == WeightType::Int8 ? DataType::Int8 : DataType::Int4;
  if (!options.calibration) return quantization;
  if (options.precision == Precision::Int8) quantization.layers = DataType::Int8;
  if (options.precision == Precision::Fp8) quantization.layers = DataType::Float8E4M3FN;
  quantization.pins_overflow = quantization.layers || options.precision == Precision::Fp16;
  if (!quantization.pins_overflow)
    fail(ErrorCode::InvalidArgument,
         "a calibration needs the precision int8, fp8 or fp16; choose one, or leave it out");
  quantization.ranges = options.calibration->ranges;
  for (const auto& [name, range] : quantization.ranges) {
    if (!std::isfinite(range) || range < 0)
      fail(ErrorCode::InvalidArgument, "the range of '{}' is {}; it must be a finite number, 0 or more", name,
           range);
  }
  return quantization;
}

passes::PipelineOptions pipeline_for(const targets::Target& target, const CompileOptions& options) {
  return {.storage = choose_storage(target, options),
          .quantization = options.quantization,
          .optimize = options.optimize,
          .runs_attention = [&](const ir::Node& node,
                                DataType type) { return target.runs_attention(node, type); },
          .narrow_products = {target.multiplies(DataType::Int8), target.multiplies(DataType::Float8E4M3FN)},
          .unpacks_weights = [&](const ir::Graph& graph,
                                 const ir::Node& node) { return target.unpacks_weights(graph, node); },
          .legalize = [&](ir::Graph& graph) { target.legalize(graph); },
          .gathers_peaks = target.gathers_peaks(),
          .coalesces_stores = target.coalesces_stores(),
          .can_work_in_place = in_place_rule(target, options),
          .foresight = options.tolerate_gathers ? passes::Foresight::RefuseAllButGathers
                                                : passes::Foresight::RefuseAll,
          .logger = options.logger};
}

format::Image lower(const ir::Graph& graph, const targets::Target& target, const CompileOptions& options,
                    std::size_t profile, targets::ScratchNeed* most_scratch, std::uint64_t part_bytes) {
  format::Image image = write_program(graph, target, options, {profile, part_bytes, most_scratch});
  progress_of(options)("planning memory", 0, 0);
  place_arena(*image.description.profiles.front());
  return image;
}

std::vector<format::Image> follow_choices(std::vector<ir::Graph> graphs, const targets::Target& target,
                                          const CompileOptions& options,
                                          std::span<const format::Choices> choices) {
  const passes::PipelineOptions pipeline = pipeline_for(target, options);
  for (ir::Graph& graph : graphs) graph.shares_weights = graphs.size() > 1;
  std::vector<format::Image> images;
  for (ir::Graph& graph : graphs) {
    const format::Choices& given = choices[images.size()];
    passes::run_pipeline(graph, pipeline);
    if (given.slices > 1) {
      graph = passes::slice_batch(graph, {.slices = given.slices,
                                          .end = static_cast<int>(given.sliced_nodes),
                                          .symbol = static_cast<int>(given.sliced_symbol)});
    }
    images.push_back(
        write_program(graph, target, options, {images.size(), given.part_bytes, nullptr, &given}));
    if (images.back().choices.front().fingerprint != given.fingerprint) targets::fail_as_other_program();
  }
  return images;
}

format::Image compile(ir::Graph graph, const targets::Target& target, const CompileOptions& options) {
  std::vector<ir::Graph> graphs;
  graphs.push_back(std::move(graph));
  return compile_profiles(std::move(graphs), target, options);
}

format::Image compile_profiles(std::vector<ir::Graph> graphs, const targets::Target& target,
                               const CompileOptions& options) {
  int passes_done = 0;
  std::vector<bool> independent_rows;  // by profile
  passes::PipelineOptions pipeline = pipeline_for(target, options);
  for (ir::Graph& graph : graphs) graph.shares_weights = graphs.size() > 1;
  pipeline.after_pass = [&](std::string_view pass, const ir::Graph& current) {
    log(options.logger, LogLevel::Debug, "{}: {} nodes", pass, current.nodes.size());
    dump(current, ++passes_done, pass);
    // Either proof will do. Passes turn computed indices into plain ones, but also hide the batch in an axis.
    if (current.states.empty() && (pass == passes::kIsolateChecks || pass == passes::kFused))
      independent_rows.back() = independent_rows.back() || passes::has_independent_rows(current);
  };
  for (ir::Graph& graph : graphs) {
    independent_rows.push_back(false);
    dump(graph, passes_done, "import");
    if (options.progress) options.progress("optimising", 0, 0);
    passes::run_pipeline(graph, pipeline);
  }

  targets::ScratchNeed most_scratch;
  const auto lower_one = [&](const ir::Graph& given, std::size_t profile, std::uint64_t part_bytes) {
    format::Image image = lower(given, target, options, profile, &most_scratch, part_bytes);
    if (profile + 1 == graphs.size()) check_scratch(most_scratch, options.scratch_limit);
    return image;
  };
  const auto reconsider = [&](std::span<const ir::Graph> lowered) {
    return target.reconsider(lowered, progress_of(options));
  };
  format::Image image =
      lower_within({options.memory_limit.value_or(UINT64_MAX), options.stream_weights}, graphs,
                   pipeline.can_work_in_place, lower_one, reconsider, options.logger);
  for (std::size_t profile = 0; profile < graphs.size(); ++profile)
    image.description.profiles[profile]->has_independent_rows = independent_rows[profile];
  const passes::Storage storage = pipeline.storage;
  image.description.producer = "tare " TARE_VERSION;
  image.description.precision = options.quantization.layers
                                    ? (options.precision == Precision::Int8 ? "int8" : "fp8")
                                : storage == passes::Storage::Fp16      ? "fp16"
                                : storage == passes::Storage::Bf16      ? "bf16"
                                : options.precision == Precision::Model ? "model"
                                                                        : "fp32";
  return image;
}

}  // namespace tare::builder
