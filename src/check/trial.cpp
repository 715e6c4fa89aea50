#include "check/trial.h"

#include <algorithm>

#include "check/difference.h"
#include "check/simulate.h"
#include "ir/core/regions.h"
#include "targets/cpu/cpu_target.h"

namespace tare::checker {
namespace {

using namespace ir;

// Beyond this, values are read in several runs.
constexpr std::int64_t kMostBytesInOneRun = std::int64_t{1} << 29;

// A routine may leave part of a result unwritten.
bool fills_its_results(const Graph& graph, const Node& node) {
  if (const auto* loop = node.routine<Loop>()) return !uses_internal_symbol(graph, loop->count);
  return node.routine() == nullptr || node.routine<Branch>() != nullptr;
}

// The same steps and values, with nothing rounded.
Graph in_fp32(Graph fused) {
  const auto cpu = targets::cpu::make_target();
  const passes::PipelineOptions pipeline = builder::pipeline_for(*cpu, {.precision = Precision::Fp32});
  passes::assign_types(fused, pipeline.storage);
  passes::inline_regions(
      fused, [&](Graph& inner) { passes::run_pipeline(inner, pipeline); }, pipeline.can_work_in_place);
  return fused;
}

std::vector<ValueId> stored_values(const Graph& graph) {
  std::vector<ValueId> values;
  for (const Node& node : graph.nodes) {
    if (fills_its_results(graph, node)) std::ranges::copy(node.outputs(), std::back_inserter(values));
  }
  return values;
}

}  // namespace

std::vector<Tensor> Bench::run(const format::Image& image) const {
  return Engine::load(format::serialize_engine(image), load).create_context().run(inputs);
}

Trial::Trial(const Bench& bench, Graph imported) : bench_(bench), engine_(std::move(imported)) {
  for (const Node& node : engine_.nodes) {
    origins_.insert(node.origins.begin(), node.origins.end());
    if (!node.views().empty()) products_.insert(node.origins.begin(), node.origins.end());
    if (node.is_map_or_reduce() && engine_.is_output(node.outputs().front()) && !node.inputs().empty()) {
      output_authors_[node.outputs().front()] = engine_[node.inputs().front()].name;
    }
  }
  passes::PipelineOptions pipeline = builder::pipeline_for(
      bench.target,
      {.precision = bench.precision, .logger = bench.load.logger, .quantization = bench.quantization});
  if (bench.is_simulated) pipeline.gathers_peaks = false;
  bool has_types = false;
  pipeline.after_pass = [&](std::string_view pass, const Graph& graph) {
    if (has_types) return;
    has_types = pass == passes::kAssignTypes;
    if (!has_types) {
      fused_ = graph;
      return;
    }
    for (const Node& node : graph.nodes) {
      if (!node.views().empty())
        operand_types_[node.outputs().front()] = graph[node.views().front()->value].type;
    }
  };
  passes::run_pipeline(engine_, pipeline);
}

bool Trial::uses_tf32() const {
  return std::ranges::any_of(engine_.nodes,
                             [&](const Node& node) { return bench_.target.rounds_to_tf32(engine_, node); });
}

bool Trial::stores_codes() const {
  return std::ranges::any_of(
      fused_.nodes, [](const Node& node) { return std::ranges::any_of(node.body.code, &Instr::quantizes); });
}

std::string Trial::author_of(ValueId value) const {
  const std::string& name = output_authors_.contains(value) ? output_authors_.at(value) : fused_[value].name;
  return origins_.contains(name) ? name : "";
}

std::vector<Tensor> Trial::run(Graph finished, const targets::Target& target) const {
  if (&target == &bench_.target && !bench_.is_simulated)
    return bench_.run(builder::lower(finished, bench_.target));
  const auto rounds_to_tf32 = std::bind_front(&targets::Target::rounds_to_tf32, &target);
  return bench_.run(
      builder::lower(adapt_to_cpu(std::move(finished), rounds_to_tf32), *targets::cpu::make_target()));
}

std::map<ValueId, Tensor> Trial::read(Graph finished, const targets::Target& target,
                                      const std::vector<ValueId>& values) const {
  const std::vector<ValueId> stored = stored_values(finished);
  for (const ValueId id : values) {
    if (finished.is_output(id) || std::ranges::count(stored, id) == 0) continue;
    finished.values[id].name = fmt::format("observed value {}", id);
    finished.values[id].shape = {finished[id].count()};
    finished.outputs.push_back(id);
  }
  const std::vector<ValueId> outputs = finished.outputs;
  std::map<ValueId, Tensor> tensors;
  for (Tensor& tensor : run(std::move(finished), target))
    tensors.emplace(outputs[tensors.size()], std::move(tensor));
  return tensors;
}

std::vector<Reading> Trial::observe() const {
  std::vector<Reading> readings(fused_.values.size());
  for (const ValueId id : fused_.inputs) {
    const auto is_it = [&](const TensorView& view) {
      return view.name.empty() || view.name == fused_[id].name;
    };
    const TensorView& view = *std::ranges::find_if(bench_.inputs, is_it);
    const auto* first = static_cast<const std::byte*>(view.data);
    const std::int64_t count = product(Dims(view.shape.begin(), view.shape.end())).constant();
    readings[id].peak =
        peak_of({view.name, view.type, view.shape, {first, first + count * size_of(view.type)}});
  }
  const Graph exact = in_fp32(fused_);
  std::vector<ValueId> values = stored_values(fused_);
  std::erase_if(values, [&](ValueId id) { return uses_internal_symbol(fused_, fused_[id].count()); });
  auto next = values.begin();
  do {
    std::vector<ValueId> batch;
    for (std::int64_t bytes = 0; next != values.end() && bytes < kMostBytesInOneRun; ++next) {
      bytes += exact[batch.emplace_back(*next)].bytes().highest();
    }
    const auto expected = read(exact, *targets::cpu::make_target(), batch),
               actual = read(engine_, bench_.target, batch);
    for (const auto& [id, tensor] : expected) {
      readings[id] = {actual.contains(id) ? difference(actual.at(id), tensor) : 0, peak_of(tensor)};
    }
  } while (next != values.end());
  return readings;
}

}  // namespace tare::checker
