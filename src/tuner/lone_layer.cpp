#include "tuner/lone_layer.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "format/exprs.h"
#include "ir/core/body_builder.h"
#include "ir/core/indexing.h"
#include "targets/cuda/families/products.h"
#include "tuner/sample_data.h"

namespace tare::tuner {
namespace {

using namespace ir;

constexpr std::int64_t kEvictionRowBytes = 16 << 10;

// A size that the data gives may be 0 at `opt`, and loads then rely on the room for its largest.
std::uint64_t bytes_of(const Graph& graph, ValueId value) {
  const Dim bytes = graph[value].bytes();
  return may_be_empty(graph[value].shape) ? bytes.highest() : bytes.typical();
}

std::vector<ValueId> values_of(const Node& node) {
  std::vector<ValueId> values = node.inputs();
  for (const ValueId output : node.outputs()) {
    if (std::ranges::count(values, output) == 0) values.push_back(output);
  }
  return values;
}

// Twice what the kernels' own tests allow against exact results.
double tolerance_of(const Graph& graph, const Node& node) {
  std::vector<ValueId> rounded = node.outputs();
  for (const View* view : node.views()) rounded.push_back(view->value);
  double tolerance = node.as<Attention>() != nullptr ? 6e-3 : 4e-5;
  for (const ValueId value : rounded) {
    if (graph[value].type == DataType::Float16 || is_float8(graph[value].type))
      tolerance = std::max(tolerance, 6e-3);
    if (graph[value].type == DataType::BFloat16) tolerance = 4.8e-2;
  }
  return tolerance;
}

Bytes join_pieces(const std::vector<format::Piece>& pieces, std::uint64_t bytes) {
  std::vector<std::byte> joined(bytes);
  for (const format::Piece& piece : pieces) {
    const Bytes contents = piece.make ? piece.make() : piece.bytes;
    std::ranges::copy(contents.span(), joined.data() + piece.offset);
  }
  return Bytes(std::move(joined));
}

Bytes pack(const format::EngineT& engine) {
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(format::Engine::Pack(builder, &engine));
  return Bytes::copy_of(std::as_bytes(std::span(builder.GetBufferPointer(), builder.GetSize())));
}

// Turns the one profile into those of TrialProfile. Each copy of the weights has its own run of buffer
// numbers.
void write_profiles(format::EngineT& engine, std::size_t eviction_steps, const Trial& trial) {
  const auto steps = std::exchange(engine.profiles.front()->steps, {});
  const std::size_t buffers = engine.profiles.front()->buffers.size();
  while (engine.profiles.size() <= kEvictAndRepeat)
    engine.profiles.push_back(std::make_unique<format::ProfileT>());
  const auto append = [&](TrialProfile profile, std::size_t first, std::size_t end, std::uint64_t copy) {
    for (std::size_t step = first; step < end; ++step) {
      auto& added =
          engine.profiles[profile]->steps.emplace_back(std::make_unique<format::StepT>(*steps[step]));
      for (const auto& argument : added->work.AsLaunch()->arguments) argument->buffer += copy * buffers;
    }
  };
  append(kOnce, eviction_steps, steps.size(), 0);
  append(kEvictOnly, 0, eviction_steps, 0);
  append(kEvictAndRepeat, 0, eviction_steps, 0);
  for (int repeat = 0; repeat < trial.repeats; ++repeat)
    append(kEvictAndRepeat, eviction_steps, steps.size(), repeat % trial.weight_copies);
}

}  // namespace

std::uint64_t LoneLayer::least_memory(const Graph& graph, const Node& node) {
  std::uint64_t bytes = 0;
  for (const ValueId value : values_of(node)) bytes += bytes_of(graph, value) + 2 * kGuardBytes;
  return bytes;
}

LoneLayer::LoneLayer(const Graph& graph, const Node& node, std::uint64_t memory, std::uint64_t l2_bytes)
    : graph_{.symbols = graph.symbols, .values = graph.values}, spare_memory_(memory), l2_bytes_(l2_bytes) {
  // A quarter is left for padding and copies of the weights.
  const std::uint64_t room = (memory - std::min(memory, least_memory(graph, node))) / 4 * 3;
  std::uint64_t evicted = 2 * l2_bytes;
  while (evicted > room) evicted /= 2;
  clears_l2_ = evicted >= l2_bytes;
  if (evicted >= l2_bytes / 4 && evicted >= kEvictionRowBytes) add_eviction(evicted);

  graph_.nodes.push_back(node);
  // The model's own weights may be all alike, and would then hide a kernel's mistakes.
  const double depth = std::max<double>(1, count_flops(node) / 2.0 / product(node.axes).typical());
  for (const View* view : node.views()) {
    Value& value = graph_.values[view->value];
    if (!value.data) continue;
    const double scale = std::exp2(-std::floor(std::log2(depth) / 2));
    value.data = Bytes(sample_data(value.type, value.data->size(), 1000 + view->value, scale));
  }
  const std::vector<ValueId> inputs = node.inputs(), outputs = node.results();
  for (const ValueId value : values_of(node)) {
    if (!graph_[value].data)
      add_tensor(value, std::ranges::count(inputs, value) != 0, std::ranges::count(outputs, value) != 0);
  }
}

// It only reads, so that it leaves nothing for the layer to write back.
void LoneLayer::add_eviction(std::int64_t bytes) {
  const Dims axes{bytes / kEvictionRowBytes, kEvictionRowBytes / 4};
  const ValueId rows = graph_.add_value({.type = DataType::Float32, .shape = axes});
  const ValueId sums = graph_.add_value({.type = DataType::Float32, .shape = {axes[0]}});
  BodyBuilder body(graph_);
  body.store(sums, axis_variables(axes)[0],
             body.apply(Op::ReduceSum, body.load_flat(rows, dense_offset(axes))));
  graph_.nodes.push_back({.primitive = Reduce{.kept = 1}, .axes = axes, .body = body.finish()});
  add_tensor(rows, true, false);
  add_tensor(sums, false, false);
}

std::optional<std::string> LoneLayer::eviction_source(const targets::cuda::TargetOptions& options) const {
  if (graph_.nodes.size() == 1) return std::nullopt;
  return options.match(graph_, graph_.nodes.front()).usual_kernel(0).source;
}

void LoneLayer::add_tensor(ValueId value, bool is_read, bool is_result) {
  values_.push_back(value);
  tensors_.push_back({graph_[value].type, bytes_of(graph_, value), is_read, is_result});
  spare_memory_ -= std::min(spare_memory_, tensors_.back().bytes + 2 * kGuardBytes);
}

Trial LoneLayer::trial(const targets::cuda::Kernel& kernel, targets::cuda::TargetOptions options,
                       int repeats) const {
  options.choose_kernel = [&](const Graph&, const Node& given) {
    return &given == &node() ? std::optional(kernel) : std::nullopt;
  };
  options.logger = [](LogLevel, std::string_view) {};
  targets::ProgramWriter program(graph_);
  std::map<std::uint32_t, int> tensor_of;
  for (std::size_t i = 0; i < values_.size(); ++i) tensor_of[program.buffer(values_[i])] = i;
  options.forms_levels = false;
  make_target(std::move(options))->lower(graph_, program, [](auto...) {});
  format::Image image = program.finish();
  format::EngineT& engine = image.description;
  const auto& buffers = engine.profiles.front()->buffers;

  Trial trial{.code = join_pieces(image.code, engine.code_bytes),
              .tensors = tensors_,
              .weights = join_pieces(image.weights, engine.weights_bytes),
              .tolerance = tolerance_of(graph_, node()),
              .repeats = repeats};
  std::uint64_t scratch = 0;
  for (std::uint32_t i = 0; i < buffers.size(); ++i) {
    if (buffers[i]->space == format::Space::Arena && !tensor_of.contains(i))
      buffers[i]->place =
          std::exchange(scratch, round_up(scratch + buffers[i]->bytes, format::kBufferAlignment));
  }
  const std::uint64_t weights = engine.weights_bytes;
  if (weights + scratch > spare_memory_)
    fail(ErrorCode::LimitExceeded, "it needs {} more memory", size_text(weights + scratch - spare_memory_));
  if (weights > 0 && repeats > 1) {
    // Beyond twice L2, the copies clear each other out.
    const std::uint64_t wanted = std::min<std::uint64_t>(repeats, 2 * l2_bytes_ / weights + 1);
    trial.weight_copies = std::min(wanted, (spare_memory_ - scratch) / weights);
  }
  trial.block_bytes = trial.weight_copies * weights + scratch;
  for (std::uint64_t copy = 0; copy < trial.weight_copies; ++copy) {
    for (std::uint32_t i = 0; i < buffers.size(); ++i) {
      const std::uint64_t start =
          (buffers[i]->space == format::Space::Weights ? copy : trial.weight_copies) * weights;
      trial.buffers.push_back({tensor_of.contains(i) ? tensor_of[i] : -1, start + buffers[i]->place});
    }
  }
  write_profiles(engine, engine.profiles.front()->steps.size() - kernel.earlier.size() - 1, trial);
  trial.description = pack(engine);
  const format::Profile& profile = *format::GetEngine(trial.description.data())->profiles()->Get(kOnce);
  trial.exprs = format::evaluate_exprs(profile, &format::Symbol::opt);
  return trial;
}

}  // namespace tare::tuner
